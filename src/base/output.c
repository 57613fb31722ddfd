#include "base/output.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_LINKS = 40, BATCH_PIECES = 256, BATCH_SIZE = 1 << 26, LARGE_PIECE = 1 << 15 };

typedef struct StagedFile {
    const char *shown;  /* the destination as the user knows it */
    char *target;       /* the same with links followed */
    char *staged;       /* the new contents */
    const char *backup; /* where the old contents wait while several files are exchanged */
} StagedFile;

struct Output {
    Arena *arena;
    const Monitor *monitor;
    const char *path, *name;
    char *staging;
    bool is_stream; /* a pipe or device: it cannot be replaced, so the commit writes to it */
    LIST(StagedFile) files;
};

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static char *follow_links(const char *path, Arena *arena) {
    char link[PATH_MAX];
    for (int step = 0; step < MAX_LINKS; step++) {
        ssize_t size = readlink(path, link, sizeof link - 1);
        if (size <= 0)
            break;
        link[size] = '\0';
        path = link[0] == '/' ? string_copy(arena, link)
                              : string_format(arena, "%s/%s", path_folder(path, arena), link);
    }
    return string_copy(arena, path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_staging(void *resource) {
    char *staging = resource;
    if (staging[0])
        nftw(staging, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    staging[0] = '\0';
}

Output *output_begin(const char *path, const Monitor *monitor, Arena *arena, Error *error) {
    struct stat status;
    Output *output = ARENA_NEW(arena, Output);
    *output = (Output){arena, monitor, string_copy(arena, path), .name = path_name(path, arena)};
    output->is_stream =
        stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
    const char *home = output->is_stream      ? P_tmpdir
                       : path_is_folder(path) ? path
                                              : path_folder(follow_links(path, arena), arena);
    output->staging = string_format(arena, "%s/.gimbal-XXXXXX", home);
    if (!mkdtemp(output->staging)) {
        file_fail(error, "write", path);
        return NULL;
    }
    arena_defer(arena, remove_staging, output->staging);
    return output;
}

/* A folder that cannot be made shows when the file inside it is. */
static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

/* A write that meets unmapped pages of the input starts over at each, and takes twice as long. */
static void map_ahead(struct iovec piece) {
#ifdef MADV_POPULATE_READ
    size_t before = (uintptr_t)piece.iov_base % (size_t)getpagesize();
    if (piece.iov_len >= LARGE_PIECE)
        madvise((char *)piece.iov_base - before, before + piece.iov_len, MADV_POPULATE_READ);
#else
    (void)piece;
#endif
}

/* The part of a rope that is still to be written. */
typedef struct Reading {
    const Rope *rope;
    int piece;
    size_t offset;
    Arena *scratch;
} Reading;

/* Fills `batch` with what comes next. It ends with a made part, which the next one replaces. */
static int gather(Reading *reading, struct iovec *batch) {
    int count = 0;
    size_t room = BATCH_SIZE;
    while (reading->piece < reading->rope->pieces.count && count < BATCH_PIECES && room) {
        RopePiece piece = reading->rope->pieces.items[reading->piece];
        Bytes part = rope_piece_read(piece, reading->offset, reading->scratch);
        size_t size = piece.maker || part.size < room ? part.size : room;
        batch[count] = (struct iovec){(void *)part.data, size};
        if (!piece.maker)
            map_ahead(batch[count]);
        count++;
        room = piece.maker ? 0 : room - size;
        reading->offset = (reading->offset + size) % piece.bytes.size;
        reading->piece += reading->offset == 0;
    }
    return count;
}

static bool write_batch(int descriptor, struct iovec *batch, int count, size_t *total) {
    while (count) {
        ssize_t written = writev(descriptor, batch, count);
        if (written < 0 && errno != EINTR)
            return false;
        size_t rest = written < 0 ? 0 : (size_t)written;
        *total += rest;
        for (; count && rest >= batch->iov_len; count--)
            rest -= batch++->iov_len;
        if (count)
            *batch = (struct iovec){(char *)batch->iov_base + rest, batch->iov_len - rest};
    }
    return true;
}

static bool write_pieces(const Output *output, int descriptor, const Rope *rope, Error *error) {
    struct iovec batch[BATCH_PIECES];
    Reading reading = {rope, .scratch = arena_create(rope->arena)};
    for (size_t total = 0; total < rope->size;) {
        if (!monitor_continue(output->monitor, error) ||
            !write_batch(descriptor, batch, gather(&reading, batch), &total))
            return false;
        monitor_progress(output->monitor, "writing", (double)total / (double)rope->size);
    }
    return true;
}

static bool write_and_close(const Output *output, int descriptor, const Rope *rope, Error *error) {
    if (descriptor < 0)
        return false;
    bool written = write_pieces(output, descriptor, rope, error);
    return close(descriptor) == 0 && written;
}

/* Gives the new file the owner and permissions of the one that it replaces, which must be a file
 * that the user may write. Only the superuser can give a file away, so that may fail. */
static bool inherit(const StagedFile *file) {
    struct stat old;
    if (stat(file->target, &old) != 0)
        return errno == ENOENT;
    if (!S_ISREG(old.st_mode)) {
        errno = S_ISDIR(old.st_mode) ? EISDIR : EEXIST;
        return false;
    }
    return access(file->target, W_OK) == 0 &&
           (chown(file->staged, old.st_uid, old.st_gid) == 0 || errno == EPERM) &&
           chmod(file->staged, old.st_mode & 0777) == 0;
}

bool output_write(Output *output, const char *name, const Rope *contents, Error *error) {
    Arena *arena = output->arena;
    if (name && output->is_stream)
        return error_set(error, "%s: cannot write several files to a pipe or device", output->path);
    const char *shown =
        name ? string_format(arena, "%s/%s", path_folder(output->path, arena), name) : output->path;
    StagedFile file = {
        .shown = shown,
        .target = follow_links(shown, arena),
        .staged = string_format(arena, "%s/new/%s", output->staging, name ? name : output->name),
        .backup = string_format(arena, "%s/old-%d", output->staging, output->files.count),
    };
    make_parents(file.staged);
    int descriptor = open(file.staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (!write_and_close(output, descriptor, contents, error) ||
        !(output->is_stream || inherit(&file)))
        return file_fail(error, "write", shown);
    LIST_PUSH(arena, &output->files, file);
    return true;
}

const char *output_preview(const Output *output) {
    return string_format(output->arena, "%s/new/%s", output->staging, output->name);
}

static bool copy_to_stream(const Output *output, Error *error) {
    Bytes contents;
    Rope rope = {.arena = output->arena};
    if (!file_map(output_preview(output), &contents, output->arena, error))
        return false;
    rope_append(&rope, contents.data, contents.size);
    return write_and_close(output, open(output->path, O_WRONLY | O_CLOEXEC), &rope, error) ||
           file_fail(error, "write", output->path);
}

/* One rename replaces one file. With several, the old ones leave first and the new ones arrive in
 * reverse, so that the first file is never there beside the wrong companions. */
static bool exchange(const Output *output, Error *error) {
    const StagedFile *files = output->files.items;
    int count = output->files.count;
    int left = 0;
    int waiting = count;
    bool done = true;
    for (; done && count > 1 && left < count; left++)
        done = rename(files[left].target, files[left].backup) == 0 || errno == ENOENT ||
               file_fail(error, "replace", files[left].shown);
    while (done && waiting > 0) {
        const StagedFile *file = &files[waiting - 1];
        make_parents(file->target);
        done = rename(file->staged, file->target) == 0 || file_fail(error, "write", file->shown);
        waiting -= done;
    }
    for (int position = count - 1; !done && position >= 0; position--) {
        if (position >= waiting)
            unlink(files[position].target);
        if (position < left)
            (void)rename(files[position].backup, files[position].target);
    }
    return done;
}

bool output_commit(Output *output, Error *error) {
    if (output->is_stream)
        return copy_to_stream(output, error);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool done = exchange(output, error);
    remove_staging(output->staging);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return done;
}

bool file_write(const char *path, const void *data, size_t size, Arena *arena, Error *error) {
    Arena *scratch = arena_create(arena);
    Rope rope = {.arena = scratch};
    rope_append(&rope, data, size);
    Output *output = output_begin(path, NULL, scratch, error);
    bool done = output && output_write(output, NULL, &rope, error) && output_commit(output, error);
    arena_destroy(scratch);
    return done;
}

bool folder_create(const char *folder, Arena *arena, Error *error) {
    if (*folder)
        make_parents(string_copy(arena, folder));
    return !mkdir(folder, ACCESSPERMS) || (errno == EEXIST && path_is_folder(folder)) ||
           file_fail(error, "make the folder", folder);
}
