#include "formats/formats.h"

#include "base/bytes.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/nnef/nnef.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"
#include "ops/forms.h"

/* Formats with a sure signature come before those that are only plausible. */
static const Format *const formats[] = {
    &format_nnef,
    &format_tflite,
    &format_onnx_text,
    &format_onnx,
};

/* What users mistake for a model. */
static const struct {
    const char *signature, *description;
} foreign_files[] = {
    {"PK\3\4", "a zip archive, such as a PyTorch checkpoint or a .npz file"},
    {"\x80\2", "a Python pickle, such as a PyTorch checkpoint"},
    {"\x89HDF", "an HDF5 file, such as a Keras model"},
    {"\x93NUMPY", "a NumPy array"},
    {"GGUF", "a GGUF file"},
    {"<!DOCTYPE", "a web page"},
    {"<!doctype", "a web page"},
    {"<html", "a web page"},
    {"{", "JSON"},
    {"\xFF\xFE", "UTF-16 text; save it as UTF-8"},
    {"\xFE\xFF", "UTF-16 text; save it as UTF-8"},
};

static const char *known_extensions(Arena *arena) {
    Text text = {.arena = arena};
    for (int row = COUNT_OF(formats) - 1; row >= 0; row--)
        for (int i = 0; i < COUNT_OF(formats[row]->extensions) && formats[row]->extensions[i]; i++)
            text_format(&text, "%s%s", text.size ? ", " : "", formats[row]->extensions[i]);
    return text_string(&text);
}

const Format *format_named(const char *name, Error *error) {
    for (int row = 0; row < COUNT_OF(formats); row++)
        if (string_equal(formats[row]->name, name))
            return formats[row];
    error_set(error, "there is no format \"%s\"", name);
    return NULL;
}

static const Format *format_with_extension(const char *name) {
    for (int row = 0; row < COUNT_OF(formats); row++)
        for (int i = 0; i < COUNT_OF(formats[row]->extensions) && formats[row]->extensions[i]; i++)
            if (string_has_suffix(name, formats[row]->extensions[i]))
                return formats[row];
    return NULL;
}

const Format *format_of_path(const char *path, Error *error) {
    Arena *arena = arena_create(NULL);
    const Format *format = format_with_extension(path_name(path, arena));
    if (!format)
        error_set(error, "%s: the extension must name a format: %s", path, known_extensions(arena));
    arena_destroy(arena);
    return format;
}

static const char *describe_foreign(Bytes contents) {
    for (int row = 0; row < COUNT_OF(foreign_files); row++)
        if (bytes_have_prefix(contents, foreign_files[row].signature))
            return foreign_files[row].description;
    return NULL;
}

/* Where no format knows the contents, the one that the extension names says what is wrong. */
static const Format *choose_format(const Source *source, Arena *arena, Error *error) {
    if (!source_check_downloaded(source->contents, error))
        return NULL;
    for (int row = 0; row < COUNT_OF(formats); row++)
        if (formats[row]->recognise(source))
            return formats[row];
    const Format *format = source->path ? format_with_extension(source->path) : NULL;
    if (source->path && path_is_folder(source->path))
        error_set(error, "not a model: it is a folder");
    else if (!source->contents.size)
        error_set(error, "not a model: it is empty");
    else if (describe_foreign(source->contents))
        error_set(error, "not a model: it is %s", describe_foreign(source->contents));
    else if (!format)
        error_set(error, "not a model in any of these formats: %s", known_extensions(arena));
    return error->failed ? NULL : format;
}

static Model *read_source(const Source *source, const char *name, const Vocabulary *vocabulary,
                          Arena *arena, Error *error) {
    const Format *format = choose_format(source, arena, error);
    Model *model = model_create(arena, vocabulary, string_copy(arena, name));
    if (format && format->read(source, model, error) && model_resolve(model, error)) {
        model_set_aside_refused_forms(model);
        return model;
    }
    error_locate(error, "%s", name);
    return NULL;
}

Model *model_read(const char *path, const Vocabulary *vocabulary, Arena *arena, Error *error) {
    Source source = {string_copy(arena, path), bytes_of_string("")};
    if (!path_is_folder(path) && !file_map(path, &source.contents, arena, error))
        return NULL;
    return read_source(&source, path, vocabulary, arena, error);
}

Model *model_read_bytes(Bytes contents, const char *name, const Vocabulary *vocabulary,
                        Arena *arena, Error *error) {
    return read_source(&(Source){NULL, contents}, name, vocabulary, arena, error);
}

Output *model_stage(const Model *model, const char *path, const WriteOptions *options, Arena *arena,
                    Error *error) {
    const Format *format =
        format_of_path(options && options->suffix ? options->suffix : path, error);
    if (!format)
        return NULL;
    Destination destination = {path, options ? *options : (WriteOptions){0},
                               .arena = arena_create(arena)};
    bool done = format->write(model, &destination, error) || error_locate(error, "%s", path);
    Output *output = done ? output_begin(path, destination.options.monitor, arena, error) : NULL;
    if (output)
        output_limit_threads(output, destination.options.threads);
    if (output && path_same_file(model->source, path))
        output_allow_replacing_inputs(output);
    LIST_EACH (file, &destination.files)
        if (output && !output_write(output, file->name, &file->contents, error))
            output = NULL;
    arena_destroy(destination.arena);
    return output;
}

bool model_write(const Model *model, const char *path, const WriteOptions *options, Error *error) {
    Arena *arena = arena_create(model->arena);
    Output *output = model_stage(model, path, options, arena, error);
    bool done = output && output_commit(output, error);
    arena_destroy(arena);
    return done;
}

bool model_write_bytes(const Model *model, const Format *format, Bytes *contents, Arena *arena,
                       Error *error) {
    Destination destination = {.arena = arena_create(arena)};
    bool done = format->write(model, &destination, error);
    if (done)
        *contents = rope_join(&destination.files.items[0].contents, arena);
    arena_destroy(destination.arena);
    return done;
}
