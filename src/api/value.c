#include "api/value.h"

#include <assert.h>
#include <string.h>

static_assert((int)GIMBAL_MAX_RANK == MAX_RANK, "the public rank is the library's");
static_assert((int)GIMBAL_FLOAT6E3M2 == ELEMENT_TYPE_COUNT - 1, "so are the element types");
static_assert((int)GIMBAL_NOTHING == CONTAINER_OPTIONAL, "and the kinds");
static_assert(sizeof(gimbal_bytes) == sizeof(Bytes), "strings are passed as they are");

int gimbal_element_bits(gimbal_element element) {
    return element_bits(element_from_number(element));
}

static bool check_tensor(const Tensor *tensor, Error *error) {
    if (tensor->rank < 0 || tensor->rank > MAX_RANK)
        return error_set(error, "its rank is %d, and at most %d is supported", tensor->rank,
                         MAX_RANK);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->dims[axis] < 0 || tensor->dims[axis] > MAX_ELEMENTS)
            return error_set(error, "the size of axis %d is out of range", axis);
    int64_t count = tensor_count(tensor);
    if (count > MAX_ELEMENTS)
        return error_set(error, "it has more than 2^40 elements");
    return tensor->data || !count || error_set(error, "it has no data");
}

static bool import(const gimbal_value *value, Tensor *tensor, int depth, Arena *arena,
                   Error *error) {
    if ((unsigned)value->kind > GIMBAL_NOTHING || depth > MAX_VALUE_NESTING)
        return error_set(error, "it is of no kind that a model takes");
    *tensor = (Tensor){.container = (Container)value->kind,
                       .element = element_from_number(value->element),
                       .rank = value->kind == GIMBAL_TENSOR ? value->rank : 1,
                       .data = (void *)value->data};
    memcpy(tensor->dims, value->dims, sizeof tensor->dims);
    if (value->kind == GIMBAL_NOTHING) {
        tensor->rank = 0;
        return true;
    }
    if (value->kind == GIMBAL_MAP)
        tensor->dims[0] = 2;
    if (!check_tensor(tensor, error))
        return false;
    if (value->kind == GIMBAL_TENSOR) {
        tensor->data = tensor->data ? tensor->data : tensor;
        return tensor->element || error_set(error, "its element type is not one of ONNX's");
    }
    Tensor **items = tensor->data = ARENA_ARRAY(arena, Tensor *, tensor->dims[0]);
    for (int64_t i = 0; i < tensor->dims[0]; i++) {
        items[i] = ARENA_NEW(arena, Tensor);
        if (!import((const gimbal_value *)value->data + i, items[i], depth + 1, arena, error))
            return false;
    }
    if (tensor->dims[0])
        tensor->element = items[0]->element;
    return value->kind != GIMBAL_MAP || tensor_count(items[0]) == tensor_count(items[1]) ||
           error_set(error, "it has not one value for each key");
}

const Tensor *tensor_from_value(const gimbal_value *value, Arena *arena, Error *error) {
    Tensor *tensor = arena_reserve(arena, 1, sizeof *tensor);
    return import(value, tensor, 0, arena, error) ? tensor : NULL;
}

gimbal_value value_from_tensor(const Tensor *tensor, const char *name, Arena *arena) {
    if (!tensor || tensor->container == CONTAINER_OPTIONAL)
        return (gimbal_value){.name = name, .kind = GIMBAL_NOTHING};
    gimbal_value value = {name, (gimbal_kind)tensor->container, (gimbal_element)tensor->element,
                          tensor->rank, .data = tensor->data};
    memcpy(value.dims, tensor->dims, sizeof value.dims);
    if (tensor->container == CONTAINER_TENSOR)
        return value;
    value.rank = 1;
    value.dims[0] = tensor->container == CONTAINER_MAP ? 2 : tensor->dims[0];
    gimbal_value *items = ARENA_ARRAY(arena, gimbal_value, value.dims[0]);
    for (int64_t i = 0; i < value.dims[0]; i++)
        items[i] = value_from_tensor(tensor_items(tensor)[i], NULL, arena);
    value.data = items;
    return value;
}
