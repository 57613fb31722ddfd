/* Reading and writing models and tensors in whichever format a file has. Errors name the file.
 * Extensions match in either case. Functions that return a pointer return NULL on failure. */
#pragma once

#include "base/output.h"
#include "formats/format.h"

/* The format with this name ("onnx", "onnxtxt"), or the one that the path's extension names. */
const Format *format_named(const char *name, Error *error);
const Format *format_of_path(const char *path, Error *error);

/* A model that is resolved but not yet inferred. Its contents choose the format. It lives in
 * `arena`, and its weights stay in the mapped file. */
Model *model_read(const char *path, const Vocabulary *vocabulary, Arena *arena, Error *error);

/* The same from bytes, which must live as long as the model. `name` is for messages. */
Model *model_read_bytes(Bytes contents, const char *name, const Vocabulary *vocabulary,
                        Arena *arena, Error *error);

/* Writes the model, in the format that the extension names, but does not put it in place: the
 * caller may first check it through model_read(output_preview(output)), and then calls
 * output_commit. `options` may be NULL. The model's values should have been inferred. */
Output *model_stage(const Model *model, const char *path, const WriteOptions *options, Arena *arena,
                    Error *error);

/* Stages and commits. */
bool model_write(const Model *model, const char *path, const WriteOptions *options, Error *error);

/* The model as one file in memory. */
bool model_write_bytes(const Model *model, const Format *format, Bytes *contents, Arena *arena,
                       Error *error);

/* Appends the arrays of a .npz or .npy file, or the value in an ONNX .pb file. Such a file does
 * not say whether it holds a tensor, sequence, map or optional: `expected` does, and NULL means a
 * tensor. The data stays in the mapped file where it can. */
bool tensors_read(const char *path, const Type *expected, NamedTensors *tensors, Arena *arena,
                  Error *error);

/* Writes any number of tensors as .npz, or exactly one as .npy or .pb. */
bool tensors_write(const char *path, const NamedTensors *tensors, Arena *arena, Error *error);
