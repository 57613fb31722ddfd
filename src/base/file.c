#include "base/file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_fail(Error *error, const char *action, const char *path) {
    return error_set(error, "%s: cannot %s: %s", path, action, strerror(errno));
}

static void unmap(void *resource) {
    const Bytes *mapping = resource;
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
}

static void close_descriptor(void *resource) {
    const int *descriptor = resource;
    if (*descriptor >= 0)
        close(*descriptor);
}

static bool read_to_end(int descriptor, Bytes *contents, Arena *arena) {
    Text text = {.arena = arena};
    char block[1 << 16];
    for (;;) {
        ssize_t size = read(descriptor, block, sizeof block);
        if (size < 0)
            return false;
        if (size == 0)
            break;
        if (text.size + (size_t)size > MAX_PIPED_SIZE) {
            errno = EFBIG;
            return false;
        }
        text_append_bytes(&text, block, (size_t)size);
    }
    *contents = (Bytes){(const uint8_t *)text_string(&text), text.size};
    return true;
}

static bool load(int descriptor, Bytes *contents, Arena *arena) {
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return read_to_end(descriptor, contents, arena);
    Bytes *mapping = ARENA_NEW(arena, Bytes);
    arena_defer(arena, unmap, mapping);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return false;
    *contents = *mapping = (Bytes){data, (size_t)status.st_size};
    return true;
}

static void release_range(void *user, void *resource) {
    const Bytes *mapping = resource, *range = user ? user : mapping;
    size_t start = (uintptr_t)range->data - (uintptr_t)mapping->data;
    if (start > mapping->size || range->size > mapping->size - start)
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
    bool done = load(*descriptor, contents, arena) || file_fail(error, "read", path);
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
                fflush(file) == 0 && load(fileno(file), contents, arena);
    arena_destroy(scratch);
    return done;
}

const char *path_folder(const char *path, Arena *arena) {
    return string_copy(arena, dirname(string_copy(arena, path)));
}

const char *path_name(const char *path, Arena *arena) {
    return string_copy(arena, basename(string_copy(arena, path)));
}

const char *path_resolve(const char *path, Arena *arena) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? string_copy(arena, resolved) : NULL;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_same_file(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
