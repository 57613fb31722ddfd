/* Output that appears whole or not at all. Files are written into a hidden folder beside their
 * destination, where they can be read back and checked, and then renamed into place. So an input
 * that is still mapped may be replaced, and a failure leaves the old files as they were.
 *
 * A replaced file keeps its permissions. A link at the path that the user named keeps pointing to
 * it; any other link is itself replaced, and never written through. Errors name the path. */
#pragma once

#include "base/monitor.h"
#include "base/rope.h"

typedef struct Output Output;

/* Starts the file or folder `path`. What is not committed is removed along with `arena`. */
Output *output_begin(const char *path, const Monitor *monitor, Arena *arena, Error *error);

/* A large file is written with the help of a second thread, unless this is 1. */
void output_limit_threads(Output *output, int threads);

/* Writes one file. `name` is relative to the folder that holds `path`: NULL for `path` itself,
 * "model.onnx.data" for a file beside it, "model.nnef/graph.nnef" for one inside it. The file that
 * refers to the others comes first, so that it is never seen with old versions of them. */
bool output_write(Output *output, const char *name, const Rope *contents, Error *error);

/* Where `path` can be read before the commit. */
const char *output_preview(const Output *output);

/* The inputs are the files that were read anywhere in the tree of the output's arena. The commit
 * fails if one has changed, or if it would replace one without being allowed to. */
void output_allow_replacing_inputs(Output *output);
bool output_commit(Output *output, Error *error);

/* Whether `mark` stands near the file's start. */
bool file_has_mark(const char *path, const char *mark);

/* For a name that we choose in the user's folder: fails if a file is there that lacks the mark. */
bool file_check_replaceable(const char *path, const char *mark, Error *error);

/* All three steps for a single file. */
bool file_write(const char *path, const void *data, size_t size, Arena *arena, Error *error);

/* Makes a folder, and those that lead to it, unless it is there. */
bool folder_create(const char *folder, Arena *arena, Error *error);
