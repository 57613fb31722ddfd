#include "formats/onnx/external.h"

#include "base/bytes.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/text.h"
#include "formats/onnx/text.h"

#include <string.h>
#include <sys/stat.h>

/* Small tensors stay inside the model, where shape inference can see them. Large ones start where
 * every system can map them. */
enum { SMALLEST_EXTERNAL = 1024, ALIGNMENT = 64, LARGE_SIZE = 1 << 20, LARGE_ALIGNMENT = 1 << 16 };

static const char *entry_value(const TensorProto *proto, const char *key, Arena *arena) {
    LIST_EACH (entry, &proto->external_data)
        if (bytes_equal((*entry)->key, bytes_of_string(key)) && (*entry)->value.size)
            return string_from_bytes(arena, (*entry)->value.data, (*entry)->value.size);
    return NULL;
}

/* Leaves `*number` as it is if there is no such entry. */
static bool entry_number(const TensorLoader *loader, const TensorProto *proto, const char *key,
                         size_t *number) {
    const char *digits = entry_value(proto, key, loader->arena);
    int64_t value = 0;
    for (const char *digit = digits; digit && *digit; digit++) {
        if (*digit < '0' || *digit > '9')
            return error_set(loader->error, "the %s of its external data is %s, which is no size",
                             key, string_quote(loader->arena, digits));
        value = integer_add(integer_multiply(value, 10), *digit - '0');
    }
    if (digits)
        *number = (size_t)value;
    return true;
}

static const char *path_beside(const char *model, const char *name, Arena *arena) {
    return string_format(arena, "%s/%s", path_folder(model, arena), name);
}

static bool open_data_file(const TensorLoader *loader, DataFile *file) {
    Arena *arena = loader->arena;
    if (!path_find_companion(loader->model->path, file->location, "external data", &file->path,
                             arena, loader->error))
        return false;
    return !file->path ||
           (file_map(file->path, &file->contents, arena, loader->error) &&
            (source_check_downloaded(file->contents, loader->error) ||
             error_locate(loader->error, "external data %s", string_quote(arena, file->location))));
}

static const DataFile *find_data_file(TensorLoader *loader, const char *location) {
    DataFile *file = table_get_name(&loader->data_files, location);
    if (file)
        return file;
    file = ARENA_NEW(loader->arena, DataFile);
    file->location = location;
    *table_name_slot(&loader->data_files, location) = file;
    LIST_PUSH(loader->arena, &loader->model->data_files, file);
    return open_data_file(loader, file) ? file : NULL;
}

bool external_data_load(TensorLoader *loader, const TensorProto *proto, Tensor *tensor) {
    Arena *arena = loader->arena;
    const char *location = entry_value(proto, "location", arena);
    if (!location)
        return error_set(loader->error, "its external data has no location");
    if (tensor->element == ELEMENT_STRING)
        return error_set(loader->error, "strings cannot be external data");
    size_t needed = tensor_size(tensor);
    size_t offset = 0;
    size_t length = needed;
    const DataFile *file = find_data_file(loader, location);
    if (!file || !entry_number(loader, proto, "offset", &offset) ||
        !entry_number(loader, proto, "length", &length))
        return false;
    if (!needed)
        return true;
    if (!file->path) {
        tensor->missing = string_format(
            arena, "external data file %s %s", string_quote(arena, location),
            loader->model->path ? "is missing" : "can be found only if the model is given by path");
        return true;
    }
    if (length && length != needed)
        return error_set(loader->error, "wrong data size: it needs %zu bytes, but has %zu", needed,
                         length);
    if (offset > file->contents.size || needed > file->contents.size - offset)
        return error_set(loader->error,
                         "external data file %s is truncated: it has %zu bytes, and the tensor "
                         "needs %zu from byte %zu on",
                         string_quote(arena, location), file->contents.size, needed, offset);
    tensor->data = (void *)(file->contents.data + offset);
    return true;
}

static bool names_other_file(void *name, void *message) {
    LIST_EACH (entry, &((const TensorProto *)message)->external_data)
        if (bytes_equal((*entry)->value, bytes_of_string(name)))
            return false;
    return true;
}

/* Whether the ONNX file at `path` keeps weights in the file `name`. */
static bool refers_to(const char *path, const char *name, Arena *arena) {
    Arena *scratch = arena_create(arena);
    Error error = {0};
    struct stat status;
    Bytes contents;
    ModelProto *model = NULL;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        file_map(path, &contents, scratch, &error))
        model = string_has_suffix(path, ".onnx")
                    ? wire_decode(&schema_model, contents, MAX_MESSAGE_DEPTH, scratch, &error)
                    : text_parse_model(contents, scratch, &error);
    bool refers =
        model && !wire_visit(&schema_model, model, &schema_tensor, names_other_file, (void *)name);
    arena_destroy(scratch);
    return refers;
}

/* Whether writing `name` would damage the model that was read, answer a reference that is written
 * back unresolved with the wrong data, or replace a file that is not the old output's own. */
static bool is_taken(const char *name, const ModelProto *model, const char *path, Arena *arena) {
    bool replaces_input = model->path && path_same_file(model->path, path);
    const char *target = path_beside(path, name, arena);
    LIST_EACH (file, &model->data_files)
        if ((*file)->path ? !replaces_input && path_same_file((*file)->path, target)
                          : string_equal(path_name((*file)->location, arena), name))
            return true;
    struct stat status;
    return lstat(target, &status) == 0 &&
           !(S_ISREG(status.st_mode) && refers_to(path, name, arena));
}

bool external_data_begin(DataWriter *writer, const ModelProto *model,
                         const Destination *destination, Error *error) {
    Arena *arena = destination->arena;
    if (!destination->path)
        return error_set(error, "a model with external data, as any past 2 GiB needs, can be "
                                "written only to a path");
    const char *stem = path_name(destination->path, arena);
    const char *name = string_format(arena, "%s.data", stem);
    for (int number = 1; is_taken(name, model, destination->path, arena); number++)
        name = string_format(arena, "%s.%d.data", stem, number);
    *writer = (DataWriter){{name, {.arena = arena}}, {.arena = arena}};
    return true;
}

static void add_entry(TensorProto *proto, const char *key, const char *value, Arena *arena) {
    EntryProto entry = {.key = bytes_of_string(key), .value = bytes_of_string(value)};
    LIST_PUSH(arena, &proto->external_data, ARENA_COPY(arena, EntryProto, &entry, 1));
}

const void *external_data_store(void *user, const void *message) {
    DataWriter *writer = user;
    Rope *contents = &writer->file.contents;
    Arena *arena = contents->arena;
    const TensorProto *original = message;
    const Tensor *tensor = original->tensor;
    RopePiece data = tensor_piece(tensor);
    size_t size = data.bytes.size;
    if (!tensor_can_be_written(tensor) || tensor->element == ELEMENT_STRING ||
        size < SMALLEST_EXTERNAL)
        return tensor_to_proto(tensor, original->name, arena);
    void **offset = table_slot(&writer->offsets, &data, sizeof data);
    if (!*offset) {
        rope_align(contents, size >= LARGE_SIZE ? LARGE_ALIGNMENT : ALIGNMENT);
        *offset = string_format(arena, "%zu", contents->size);
        rope_append_piece(contents, data);
    }
    TensorProto *proto = tensor_proto_without_data(original, arena);
    proto->data_location = wire_integer(DATA_LOCATION_EXTERNAL);
    add_entry(proto, "location", writer->file.name, arena);
    add_entry(proto, "offset", *offset, arena);
    add_entry(proto, "length", string_format(arena, "%zu", size), arena);
    return proto;
}
