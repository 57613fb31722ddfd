#include "graph/tensor.h"

#include "base/integer.h"
#include "base/text.h"

#include <string.h>
#include <xxhash.h>

Tensor *tensor_wrap(Arena *arena, ElementType element, const int64_t *dims, int rank,
                    const void *data) {
    Tensor *tensor = ARENA_NEW(arena, Tensor);
    *tensor = (Tensor){.element = element, .rank = rank, .data = (void *)data};
    for (int axis = 0; axis < rank; axis++)
        tensor->dims[axis] = dims[axis];
    return tensor;
}

Tensor *tensor_reserve(Arena *arena, ElementType element, const int64_t *dims, int rank) {
    Tensor *tensor = tensor_wrap(arena, element, dims, rank, NULL);
    size_t size = tensor_size(tensor);
    uint8_t *data = arena_reserve(arena, size, 1);
    /* The spare bits after packed elements take part in comparisons. */
    if (size)
        data[size - 1] = 0;
    tensor->data = data;
    return tensor;
}

Tensor *tensor_create(Arena *arena, ElementType element, const int64_t *dims, int rank) {
    Tensor *tensor = tensor_reserve(arena, element, dims, rank);
    memset(tensor->data, 0, tensor_size(tensor));
    return tensor;
}

Tensor *tensor_sequence(Arena *arena, ElementType element, const Tensor *const *items,
                        int64_t count) {
    Tensor *sequence =
        tensor_wrap(arena, element, &count, 1, ARENA_COPY(arena, const Tensor *, items, count));
    sequence->container = CONTAINER_SEQUENCE;
    return sequence;
}

void tensor_own_strings(Tensor *tensor, Arena *arena) {
    if (tensor->container != CONTAINER_TENSOR || tensor->element != ELEMENT_STRING)
        return;
    Bytes *strings = tensor->data;
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        strings[i].data = (uint8_t *)string_from_bytes(arena, strings[i].data, strings[i].size);
}

Tensor *tensor_copy(Arena *arena, const Tensor *tensor) {
    Tensor *copy = ARENA_COPY(arena, Tensor, tensor, 1);
    copy->origin = NULL;
    if (tensor->missing || tensor->container == CONTAINER_OPTIONAL)
        return copy;
    if (tensor->container == CONTAINER_TENSOR) {
        copy->data = arena_copy(arena, tensor->data, tensor_size(tensor), 1);
        tensor_own_strings(copy, arena);
        return copy;
    }
    int64_t count = tensor->container == CONTAINER_MAP ? 2 : tensor->dims[0];
    const Tensor **items = ARENA_ARRAY(arena, const Tensor *, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = tensor_copy(arena, tensor_items(tensor)[i]);
    copy->data = items;
    return copy;
}

int64_t tensor_product(const Tensor *tensor, int begin, int end) {
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++)
        product = integer_multiply(product, tensor->dims[axis]);
    return product;
}

int64_t tensor_count(const Tensor *tensor) {
    return tensor_product(tensor, 0, tensor->rank);
}

size_t element_storage(ElementType element, int64_t count) {
    return integer_ceil_divide(integer_multiply(count, element_bits(element)), 8);
}

size_t tensor_size(const Tensor *tensor) {
    return element_storage(tensor->element, tensor_count(tensor));
}

Shape tensor_shape(const Tensor *tensor) {
    return shape_of_sizes(tensor->dims, tensor->rank);
}

void tensor_move(Tensor *target, int64_t to, const Tensor *source, int64_t from, int64_t count) {
    int64_t bits = element_bits(source->element);
    uint8_t *written = target->data;
    const uint8_t *read = source->data;
    if (bits % 8 == 0) {
        if (count > 0)
            memmove(written + to * bits / 8, read + from * bits / 8, count * bits / 8);
        return;
    }
    for (int64_t i = 0; i < count * bits; i++) {
        int64_t in = from * bits + i;
        int64_t out = to * bits + i;
        unsigned bit = read[in / 8] >> in % 8 & 1U;
        written[out / 8] = (written[out / 8] & ~(1U << out % 8)) | bit << out % 8;
    }
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return a == b || !size || !memcmp(a, b, size);
}

bool tensor_is_zero(const Tensor *tensor) {
    const uint8_t *bytes = tensor->data;
    size_t size = tensor_size(tensor);
    return !tensor->missing && (!size || (!bytes[0] && same_bytes(bytes, bytes + 1, size - 1)));
}

bool tensor_equal(const Tensor *a, const Tensor *b) {
    if (a->missing || b->missing)
        return a == b;
    if (a->element != b->element || a->rank != b->rank ||
        !same_bytes(a->dims, b->dims, a->rank * sizeof *a->dims))
        return false;
    if (a->element != ELEMENT_STRING)
        return same_bytes(a->data, b->data, tensor_size(a));
    const Bytes *left = a->data;
    const Bytes *right = b->data;
    for (int64_t i = tensor_count(a) - 1; i >= 0; i--)
        if (left[i].size != right[i].size || !same_bytes(left[i].data, right[i].data, left[i].size))
            return false;
    return true;
}

uint64_t tensor_hash(const Tensor *tensor) {
    uint64_t hash =
        XXH3_64bits_withSeed(tensor->dims, tensor->rank * sizeof *tensor->dims, tensor->element);
    if (tensor->missing)
        return hash ^ (uintptr_t)tensor;
    if (tensor->element != ELEMENT_STRING)
        return XXH3_64bits_withSeed(tensor->data, tensor_size(tensor), hash);
    const Bytes *strings = tensor->data;
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        hash = XXH3_64bits_withSeed(strings[i].data, strings[i].size, hash);
    return hash;
}

bool tensor_has_long_strings(const Tensor *tensor) {
    if (tensor->container != CONTAINER_TENSOR || tensor->element != ELEMENT_STRING || !tensor->data)
        return false;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        if (((const Bytes *)tensor->data)[i].size > MAX_FOLDED_STRING)
            return true;
    return false;
}
