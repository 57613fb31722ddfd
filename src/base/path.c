/* The part of file.h that works on paths. */
#include "base/file.h"

#include "base/text.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *path_folder(const char *path, Arena *arena) {
    return string_copy(arena, dirname(string_copy(arena, path)));
}

const char *path_name(const char *path, Arena *arena) {
    return string_copy(arena, basename(string_copy(arena, path)));
}

const char *path_resolve(const char *path, Arena *arena) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return string_copy(arena, resolved);
    if (errno == ENOMEM)
        arena_out_of_memory();
    return NULL;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool climbs_out(const char *name) {
    int depth = 0;
    if (name[0] == '/')
        return true;
    while (*name && depth >= 0) {
        size_t length = strcspn(name, "/");
        bool is_dots = length <= 2 && strspn(name, ".") == length;
        depth += !is_dots ? 1 : length == 2 ? -1 : 0;
        name += length + (name[length] == '/');
    }
    return depth < 0;
}

static bool is_inside(const char *path, const char *folder) {
    size_t length = folder ? strlen(folder) : 0;
    return folder && strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

static bool is_beside(const char *path, const char *model, Arena *arena) {
    if (is_inside(path, path_resolve(path_folder(model, arena), arena)))
        return true;
    const char *target = path_resolve(model, arena);
    return target && is_inside(path, path_folder(target, arena));
}

bool path_find_companion(const char *model, const char *name, const char *what, const char **path,
                         Arena *arena, Error *error) {
    const char *shown = string_format(arena, "%s %s", what, string_quote(arena, name));
    *path = NULL;
    if (climbs_out(name))
        return error_set(error, "%s is outside the model's folder", shown);
    if (!model)
        return true;
    const char *found =
        path_resolve(string_format(arena, "%s/%s", path_folder(model, arena), name), arena);
    if (!found)
        return errno == ENOENT || file_fail(error, "read", shown);
    if (!is_beside(found, model, arena))
        return error_set(error, "%s links to a file outside the model's folder", shown);
    struct stat status;
    if (stat(found, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", shown);
    *path = found;
    return true;
}
