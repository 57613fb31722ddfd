#include "formats/onnx/tensors.h"

#include "base/text.h"
#include "formats/onnx/external.h"
#include "graph/inference.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <string.h>

/* Numbers of two and four bits come a byte at a time, and a complex number as its two parts. */
int typed_number_bits(ElementType element) {
    int bits = element_bits(element);
    return bits == 2 || bits == 4 ? 8 : element_is(element, CLASS_COMPLEX) ? bits / 2 : bits;
}

WirePacked *tensor_typed_field(TensorProto *proto, ElementType element) {
    switch (element) {
    case ELEMENT_FLOAT:
    case ELEMENT_COMPLEX64:
        return &proto->float_data;
    case ELEMENT_DOUBLE:
    case ELEMENT_COMPLEX128:
        return &proto->double_data;
    case ELEMENT_INT64:
        return &proto->int64_data;
    case ELEMENT_UINT32:
    case ELEMENT_UINT64:
        return &proto->uint64_data;
    default:
        return &proto->int32_data;
    }
}

static Tensor *create_header(const TensorLoader *loader, int64_t type, const WireIntegers *dims) {
    ElementType element = element_from_number(type);
    if (!element)
        error_set(loader->error, "unknown element type %" PRId64, type);
    Shape shape = {0};
    LIST_EACH (size, dims)
        shape_append(&shape, dim_of(*size));
    shape_check_limits(&shape, loader->arena, loader->error);
    return loader->error->failed
               ? NULL
               : tensor_wrap(loader->arena, element, dims->items, dims->count, "");
}

static bool check_amount(const TensorLoader *loader, const Tensor *tensor, size_t found,
                         size_t needed, const char *unit) {
    if (found == needed)
        return true;
    Shape shape = tensor_shape(tensor);
    return error_set(loader->error, "wrong data size: %s%s needs %zu %s, but has %zu",
                     element_name(tensor->element), shape_text(&shape, loader->arena), needed, unit,
                     found);
}

static bool use_bytes(const TensorLoader *loader, Tensor *tensor, Bytes bytes) {
    tensor->data = (void *)bytes.data;
    return check_amount(loader, tensor, bytes.size, tensor_size(tensor), "bytes");
}

static bool unpack_varints(const TensorLoader *loader, Tensor *tensor, Bytes varints) {
    size_t bits = (size_t)typed_number_bits(tensor->element);
    size_t needed = bits % 8 ? (size_t)tensor_count(tensor) : tensor_size(tensor) / (bits / 8);
    size_t found = 0;
    for (size_t position = 0; position < varints.size; position++)
        found += varints.data[position] < 0x80;
    if (!check_amount(loader, tensor, found, needed, "numbers"))
        return false;
    uint8_t *data = tensor->data = arena_allocate(loader->arena, tensor_size(tensor) + 1, 1);
    for (size_t bit = 0; bit < needed * bits; bit += bits) {
        uint64_t number = 0;
        if (!wire_take_varint(&varints, &number))
            return error_set(loader->error, "its numbers are damaged");
        if (tensor->element == ELEMENT_BOOL)
            number = number != 0;
        if (bits % 8)
            number = (number & ((1U << bits) - 1)) << bit % 8 | data[bit / 8];
        memcpy(data + bit / 8, &number, bits % 8 ? 2 : bits / 8);
    }
    return true;
}

static bool load_data(TensorLoader *loader, TensorProto *proto, Tensor *tensor) {
    if (proto->data_location.value == DATA_LOCATION_EXTERNAL)
        return external_data_load(loader, proto, tensor);
    bool has_none = !proto->raw_data.bytes.size && !proto->string_data.count &&
                    !proto->float_data.count && !proto->double_data.count &&
                    !proto->int32_data.count && !proto->int64_data.count &&
                    !proto->uint64_data.count;
    if (has_none) {
        if (tensor_count(tensor))
            tensor->missing = "the file gives a shape but no data";
        return true;
    }
    if (tensor->element == ELEMENT_STRING) {
        tensor->data = proto->string_data.items;
        return check_amount(loader, tensor, (size_t)proto->string_data.count,
                            (size_t)tensor_count(tensor), "strings");
    }
    if (proto->raw_data.bytes.size)
        return use_bytes(loader, tensor, proto->raw_data.bytes);
    const WirePacked *field = tensor_typed_field(proto, tensor->element);
    if (field == &proto->float_data || field == &proto->double_data)
        return use_bytes(loader, tensor, packed_bytes(field));
    return unpack_varints(loader, tensor, packed_bytes(field));
}

static bool fail_in_tensor(const TensorLoader *loader, const TensorProto *proto) {
    return proto->name && proto->name[0]
               ? error_locate(loader->error, "tensor %s", string_quote(loader->arena, proto->name))
               : error_locate(loader->error, "unnamed tensor");
}

static void link_origin(TensorProto *proto, Tensor *tensor) {
    if (tensor->missing)
        tensor->data = NULL;
    tensor->origin = proto;
    proto->tensor = tensor;
}

static bool load_tensor(void *user, void *message) {
    TensorLoader *loader = user;
    TensorProto *proto = message;
    Tensor *tensor = create_header(loader, proto->data_type.value, &proto->dims);
    if (!tensor || !load_data(loader, proto, tensor))
        return fail_in_tensor(loader, proto);
    link_origin(proto, tensor);
    return true;
}

bool tensors_load(TensorLoader *loader, const Schema *schema, void *message) {
    loader->data_files.arena = loader->arena;
    return wire_visit(schema, message, &schema_tensor, load_tensor, loader);
}

/* Where a value goes, from one flat index or a row of coordinates; -1 if outside. */
static int64_t sparse_position(const Tensor *dense, const Tensor *indices, int64_t row) {
    int width = indices->rank == 2 ? dense->rank : 1;
    int64_t position = 0;
    for (int axis = 0; axis < width; axis++) {
        int64_t size = indices->rank == 2 ? dense->dims[axis] : tensor_count(dense);
        int64_t index = tensor_integer(indices, row * width + axis);
        if (index < 0 || index >= size)
            return -1;
        position = position * size + index;
    }
    return position;
}

static bool scatter(TensorLoader *loader, const SparseTensorProto *sparse, Tensor *dense) {
    const Tensor *values = sparse->values->tensor;
    const Tensor *indices = sparse->indices ? sparse->indices->tensor : NULL;
    int64_t count = tensor_count(values);
    if (count && (!indices || indices->element != ELEMENT_INT64 ||
                  tensor_count(indices) != count * (indices->rank == 2 ? dense->rank : 1)))
        return error_set(loader->error, "its sparse indices do not match its values");
    dense->missing = values->missing ? values->missing : count ? indices->missing : NULL;
    if (tensor_size(dense) > MAX_EXPANDED_SPARSE - loader->expanded)
        dense->missing = "the sparse tensors expand past the limit of 1 GiB";
    if (dense->missing)
        return true;
    loader->expanded += tensor_size(dense);
    dense->data = arena_allocate(loader->arena, tensor_size(dense), 1);
    for (int64_t row = 0; row < count; row++) {
        int64_t position = sparse_position(dense, indices, row);
        if (position < 0)
            return error_set(loader->error, "sparse index %" PRId64 " is out of range", row);
        tensor_move(dense, position, values, row, 1);
    }
    return true;
}

TensorProto *tensor_expand_sparse(TensorLoader *loader, const SparseTensorProto *sparse) {
    if (!sparse->values) {
        error_set(loader->error, "a sparse tensor has no values");
        return NULL;
    }
    Tensor *dense = create_header(loader, sparse->values->data_type.value, &sparse->dims);
    if (!dense || !scatter(loader, sparse, dense)) {
        fail_in_tensor(loader, sparse->values);
        return NULL;
    }
    TensorProto *proto = tensor_to_proto(dense, sparse->values->name, loader->arena);
    link_origin(proto, dense);
    return proto;
}

const TensorProto *tensor_unchanged_origin(const Tensor *tensor) {
    const TensorProto *origin = tensor->origin;
    const Tensor *read = origin ? origin->tensor : NULL;
    bool same = read && read->data == tensor->data && read->element == tensor->element &&
                tensor_count(read) == tensor_count(tensor);
    return same ? origin : NULL;
}

TensorProto *tensor_proto_without_data(const TensorProto *proto, Arena *arena) {
    TensorProto bare = {.unknown = proto->unknown,
                        .name = proto->name,
                        .dims = proto->dims,
                        .data_type = proto->data_type,
                        .tensor = proto->tensor};
    return ARENA_COPY(arena, TensorProto, &bare, 1);
}

TensorProto *tensor_to_proto(const Tensor *tensor, const char *name, Arena *arena) {
    const TensorProto *origin = tensor_unchanged_origin(tensor);
    TensorProto *proto = PROTO_COPY(arena, TensorProto, origin);
    proto->name = name;
    proto->dims = (WireIntegers){(int64_t *)tensor->dims, tensor->rank, 0};
    proto->data_type = wire_integer(tensor->element);
    proto->tensor = tensor;
    if (!tensor_can_be_written(tensor) ||
        (origin && proto->data_location.value != DATA_LOCATION_EXTERNAL))
        return proto;
    proto = tensor_proto_without_data(proto, arena);
    if (tensor->element == ELEMENT_STRING)
        proto->string_data = (WireBlobs){tensor->data, (int)tensor_count(tensor), 0};
    else
        proto->raw_data = tensor_piece(tensor);
    return proto;
}
