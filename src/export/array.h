/* The tensors that an exported program holds in memory. */
#pragma once

#include "graph/tensor.h"
#include "index/order.h"

typedef enum ArrayRole {
    ARRAY_WORKING,
    ARRAY_INPUT,
    ARRAY_OUTPUT,
    ARRAY_STATE, /* kept from one run to the next, in the caller's struct */
    ARRAY_CONSTANT,
    ARRAY_PATCH, /* on the stack of one step */
} ArrayRole;

typedef struct Array {
    const char *name; /* the model's, not yet harmless; or NULL */
    ArrayRole role;
    ElementType element;
    Shape shape;
    Order order;            /* of its axes in memory, the outermost first */
    const Tensor *contents; /* of a constant */
    double low, high;       /* that no element passes */

    int64_t lines; /* if not 0, it holds only this many positions of its line axis, in a ring */
    struct Array *shares; /* the array that it overwrites in place, or NULL */
    int first, last;      /* the stages between which it is alive */
    int64_t place;        /* in the arena, in bytes */
} Array;

typedef LIST(Array *) Arrays;

/* Its axes are in their own order. */
Array *array_create(const char *name, ArrayRole role, ElementType element, const Shape *shape,
                    Arena *arena);

/* Elements that C lacks, such as int4, are widened. */
Array *array_of_constant(const char *name, const Tensor *tensor, Arena *arena);

/* The outermost axis in memory whose size is not 1; -1 if it has none, or only one axis. */
int array_line_axis(const Array *array);

/* Of the elements that it holds at once. */
int64_t array_count(const Array *array);
int64_t array_bytes(const Array *array);

/* Where the element with this index lies, counted in elements. */
Dim array_position(const Array *array, const Dim *index);

/* The array whose memory it uses. */
static inline Array *array_owner(Array *array) {
    return array->shares ? array->shares : array;
}

bool arrays_hold(const Arrays *arrays, const Array *array);

/* The name of the C type, or NULL if there is none. */
const char *element_c_type(ElementType element);

/* What a constant of this type is stored as. */
ElementType element_widened(ElementType element);

/* The range of the type; infinite for a real. */
void element_range(ElementType element, double *low, double *high);
