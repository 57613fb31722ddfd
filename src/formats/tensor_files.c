/* The part of formats.h that reads and writes tensors. */
#include "formats/formats.h"

#include "base/bytes.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"

static bool read_contents(const Source *source, const Type *expected, NamedTensors *tensors,
                          Arena *arena, Error *error) {
    NamedTensor value = {"", NULL};
    if (!source_check_downloaded(source->contents, error))
        return false;
    if (bytes_have_prefix(source->contents, "PK"))
        return npz_read(source->contents, tensors, arena, error);
    if (npy_recognise(source->contents))
        value.tensor = npy_read(source->contents, arena, error);
    else if (string_has_suffix(source->path, ".pb"))
        onnx_value_read(source, expected, &value, arena, error);
    else if (!source->contents.size)
        error_set(error, "it is empty");
    else
        error_set(error, "not a .npz, .npy or .pb file");
    if (value.tensor)
        LIST_PUSH(arena, tensors, value);
    return value.tensor;
}

bool tensors_read(const char *path, const Type *expected, NamedTensors *tensors, Arena *arena,
                  Error *error) {
    Source source = {.path = path};
    return file_map(path, &source.contents, arena, error) &&
           (read_contents(&source, expected, tensors, arena, error) ||
            error_locate(error, "%s", path));
}

static bool spell_contents(const char *path, const NamedTensors *tensors, Rope *contents,
                           Error *error) {
    bool is_npy = string_has_suffix(path, ".npy");
    if (string_has_suffix(path, ".npz"))
        return npz_write(tensors, contents, error);
    if (!is_npy && !string_has_suffix(path, ".pb"))
        return error_set(error, "the extension must be .npz, .npy or .pb");
    if (tensors->count != 1)
        return error_set(error, "such a file holds one value, not %d; use .npz", tensors->count);
    return is_npy ? npy_write(tensors->items[0].tensor, contents, error)
                  : onnx_value_write(&tensors->items[0], contents, error);
}

bool tensors_write(const char *path, const NamedTensors *tensors, Arena *arena, Error *error) {
    Rope contents = {.arena = arena_create(arena)};
    bool done = spell_contents(path, tensors, &contents, error) || error_locate(error, "%s", path);
    Output *output = done ? output_begin(path, NULL, contents.arena, error) : NULL;
    done = output && output_write(output, NULL, &contents, error) && output_commit(output, error);
    arena_destroy(contents.arena);
    return done;
}
