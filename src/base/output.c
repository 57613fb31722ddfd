#include "base/output.h"

#include "base/file.h"
#include "base/rope_write.h"
#include "base/staging.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MARK_REACH = 256, SMALLEST_RESERVED = 4 << 20 };

typedef struct StagedFile {
    const char *name;  /* relative to the folder that holds the output */
    const char *shown; /* the destination as the user knows it */
    char *target;      /* the same with links followed, if the user named it */
    char *staged;      /* the new contents */
} StagedFile;

struct Output {
    Arena *arena;
    const Monitor *monitor;
    const char *path, *name;
    const char *home; /* of the staging folder */
    Staging *staging;
    bool is_stream; /* a pipe or device: it cannot be replaced, so the commit writes to it */
    bool may_replace_inputs;
    int threads;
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

Output *output_begin(const char *path, const Monitor *monitor, Arena *arena, Error *error) {
    struct stat status;
    Output *output = ARENA_NEW(arena, Output);
    *output = (Output){arena, monitor, string_copy(arena, path), .name = path_name(path, arena)};
    output->is_stream =
        stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
    output->home = output->is_stream      ? P_tmpdir
                   : path_is_folder(path) ? path
                                          : path_folder(follow_links(path, arena), arena);
    if ((output->staging = staging_create(output->home, output->name, arena)))
        return output;
    file_fail(error, "write", path);
    return NULL;
}

void output_limit_threads(Output *output, int threads) {
    output->threads = threads;
}

void output_allow_replacing_inputs(Output *output) {
    output->may_replace_inputs = true;
}

/* A folder that cannot be made shows when the file inside it is. */
static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

static bool write_and_close(const Output *output, int descriptor, const Rope *rope, Error *error) {
    if (descriptor < 0)
        return false;
    bool is_reserved = false;
#ifdef __linux__
    /* Blocks that are reserved at once fill a quarter sooner. The write tells of any failure. */
    is_reserved = rope->size >= SMALLEST_RESERVED &&
                  fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, (off_t)rope->size) == 0;
#endif
    /* A file system starts storing a file that replaces another, but not one that was reserved. */
    bool stores = is_reserved && access(output->path, F_OK) == 0;
    bool written = rope_write(rope, descriptor, output->threads, stores, output->monitor, error);
    return close(descriptor) == 0 && written;
}

/* Gives the new file the owner and permissions of the one that it replaces, which must be a file
 * that the user may write. Only the superuser can give a file away, so that may fail. */
static bool inherit(const StagedFile *file) {
    struct stat old;
    if (lstat(file->target, &old) != 0)
        return errno == ENOENT;
    if (S_ISLNK(old.st_mode))
        return true;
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
    StagedFile file = {name ? string_copy(arena, name) : output->name, shown,
                       name ? string_copy(arena, shown) : follow_links(shown, arena),
                       staging_add(output->staging, name ? name : output->name, arena)};
    make_parents(file.staged);
    int descriptor = open(file.staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (!write_and_close(output, descriptor, contents, error) ||
        !(output->is_stream || inherit(&file)))
        return file_fail(error, "write", shown);
    LIST_PUSH(arena, &output->files, file);
    return true;
}

const char *output_preview(const Output *output) {
    return string_format(output->arena, "%s/%s", output->staging->path, output->name);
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

/* Moves a file's old contents into the folder `aside`, or back. There need not be any. */
static bool move_old(const StagedFile *file, const char *aside, bool back) {
    char kept[2 * PATH_MAX];
    (void)snprintf(kept, sizeof kept, "%s/%s", aside, file->name);
    if (strchr(file->name, '/'))
        make_parents(kept);
    return rename(back ? kept : file->target, back ? file->target : kept) == 0 || errno == ENOENT;
}

static bool move_new(const StagedFile *file, Error *error) {
    if (strchr(file->name, '/'))
        make_parents(file->target);
    return rename(file->staged, file->target) == 0 || file_fail(error, "write", file->shown);
}

/* The old files leave first and the new ones arrive in reverse, so that the first file is never
 * there beside the wrong companions. The old ones wait where a user would find them after a kill.
 */
static bool exchange(const Output *output, char *aside, Error *error) {
    const StagedFile *files = output->files.items;
    int count = output->files.count, left = 0, waiting = count;
    if (!mkdtemp(aside))
        return file_fail(error, "write", output->path);
    while (left < count &&
           (move_old(&files[left], aside, false) || file_fail(error, "replace", files[left].shown)))
        left++;
    while (left == count && waiting && move_new(&files[waiting - 1], error))
        waiting--;
    for (int position = count - 1; waiting && position >= 0; position--) {
        if (position >= waiting)
            unlink(files[position].target);
        if (position < left && !move_old(&files[position], aside, true))
            return error_note(error, "the old files are in %s", aside);
    }
    folder_remove(aside);
    return !waiting;
}

static bool check_inputs(const Output *output, Error *error) {
    InputFiles inputs = input_files_below(arena_root(output->arena), output->arena);
    LIST_EACH (file, &output->files)
        if (!output->may_replace_inputs && input_files_include(&inputs, file->target))
            return error_set(error, "%s is an input, and writing there would lose it", file->shown);
    return input_files_check_intact(&inputs, error);
}

bool output_commit(Output *output, Error *error) {
    if (!check_inputs(output, error))
        return false;
    if (output->is_stream)
        return copy_to_stream(output, error);
    char *aside = string_format(output->arena, "%s/replaced-by-gimbal-XXXXXX", output->home);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool done = output->files.count == 1 ? move_new(output->files.items, error)
                                         : exchange(output, aside, error);
    staging_remove(output->staging);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return done;
}

bool file_has_mark(const char *path, const char *mark) {
    char start[MARK_REACH];
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    ssize_t size = read(descriptor, start, sizeof start);
    close(descriptor);
    return size > 0 && memmem(start, (size_t)size, mark, strlen(mark));
}

bool file_check_replaceable(const char *path, const char *mark, Error *error) {
    if (access(path, F_OK) != 0 || file_has_mark(path, mark))
        return true;
    error_set(error, "%s is there already, and is not from an earlier run", path);
    return error_note(error, "nothing was written; move it away or choose another folder");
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
