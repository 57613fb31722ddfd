#include "graph/type.h"

#include "base/text.h"

#include <string.h>

Type type_unknown(void) {
    return (Type){.container = CONTAINER_UNKNOWN, .shape.rank = RANK_UNKNOWN};
}

Type type_tensor(ElementType element, const Shape *shape) {
    return (Type){.element = element, .shape = shape ? *shape : (Shape){.rank = RANK_UNKNOWN}};
}

Type type_holding(Container container, Type item, Arena *arena) {
    return (Type){.container = container,
                  .shape.rank = RANK_UNKNOWN,
                  .item = ARENA_COPY(arena, Type, &item, 1)};
}

Type type_of_tensor(const Tensor *tensor, Arena *arena) {
    if (tensor->container == CONTAINER_TENSOR)
        return (Type){.element = tensor->element, .shape = tensor_shape(tensor)};
    if (tensor->container == CONTAINER_OPTIONAL)
        return type_holding(CONTAINER_OPTIONAL, type_unknown(), arena);
    if (tensor->container == CONTAINER_SEQUENCE) {
        const Tensor *first = tensor->dims[0] ? tensor_items(tensor)[0] : NULL;
        Type item = first ? type_of_tensor(first, arena) : type_tensor(tensor->element, NULL);
        item.shape.rank = RANK_UNKNOWN;
        return type_holding(CONTAINER_SEQUENCE, item, arena);
    }
    const Tensor *const *parts = tensor_items(tensor);
    Type map = type_holding(CONTAINER_MAP, type_tensor(parts[1]->element, &(Shape){0}), arena);
    map.element = parts[0]->element;
    return map;
}

bool type_is_ranked(const Type *type) {
    return type->container == CONTAINER_TENSOR && type->element != ELEMENT_UNKNOWN &&
           type->shape.rank != RANK_UNKNOWN;
}

bool type_is_static(const Type *type) {
    return type_is_ranked(type) && shape_is_constant(&type->shape);
}

static Type with_item(const Type *type, Type item, Arena *arena) {
    Type result = *type;
    result.item = ARENA_COPY(arena, Type, &item, 1);
    return result;
}

Type type_union(const Type *a, const Type *b, Symbols *symbols, Arena *arena) {
    if (a->container != b->container)
        return type_unknown();
    if (a->item && b->item)
        return with_item(a, type_union(a->item, b->item, symbols, arena), arena);
    Type result = *a;
    if (a->element != b->element)
        result.element = ELEMENT_UNKNOWN;
    if (a->shape.rank != b->shape.rank)
        result.shape.rank = RANK_UNKNOWN;
    for (int axis = 0; axis < result.shape.rank; axis++)
        if (!dim_equal(a->shape.dims[axis], b->shape.dims[axis]))
            result.shape.dims[axis] = dim_fresh_size(symbols);
    return result;
}

Type type_forget_sizes(const Type *type, Symbols *symbols, Arena *arena) {
    if (type->item)
        return with_item(type, type_forget_sizes(type->item, symbols, arena), arena);
    Type result = *type;
    if (type->shape.rank > 0)
        result.shape = shape_fresh(symbols, type->shape.rank);
    return result;
}

Type type_substitute(const Type *type, DimReplacer replace, void *user, Arena *arena) {
    if (type->item)
        return with_item(type, type_substitute(type->item, replace, user, arena), arena);
    Type result = *type;
    for (int axis = 0; axis < type->shape.rank; axis++)
        result.shape.dims[axis] = dim_substitute(type->shape.dims[axis], replace, user);
    return result;
}

const char *type_text(const Type *type, Arena *arena) {
    const char *item = type->item ? type_text(type->item, arena) : "?";
    const char *element = element_name(type->element);
    switch (type->container) {
    case CONTAINER_TENSOR:
        if (type->shape.rank == RANK_UNKNOWN)
            return string_format(arena, "%s[...]", element);
        return string_format(arena, "%s%s", element,
                             type->shape.rank ? shape_text(&type->shape, arena) : "");
    case CONTAINER_SEQUENCE:
        return string_format(arena, "seq(%s)", item);
    case CONTAINER_OPTIONAL:
        return string_format(arena, "optional(%s)", item);
    case CONTAINER_MAP:
        return string_format(arena, "map(%s, %s)", element, item);
    default:
        return "?";
    }
}

Tensor *tensor_reserve_like(Arena *arena, const Type *type) {
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < type->shape.rank; axis++)
        dims[axis] = type->shape.dims[axis].constant;
    return tensor_reserve(arena, type->element, dims, type->shape.rank);
}

Tensor *tensor_create_like(Arena *arena, const Type *type) {
    Tensor *tensor = tensor_reserve_like(arena, type);
    memset(tensor->data, 0, tensor_size(tensor));
    return tensor;
}
