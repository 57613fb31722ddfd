#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

/* A smaller file costs little more to copy, and a copy need not be watched for changes. */
enum { SMALLEST_MAPPED = 1 << 20 };

typedef struct InputFile {
    struct stat status;
    Bytes mapping;    /* empty if it was copied */
    const char *path; /* absolute, if it is mapped and has one */
} InputFile;

bool file_fail(Error *error, const char *action, const char *path) {
    return error_set(error, "%s: cannot %s: %s", path, action, strerror(errno));
}

static void unmap(void *resource) {
    const InputFile *file = resource;
    if (file->mapping.data)
        munmap((void *)file->mapping.data, file->mapping.size);
}

static void close_descriptor(void *resource) {
    const int *descriptor = resource;
    if (*descriptor >= 0)
        close(*descriptor);
}

static bool read_to_end(int descriptor, size_t expected, Bytes *contents, Arena *arena) {
    size_t size = 0, capacity = expected + 1;
    uint8_t *data = arena_reserve(arena, capacity, 1);
    for (ssize_t step = 0; (step = read(descriptor, data + size, capacity - size));) {
        if (step < 0)
            return false;
        if ((size += (size_t)step) > MAX_PIPED_SIZE) {
            errno = EFBIG;
            return false;
        }
        if (size == capacity) {
            capacity = size < MAX_PIPED_SIZE / 2 ? 2 * size + SMALLEST_MAPPED : MAX_PIPED_SIZE + 1;
            data = memcpy(arena_reserve(arena, capacity, 1), data, size);
        }
    }
    *contents = (Bytes){data, size};
    return true;
}

static bool load(int descriptor, const char *path, Bytes *contents, Arena *arena) {
    InputFile *file = ARENA_NEW(arena, InputFile);
    if (descriptor < 0 || fstat(descriptor, &file->status) != 0)
        return false;
    if (!S_ISREG(file->status.st_mode))
        return read_to_end(descriptor, 0, contents, arena);
    arena_defer(arena, unmap, file);
    size_t size = (size_t)file->status.st_size;
    if (size < SMALLEST_MAPPED)
        return read_to_end(descriptor, size, contents, arena);
    file->path = path ? path_resolve(path, arena) : NULL;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return false;
    *contents = file->mapping = (Bytes){data, size};
    return true;
}

typedef struct Gathering {
    InputFiles files;
    Arena *arena;
} Gathering;

static void gather(void *user, void *file) {
    Gathering *gathering = user;
    LIST_PUSH(gathering->arena, &gathering->files, file);
}

InputFiles input_files_below(const Arena *holder, Arena *arena) {
    Gathering gathering = {.arena = arena};
    arena_visit_deferred_below(holder, unmap, gather, &gathering);
    return gathering.files;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool path_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && is_same_file(&first, &second);
}

bool input_files_include(const InputFiles *files, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    LIST_EACH (file, files)
        if (is_same_file(&(*file)->status, &status))
            return true;
    return false;
}

bool input_files_check_intact(const InputFiles *files, Error *error) {
    LIST_EACH (file, files) {
        const struct stat *then = &(*file)->status;
        struct stat now;
        if ((*file)->path && stat((*file)->path, &now) == 0 && is_same_file(then, &now) &&
            (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
             now.st_mtim.tv_nsec != then->st_mtim.tv_nsec))
            return error_set(error, "%s was changed while it was in use", (*file)->path);
    }
    return true;
}

static void release_range(void *user, void *resource) {
    const Bytes *mapping = &((const InputFile *)resource)->mapping, *range = user ? user : mapping;
    size_t start = (uintptr_t)range->data - (uintptr_t)mapping->data;
    if (start >= mapping->size || range->size > mapping->size - start)
        return;
    size_t before = start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(range->data - before), before + range->size, MADV_DONTNEED);
}

void file_release(const Arena *arena, Bytes range) {
    arena_visit_deferred(arena, unmap, release_range, &range);
}

void file_release_all(const Arena *arena) {
    arena_visit_deferred(arena, unmap, release_range, NULL);
}

bool file_map(const char *path, Bytes *contents, Arena *arena, Error *error) {
    Arena *scratch = arena_create(arena);
    int *descriptor = ARENA_NEW(scratch, int);
    *descriptor = -1;
    arena_defer(scratch, close_descriptor, descriptor);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool done = load(*descriptor, path, contents, arena) || file_fail(error, "read", path);
    arena_destroy(scratch);
    return done;
}

static void close_stream(void *stream) {
    fclose(stream);
}

bool file_spill(Bytes *contents, Arena *arena) {
    Arena *scratch = arena_create(arena);
    FILE *file = tmpfile();
    if (file)
        arena_defer(scratch, close_stream, file);
    bool done = file && fwrite(contents->data, 1, contents->size, file) == contents->size &&
                fflush(file) == 0 && load(fileno(file), NULL, contents, arena);
    arena_destroy(scratch);
    return done;
}
