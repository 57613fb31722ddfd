#include "formats/onnx/onnx.h"

#include "base/bytes.h"
#include "formats/onnx/external.h"
#include "formats/onnx/mapping.h"
#include "formats/onnx/scanner.h"
#include "formats/onnx/text.h"

/* Protobuf has no signature, but every writer begins with the IR version. */
static bool recognise_binary(const Source *source) {
    return bytes_have_prefix(source->contents, "\x08");
}

static bool recognise_text(const Source *source) {
    Scanner scanner = scanner_create(source->contents, NULL, NULL);
    if (!scanner_accept(&scanner, '<'))
        return false;
    Bytes key = scanner_peek_word(&scanner);
    scanner.position += key.size;
    return key.size && scanner_peek(&scanner) == ':';
}

static bool read_tree(ModelProto *proto, const Source *source, Model *model, Error *error) {
    proto->path = source->path;
    return model_from_proto(proto, model, error);
}

static bool read_binary(const Source *source, Model *model, Error *error) {
    ModelProto *proto =
        wire_decode(&schema_model, source->contents, MAX_MESSAGE_DEPTH, model->arena, error);
    if (!proto && !recognise_binary(source)) {
        error->failed = false;
        return error_set(error, "not an ONNX model: it is neither protobuf nor ONNX text");
    }
    return proto && read_tree(proto, source, model, error);
}

static bool read_text(const Source *source, Model *model, Error *error) {
    ModelProto *proto = text_parse_model(source->contents, model->arena, error);
    return proto && read_tree(proto, source, model, error);
}

/* One of the two ways to spell a tree. */
typedef bool (*Encode)(const ModelProto *proto, const Substitution *tensors, Rope *contents,
                       Error *error);

static bool encode_binary(const ModelProto *proto, const Substitution *tensors, Rope *contents,
                          Error *error) {
    wire_encode(&schema_model, proto, tensors, contents);
    return !error->failed;
}

static bool encode_text(const ModelProto *proto, const Substitution *tensors, Rope *contents,
                        Error *error) {
    Text text = {.arena = contents->arena};
    bool done = text_print_model(proto, tensors, &text, error);
    rope_append(contents, text.data, text.size);
    return done;
}

static bool weigh(void *user, void *message) {
    const Tensor *tensor = ((const TensorProto *)message)->tensor;
    size_t *weight = user;
    *weight += tensor_can_be_written(tensor) ? tensor_size(tensor) : 0;
    return *weight <= MAX_PROTOBUF_SIZE;
}

/* Tensors that pass through unread may still refer to the input's data files. */
static const void *store_inside(void *user, const void *message) {
    const TensorProto *proto = message;
    return proto->data_location.value == DATA_LOCATION_EXTERNAL
               ? tensor_to_proto(proto->tensor, proto->name, user)
               : proto;
}

static bool write_tree(const Model *model, Encode encode, Destination *destination, Error *error) {
    Arena *arena = destination->arena;
    ModelProto *proto = model_to_proto(model, arena, error);
    if (!proto)
        return false;
    WrittenFile file = {.contents.arena = arena};
    size_t weight = 0;
    if (destination->options.external_data == EXTERNAL_DATA_IF_NEEDED &&
        wire_visit(&schema_model, proto, &schema_tensor, weigh, &weight)) {
        if (!encode(proto, &(Substitution){&schema_tensor, store_inside, arena}, &file.contents,
                    error))
            return false;
        if (file.contents.size <= MAX_PROTOBUF_SIZE) {
            LIST_PUSH(arena, &destination->files, file);
            return true;
        }
    }
    DataWriter data;
    file.contents = (Rope){.arena = arena};
    if (!external_data_begin(&data, proto, destination, error) ||
        !encode(proto, &(Substitution){&schema_tensor, external_data_store, &data}, &file.contents,
                error))
        return false;
    if (file.contents.size > MAX_PROTOBUF_SIZE)
        return error_set(error, "even without its weights the model is past the limit of 2 GiB");
    LIST_PUSH(arena, &destination->files, file);
    if (data.file.contents.size)
        LIST_PUSH(arena, &destination->files, data.file);
    return true;
}

static bool write_binary(const Model *model, Destination *destination, Error *error) {
    return write_tree(model, encode_binary, destination, error);
}

static bool write_text(const Model *model, Destination *destination, Error *error) {
    return write_tree(model, encode_text, destination, error);
}

const Format format_onnx = {"onnx", {".onnx"}, recognise_binary, read_binary, write_binary};
const Format format_onnx_text = {
    "onnxtxt", {".onnxtxt", ".onnxtext"}, recognise_text, read_text, write_text};
