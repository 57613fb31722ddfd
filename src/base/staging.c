#include "base/staging.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

enum { OPEN_FOLDERS = 8 };

static int remove_content(const char *path, const struct stat *status, int kind,
                          struct FTW *place) {
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static bool empty_folder(const char *path) {
    return nftw(path, remove_content, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0;
}

void folder_remove(const char *path) {
    if (rmdir(path) != 0 && empty_folder(path))
        rmdir(path);
}

char *staging_add(Staging *staging, const char *name, Arena *arena) {
    char *path = string_format(arena, "%s/%s", staging->path, name);
    LIST_PUSH(arena, &staging->files, string_copy(arena, path));
    return path;
}

/* With the folders that it leaves empty, below the one whose path has `top` characters. */
static void remove_file(char *path, size_t top) {
    unlink(path);
    for (char *slash = NULL; (slash = strrchr(path + top + 1, '/'));) {
        *slash = '\0';
        rmdir(path);
    }
}

void staging_remove(Staging *staging) {
    LIST_EACH (file, &staging->files)
        remove_file(*file, strlen(staging->path));
    if (*staging->path)
        folder_remove(staging->path);
    if (staging->lock >= 0)
        close(staging->lock);
    *staging = (Staging){"", .lock = -1};
}

static void release(void *staging) {
    staging_remove(staging);
}

/* The open folder is still the one at `path`, and nobody else can have put anything in it. */
static bool is_private(int descriptor, const char *path, bool is_new) {
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 &&
           opened.st_ino == named.st_ino &&
           (is_new || (opened.st_uid == geteuid() && !(opened.st_mode & (S_IRWXG | S_IRWXO))));
}

/* A lock ends with its process, so a folder that is there but not locked was left by a kill. */
static bool claim(Staging *staging, const char *path) {
    bool is_new = mkdir(path, S_IRWXU) == 0;
    staging->lock = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (flock(staging->lock, LOCK_EX | LOCK_NB) != 0)
        return is_new && errno != EWOULDBLOCK; /* some file systems have no locks */
    return is_private(staging->lock, path, is_new) && (is_new || empty_folder(path));
}

/* Machines that share a file system need not see each other's locks, so each has its own names. */
static uint64_t folder_number(const char *name) {
    struct utsname machine = {0};
    uname(&machine);
    return XXH3_64bits_withSeed(name, strlen(name),
                                XXH3_64bits(machine.nodename, strlen(machine.nodename)));
}

Staging *staging_create(const char *home, const char *name, Arena *arena) {
    char *usual = string_format(arena, "%s/.gimbal-%016" PRIx64, home, folder_number(name));
    char *spare = string_format(arena, "%s/.gimbal-XXXXXX", home);
    Staging *staging = ARENA_NEW(arena, Staging);
    *staging = (Staging){"", .lock = -1};
    arena_defer(arena, release, staging);
    if (claim(staging, usual))
        staging->path = usual;
    else if (mkdtemp(spare))
        staging->path = spare;
    return *staging->path ? staging : NULL;
}
