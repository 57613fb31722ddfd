#include "formats/onnx/external.h"

#include "base/bytes.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/text.h"

#include <errno.h>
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

static bool climbs_out(const char *location) {
    int depth = 0;
    if (location[0] == '/')
        return true;
    while (*location && depth >= 0) {
        size_t length = strcspn(location, "/");
        bool is_dots = length <= 2 && strspn(location, ".") == length;
        depth += !is_dots ? 1 : length == 2 ? -1 : 0;
        location += length + (location[length] == '/');
    }
    return depth < 0;
}

static bool is_inside(const char *path, const char *folder) {
    size_t length = folder ? strlen(folder) : 0;
    return folder && strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

static bool is_beside_model(const char *path, const char *model, Arena *arena) {
    const char *target = path_resolve(model, arena);
    return is_inside(path, path_resolve(path_folder(model, arena), arena)) ||
           (target && is_inside(path, path_folder(target, arena)));
}

static const char *path_beside(const char *model, const char *name, Arena *arena) {
    return string_format(arena, "%s/%s", path_folder(model, arena), name);
}

static bool open_data_file(const TensorLoader *loader, DataFile *file) {
    Arena *arena = loader->arena;
    const char *model = loader->model->path;
    const char *shown = string_quote(arena, file->location);
    bool escapes = climbs_out(file->location);
    if (model && !escapes) {
        file->path = path_resolve(path_beside(model, file->location, arena), arena);
        if (!file->path && errno != ENOENT)
            return error_set(loader->error, "cannot read external data %s: %s", shown,
                             strerror(errno));
        escapes = file->path && !is_beside_model(file->path, model, arena);
    }
    if (escapes)
        return error_set(loader->error, "external data %s is outside the model's folder", shown);
    struct stat status;
    if (file->path && (stat(file->path, &status) != 0 || !S_ISREG(status.st_mode)))
        return error_set(loader->error, "external data %s is not a regular file", shown);
    return !file->path || (file_map(file->path, &file->contents, arena, loader->error) &&
                           (source_check_downloaded(file->contents, loader->error) ||
                            error_locate(loader->error, "external data %s", shown)));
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

/* Whether writing `name` would damage the model that was read, or answer a reference that is
 * written back unresolved with the wrong data. */
static bool is_taken(const char *name, const ModelProto *model, const char *path, Arena *arena) {
    bool replaces_input = model->path && path_same_file(model->path, path);
    const char *target = path_beside(path, name, arena);
    LIST_EACH (file, &model->data_files)
        if ((*file)->path ? !replaces_input && path_same_file((*file)->path, target)
                          : string_equal(path_name((*file)->location, arena), name))
            return true;
    return model->path && path_same_file(model->path, target);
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
