/* Paths, and input that is mapped and, unless it is small, never copied. Errors name the path. */
#pragma once

#include "base/limits.h"
#include "base/list.h"

/* The contents of a file or pipe, read-only, for as long as `arena` lives. */
bool file_map(const char *path, Bytes *contents, Arena *arena, Error *error);

typedef LIST(const struct InputFile *) InputFiles;

/* Those that were read into `holder` or an arena below it. */
InputFiles input_files_below(const Arena *holder, Arena *arena);

bool input_files_include(const InputFiles *files, const char *path);

/* Fails if one that is mapped has been written to since, as what was read from it is then in
 * doubt. One that was removed, or replaced by renaming, is intact. */
bool input_files_check_intact(const InputFiles *files, Error *error);

/* If `range` lies in a file that was mapped into `arena`, takes its pages out of the process's
 * memory. Reading them brings them back. */
void file_release(const Arena *arena, Bytes range);

/* The same for all of each such file. */
void file_release_all(const Arena *arena);

/* Replaces `contents` by a copy in a nameless temporary file, which the system can page out, mapped
 * for as long as `arena` lives. False if there is no room for one. */
bool file_spill(Bytes *contents, Arena *arena);

/* Fails with "PATH: cannot ACTION: " and what errno says. */
bool file_fail(Error *error, const char *action, const char *path);

/* What comes before the last component ("." if nothing does), and that component. */
const char *path_folder(const char *path, Arena *arena);
const char *path_name(const char *path, Arena *arena);

/* The absolute path with every link followed, or NULL, with errno set, if it does not exist. */
const char *path_resolve(const char *path, Arena *arena);

/* Sets `*path` to the regular file that the file `model` calls `name`, or to NULL if there is none.
 * It must lie in the model's folder or, if the model is a link as in Hugging Face's cache, in the
 * folder that the link leads to. `model` is NULL for one in memory. An error starts with `what`. */
bool path_find_companion(const char *model, const char *name, const char *what, const char **path,
                         Arena *arena, Error *error);

bool path_is_folder(const char *path);

/* Both exist and are one file. */
bool path_same_file(const char *a, const char *b);
