/* ONNX's files of single values, as its test data sets have them. */
#include "formats/onnx/onnx.h"

#include "formats/onnx/tensors.h"
#include "graph/numbers.h"

static const Tensor *map_from_proto(TensorLoader *loader, const MapProto *proto);
static const Tensor *optional_from_proto(TensorLoader *loader, const SequenceProto *proto);

static const Tensor *sequence_from_proto(TensorLoader *loader, const SequenceProto *proto) {
    LIST(const Tensor *) items = {0};
    LIST_EACH (tensor, &proto->tensor_values)
        LIST_PUSH(loader->arena, &items, (*tensor)->tensor);
    LIST_EACH (sequence, &proto->sequence_values)
        LIST_PUSH(loader->arena, &items, sequence_from_proto(loader, *sequence));
    LIST_EACH (map, &proto->map_values)
        LIST_PUSH(loader->arena, &items, map_from_proto(loader, *map));
    LIST_EACH (optional, &proto->optional_values)
        LIST_PUSH(loader->arena, &items, optional_from_proto(loader, *optional));
    if (loader->error->failed)
        return NULL;
    return tensor_sequence(loader->arena, items.count ? items.items[0]->element : ELEMENT_UNKNOWN,
                           items.items, items.count);
}

static const Tensor *optional_from_proto(TensorLoader *loader, const SequenceProto *proto) {
    const Tensor *sequence = sequence_from_proto(loader, proto);
    if (!sequence || sequence->dims[0])
        return sequence ? tensor_items(sequence)[0] : NULL;
    return ARENA_COPY(loader->arena, Tensor, &(Tensor){.container = CONTAINER_OPTIONAL}, 1);
}

/* A map's file has a tensor for each value, and in memory they are one vector. */
static const Tensor *map_from_proto(TensorLoader *loader, const MapProto *proto) {
    Arena *arena = loader->arena;
    const Tensor *items = proto->values ? sequence_from_proto(loader, proto->values) : NULL;
    int64_t count = items ? items->dims[0] : 0;
    TensorProto keys = {
        .dims = {&count, 1, 0},
        .data_type =
            wire_integer(proto->key_type.value == ELEMENT_STRING ? ELEMENT_STRING : ELEMENT_INT64),
        .int64_data = proto->keys,
        .string_data = proto->string_keys};
    TensorProto *kept = ARENA_COPY(arena, TensorProto, &keys, 1);
    if (loader->error->failed || !tensors_load(loader, &schema_tensor, kept))
        return NULL;
    Tensor *values =
        tensor_create(arena, count && items->element ? items->element : ELEMENT_FLOAT, &count, 1);
    for (int64_t position = 0; position < count; position++) {
        const Tensor *item = tensor_items(items)[position];
        if (kept->tensor->missing || item->container != CONTAINER_TENSOR ||
            item->element != values->element || tensor_count(item) != 1) {
            error_set(loader->error, "a map needs a key and a scalar of one type for each entry");
            return NULL;
        }
        tensor_move(values, position, item, 0, 1);
    }
    Tensor *map =
        tensor_sequence(arena, kept->tensor->element, (const Tensor *[]){kept->tensor, values}, 2);
    map->container = CONTAINER_MAP;
    return map;
}

static bool check_present(void *user, void *message) {
    const Tensor *tensor = ((const TensorProto *)message)->tensor;
    return !tensor->missing || error_set(user, "%s", tensor->missing);
}

bool onnx_value_read(const Source *source, const Type *expected, NamedTensor *value, Arena *arena,
                     Error *error) {
    Container container = expected ? expected->container : CONTAINER_TENSOR;
    bool is_list = container == CONTAINER_SEQUENCE || container == CONTAINER_OPTIONAL;
    const Schema *schema = is_list                      ? &schema_sequence
                           : container == CONTAINER_MAP ? &schema_map
                                                        : &schema_tensor;
    ModelProto folder = {.path = source->path};
    TensorLoader loader = {.model = &folder, .arena = arena, .error = error};
    void *message = wire_decode(schema, source->contents, MAX_NESTING, arena, error);
    if (!message || !tensors_load(&loader, schema, message) ||
        !wire_visit(schema, message, &schema_tensor, check_present, error))
        return error_locate(error, "as an ONNX %s", schema->name);
    const TensorProto *tensor = message;
    const SequenceProto *list = message;
    const MapProto *map = message;
    if (is_list)
        *value = (NamedTensor){wire_string(list->name), container == CONTAINER_SEQUENCE
                                                            ? sequence_from_proto(&loader, list)
                                                            : optional_from_proto(&loader, list)};
    else if (container == CONTAINER_MAP)
        *value = (NamedTensor){wire_string(map->name), map_from_proto(&loader, map)};
    else
        *value = (NamedTensor){wire_string(tensor->name), tensor->tensor};
    if (value->tensor && !value->tensor->element && expected && expected->item)
        ((Tensor *)value->tensor)->element = expected->item->element;
    return value->tensor;
}

static MapProto *map_to_proto(const Tensor *map, const char *name, Arena *arena);

/* Also an empty optional. */
static SequenceProto *sequence_to_proto(const Tensor *sequence, const char *name, Arena *arena) {
    SequenceProto *proto = ARENA_NEW(arena, SequenceProto);
    ItemCode code = ITEM_TENSOR;
    int64_t count = sequence->container == CONTAINER_SEQUENCE ? sequence->dims[0] : 0;
    for (int64_t position = 0; position < count; position++) {
        const Tensor *item = tensor_items(sequence)[position];
        if (item->container == CONTAINER_TENSOR) {
            LIST_PUSH(arena, &proto->tensor_values, tensor_to_proto(item, NULL, arena));
        } else if (item->container == CONTAINER_MAP) {
            code = ITEM_MAP;
            LIST_PUSH(arena, &proto->map_values, map_to_proto(item, NULL, arena));
        } else {
            code = ITEM_SEQUENCE;
            LIST_PUSH(arena, &proto->sequence_values, sequence_to_proto(item, NULL, arena));
        }
    }
    proto->name = name;
    proto->elem_type = wire_integer(code);
    return proto;
}

static MapProto *map_to_proto(const Tensor *map, const char *name, Arena *arena) {
    const Tensor *keys = tensor_items(map)[0];
    const Tensor *values = tensor_items(map)[1];
    int64_t count = tensor_count(keys);
    MapProto *proto = ARENA_NEW(arena, MapProto);
    const Tensor **scalars = ARENA_ARRAY(arena, const Tensor *, count);
    for (int64_t position = 0; position < count; position++) {
        if (keys->element == ELEMENT_STRING)
            LIST_PUSH(arena, &proto->string_keys, ((const Bytes *)keys->data)[position]);
        else
            packed_append_varint(&proto->keys, (uint64_t)tensor_integer(keys, position), arena);
        Tensor *scalar = tensor_create(arena, values->element, NULL, 0);
        tensor_move(scalar, 0, values, position, 1);
        scalars[position] = scalar;
    }
    proto->name = name;
    proto->key_type = wire_integer(keys->element);
    proto->values =
        sequence_to_proto(tensor_sequence(arena, values->element, scalars, count), NULL, arena);
    return proto;
}

bool onnx_value_write(const NamedTensor *value, Rope *contents, Error *error) {
    const Tensor *tensor = value->tensor;
    Arena *arena = contents->arena;
    if (tensor->container == CONTAINER_TENSOR)
        wire_encode(&schema_tensor, tensor_to_proto(tensor, value->name, arena), NULL, contents);
    else if (tensor->container == CONTAINER_MAP)
        wire_encode(&schema_map, map_to_proto(tensor, value->name, arena), NULL, contents);
    else
        wire_encode(&schema_sequence, sequence_to_proto(tensor, value->name, arena), NULL,
                    contents);
    return contents->size <= MAX_PROTOBUF_SIZE ||
           error_set(error, "the value is past protobuf's limit of 2 GiB; use .npz");
}
