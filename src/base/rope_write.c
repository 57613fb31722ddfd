/* While one batch of pieces is written, another thread makes or maps the next. */
#include "base/rope_write.h"

#include "base/thread_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    BATCH_PIECES = 256,
    BATCH_SIZE = 2 << 20,
    LARGE_PIECE = 1 << 15,
    SMALLEST_SHARED_ROPE = 4 << 20,
};

typedef struct Batch {
    struct iovec parts[BATCH_PIECES];
    int count;
    Arena *scratch; /* for a made part, of which there is at most one */
} Batch;

typedef struct Writer {
    const Rope *rope;
    int piece;     /* the first that is not yet in a batch, */
    size_t offset; /* and how much of it is */
    Batch *ready, *next;
    int descriptor;
    size_t written;
    size_t stored, storable; /* what is on its way to the disk, and what may follow it now */
    int write_errno;
    bool lacks_memory;
} Writer;

/* A write that meets unmapped pages of the input starts over at each, and takes twice as long. */
static void map_ahead(struct iovec part) {
#ifdef MADV_POPULATE_READ
    size_t before = (uintptr_t)part.iov_base % (size_t)getpagesize();
    if (part.iov_len >= LARGE_PIECE)
        madvise((char *)part.iov_base - before, before + part.iov_len, MADV_POPULATE_READ);
#else
    (void)part;
#endif
}

static bool fill_next(void *argument) {
    Writer *writer = argument;
    Batch *batch = writer->next;
    size_t room = BATCH_SIZE;
    while (writer->piece < writer->rope->pieces.count && batch->count < BATCH_PIECES && room) {
        RopePiece piece = writer->rope->pieces.items[writer->piece];
        Bytes part = rope_piece_read(piece, writer->offset, batch->scratch);
        size_t size = piece.maker || part.size < room ? part.size : room;
        batch->parts[batch->count] = (struct iovec){(void *)part.data, size};
        if (!piece.maker)
            map_ahead(batch->parts[batch->count]);
        batch->count++;
        room = piece.maker ? 0 : room - size;
        writer->offset = (writer->offset + size) % piece.bytes.size;
        writer->piece += writer->offset == 0;
    }
    return true;
}

static bool write_ready(Writer *writer) {
    Batch *batch = writer->ready;
    for (struct iovec *part = batch->parts; batch->count;) {
        ssize_t written = writev(writer->descriptor, part, batch->count);
        if (written < 0 && errno != EINTR)
            return false;
        size_t rest = written < 0 ? 0 : (size_t)written;
        writer->written += rest;
        for (; batch->count && rest >= part->iov_len; batch->count--)
            rest -= part++->iov_len;
        if (batch->count)
            *part = (struct iovec){(char *)part->iov_base + rest, part->iov_len - rest};
    }
    return true;
}

static void start_storing(Writer *writer) {
#ifdef __linux__
    if (writer->storable > writer->stored)
        sync_file_range(writer->descriptor, (off_t)writer->stored,
                        (off_t)(writer->storable - writer->stored), SYNC_FILE_RANGE_WRITE);
#endif
    writer->stored = writer->storable;
}

static void take_step(void *job, int64_t task, int thread) {
    (void)thread;
    Writer *writer = job;
    if (task == 0) {
        writer->write_errno = write_ready(writer) ? 0 : errno;
        return;
    }
    writer->lacks_memory = !arena_guard(fill_next, writer, &(Error){0});
    start_storing(writer);
}

bool rope_write(const Rope *rope, int descriptor, int threads, bool stores, const Monitor *monitor,
                Error *error) {
    Arena *arena = arena_create(rope->arena);
    bool shares =
        rope->size >= SMALLEST_SHARED_ROPE && (threads ? threads : thread_pool_default_size()) > 1;
    ThreadPool *pool = shares ? thread_pool_create(2, arena) : NULL;
    Batch batches[] = {{.scratch = arena_create(arena)}, {.scratch = arena_create(arena)}};
    Writer writer = {rope, .descriptor = descriptor};
    for (int turn = 0;
         writer.written < rope->size && !writer.write_errno && monitor_continue(monitor, error);
         turn = !turn) {
        writer.ready = &batches[turn];
        writer.next = &batches[!turn];
        thread_pool_run(pool, 2, take_step, &writer);
        if (writer.lacks_memory)
            arena_out_of_memory();
        monitor_progress(monitor, "writing", (double)writer.written / (double)rope->size);
        writer.storable = !stores                        ? 0
                          : writer.written == rope->size ? rope->size
                                                         : writer.written / BATCH_SIZE * BATCH_SIZE;
    }
    start_storing(&writer);
    arena_destroy(arena);
    errno = writer.write_errno;
    return writer.written == rope->size;
}
