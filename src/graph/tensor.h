/* Concrete values: tensors, and the sequences, maps and empty optionals that hold them. */
#pragma once

#include "base/rope.h"
#include "graph/element.h"
#include "index/shape.h"

/* What a value is. An optional that holds something is, at run time, just that thing. */
typedef enum Container {
    CONTAINER_TENSOR,
    CONTAINER_SEQUENCE, /* `data` is dims[0] pointers to Tensors */
    CONTAINER_MAP,      /* `data` is two pointers to Tensors: the keys and the values */
    CONTAINER_OPTIONAL, /* as a Tensor, an empty optional */
    CONTAINER_UNKNOWN,  /* only as a Type */
} Container;

typedef struct Tensor {
    Container container;
    ElementType element;
    int rank;
    int64_t dims[MAX_RANK];
    /* Row-major and packed as ONNX's raw_data is, at ANY alignment, since weights stay in the
     * mapped file: read numbers through graph/numbers.h. Strings are an array of Bytes. */
    void *data;
    const char *missing; /* if set, why the weights could not be found; `data` is NULL */
    const Maker *maker;  /* if set too, what makes them while they are written */
    const void *origin;  /* what the file said beyond this, private to its format */
} Tensor;

/* A tensor of zeros; `dims` may be NULL at rank 0. */
Tensor *tensor_create(Arena *arena, ElementType element, const int64_t *dims, int rank);

/* The same with its contents not yet set. */
Tensor *tensor_reserve(Arena *arena, ElementType element, const int64_t *dims, int rank);

/* A tensor over data that belongs to someone else. */
Tensor *tensor_wrap(Arena *arena, ElementType element, const int64_t *dims, int rank,
                    const void *data);

/* A sequence of the items, which are shared; `element` matters when there are none. */
Tensor *tensor_sequence(Arena *arena, ElementType element, const Tensor *const *items,
                        int64_t count);

/* A copy that shares nothing with the original. */
Tensor *tensor_copy(Arena *arena, const Tensor *tensor);

/* The items of a sequence or map. */
static inline const Tensor *const *tensor_items(const Tensor *tensor) {
    return tensor->data;
}

/* The product of the sizes in [begin, end), saturating, and of all sizes. */
int64_t tensor_product(const Tensor *tensor, int begin, int end);
int64_t tensor_count(const Tensor *tensor);

/* Of `data`, and of `count` packed elements. */
size_t tensor_size(const Tensor *tensor);
size_t element_storage(ElementType element, int64_t count);

static inline bool tensor_can_be_written(const Tensor *tensor) {
    return !tensor->missing || tensor->maker;
}

static inline RopePiece tensor_piece(const Tensor *tensor) {
    return (RopePiece){{tensor->data, tensor_size(tensor)}, tensor->maker};
}

Shape tensor_shape(const Tensor *tensor);

/* Copies `count` consecutive elements of any one type; strings share their bytes. */
void tensor_move(Tensor *target, int64_t to, const Tensor *source, int64_t from, int64_t count);

/* Whether every bit of a plain tensor is 0, so that -0.0 is not zero. */
bool tensor_is_zero(const Tensor *tensor);

/* Of plain tensors: the same type, shape and bits. Missing weights equal only themselves. */
bool tensor_equal(const Tensor *a, const Tensor *b);
uint64_t tensor_hash(const Tensor *tensor);

/* Makes the strings of a plain tensor copies in `arena`; other element types are left alone. */
void tensor_own_strings(Tensor *tensor, Arena *arena);

/* Past MAX_FOLDED_STRING, so that nothing is computed from it before the model runs. */
bool tensor_has_long_strings(const Tensor *tensor);
