/* While a plan is made, every tensor is a strided view of a buffer. */
#pragma once

#include "graph/graph.h"
#include "kernels/nest.h"

typedef enum BufferKind {
    BUFFER_WORKING,  /* an intermediate result, in the workspace */
    BUFFER_EXTERNAL, /* an input or output, handed to each run */
    BUFFER_CONSTANT,
} BufferKind;

typedef struct Buffer {
    BufferKind kind;
    ElementType element;
    size_t size;
    size_t place;     /* an offset in the workspace, or the number of an external buffer */
    const void *data; /* of a constant, at any alignment */
    bool is_lasting;  /* a constant of the model, and not one made for this plan's shapes */
    int first, last;  /* the steps that touch it */
    /* A buffer that the first step reads at just the positions that it writes in this one. */
    struct Buffer *may_replace;
} Buffer;

/* Offsets and strides count elements. An axis of size 1 has stride 0. A view without a buffer is a
 * layout: an order of the axes in memory. */
typedef struct View {
    Buffer *buffer;
    int64_t offset;
    int rank;
    int64_t dims[MAX_RANK], strides[MAX_RANK];
} View;

/* The dense layout with axis order[0] outermost; row-major if `order` is NULL. */
View layout_ordered(const int64_t *dims, int rank, const int *order);

/* The row-major layout of a value of static type. */
View layout_of(const Value *value);

/* The dense layout of `dims` that follows the order of the axes of `like`, except that the axes
 * with a bit in `inner` come last. */
View layout_like(const View *like, const int64_t *dims, unsigned inner);

/* The layout that convolutions and pools work in: axis 1 innermost. */
View layout_channels_last(const int64_t *dims, int rank);

int64_t view_count(const View *view);
bool view_equal(const View *a, const View *b);
bool view_has_layout(const View *view, const View *layout);

/* The axis with a stride of 1, or -1. */
int view_contiguous_axis(const View *view);

/* Broadcasts as NumPy does. */
View view_broadcast(const View *view, const int64_t *dims, int rank);

View view_swap_axes(const View *view, int first, int second);

/* Adds an axis of size 1, and keeps only one position of an axis. */
View view_insert_axis(const View *view, int axis);
View view_select(const View *view, int axis, int64_t position);

/* A view [channels] or [batch, channels] with the axes of size 1 that align it with an image. */
View view_per_channel(View view, int image_rank);

/* The view with one position along each axis that it is broadcast along. */
View view_distinct(const View *view);

/* The strides with which `view` follows a dense `layout` of the same shape that is cut into rows of
 * `columns`; false if it has none. */
bool view_as_matrix(const View *view, const View *layout, int64_t columns, Matrix *strides);

/* The simplified loops over the first `rank` axes of views of one shape. */
Nest views_nest(const View *views, int count, int rank, Arena *arena);

/* Elements narrower than a byte have no strides, so they only ever lie row-major. */
static inline bool element_is_movable(ElementType element) {
    return element_bits(element) % 8 == 0;
}
