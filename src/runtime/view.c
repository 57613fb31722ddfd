#include "runtime/view.h"

#include <stdlib.h>
#include <string.h>

View layout_ordered(const int64_t *dims, int rank, const int *order) {
    View layout = {.rank = rank};
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        int axis = order ? order[i] : i;
        layout.dims[axis] = dims[axis];
        layout.strides[axis] = dims[axis] == 1 ? 0 : stride;
        stride *= dims[axis];
    }
    return layout;
}

View layout_of(const Value *value) {
    const Shape *shape = &value->type.shape;
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->dims[axis].constant;
    return layout_ordered(dims, shape->rank, NULL);
}

/* An axis along which nothing moves lies outside all others. */
static bool lies_outside(const View *view, unsigned inner, int axis, int other) {
    if ((inner >> axis & 1) != (inner >> other & 1))
        return inner >> other & 1;
    int64_t stride = llabs(view->strides[axis]), other_stride = llabs(view->strides[other]);
    return other_stride != 0 && (stride == 0 || stride > other_stride);
}

View layout_like(const View *like, const int64_t *dims, unsigned inner) {
    int order[MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++) {
        int place = axis;
        for (; place > 0 && lies_outside(like, inner, axis, order[place - 1]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    return layout_ordered(dims, like->rank, order);
}

View layout_channels_last(const int64_t *dims, int rank) {
    return layout_like(&(View){.rank = rank}, dims, 1U << 1);
}

int64_t view_count(const View *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->dims[axis];
    return count;
}

bool view_has_layout(const View *view, const View *layout) {
    size_t size = (size_t)view->rank * sizeof(int64_t);
    return view->rank == layout->rank && !memcmp(view->dims, layout->dims, size) &&
           !memcmp(view->strides, layout->strides, size);
}

bool view_equal(const View *a, const View *b) {
    return a->buffer == b->buffer && a->offset == b->offset && view_has_layout(a, b);
}

int view_contiguous_axis(const View *view) {
    int axis = view->rank - 1;
    while (axis >= 0 && view->strides[axis] != 1)
        axis--;
    return axis;
}

View view_broadcast(const View *view, const int64_t *dims, int rank) {
    View wide = {.buffer = view->buffer, .offset = view->offset, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int own = axis - (rank - view->rank);
        wide.dims[axis] = dims[axis];
        wide.strides[axis] = own < 0 ? 0 : view->strides[own];
    }
    return wide;
}

View view_swap_axes(const View *view, int first, int second) {
    View swapped = *view;
    swapped.dims[first] = view->dims[second];
    swapped.dims[second] = view->dims[first];
    swapped.strides[first] = view->strides[second];
    swapped.strides[second] = view->strides[first];
    return swapped;
}

View view_insert_axis(const View *view, int axis) {
    View result = *view;
    for (int i = result.rank++; i > axis; i--) {
        result.dims[i] = view->dims[i - 1];
        result.strides[i] = view->strides[i - 1];
    }
    result.dims[axis] = 1;
    result.strides[axis] = 0;
    return result;
}

View view_select(const View *view, int axis, int64_t position) {
    View result = *view;
    result.offset += position * view->strides[axis];
    result.rank--;
    for (int i = axis; i < result.rank; i++) {
        result.dims[i] = view->dims[i + 1];
        result.strides[i] = view->strides[i + 1];
    }
    return result;
}

View view_per_channel(View view, int image_rank) {
    for (int axis = 2; axis < image_rank; axis++)
        view = view_insert_axis(&view, view.rank);
    return view;
}

View view_distinct(const View *view) {
    View distinct = *view;
    for (int axis = 0; axis < view->rank; axis++)
        distinct.dims[axis] = view->strides[axis] || !view->dims[axis] ? view->dims[axis] : 1;
    return distinct;
}

/* A stride that the axes of a view must agree on. */
typedef struct Agreement {
    int64_t stride;
    bool is_set, failed;
} Agreement;

static void propose(Agreement *agreement, int64_t distance, int64_t steps) {
    agreement->failed |=
        distance % steps != 0 || (agreement->is_set && agreement->stride != distance / steps);
    agreement->stride = distance / steps;
    agreement->is_set = true;
}

bool view_as_matrix(const View *view, const View *layout, int64_t columns, Matrix *strides) {
    Agreement row = {0}, column = {.stride = 1};
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t step = layout->strides[axis], stride = view->strides[axis];
        if (view->dims[axis] == 1)
            continue;
        if (step % columns == 0) {
            propose(&row, stride, step / columns);
            continue;
        }
        propose(&column, stride, step);
        /* An axis that runs on from one row into the next needs them to lie end to end. */
        if (columns % (step * view->dims[axis]) != 0)
            propose(&row, column.stride * columns, 1);
    }
    *strides = (Matrix){NULL, row.stride, column.stride};
    return !row.failed && !column.failed;
}

Nest views_nest(const View *views, int count, int rank, Arena *arena) {
    NestLoop loops[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        loops[axis] = (NestLoop){.size = views[0].dims[axis]};
        for (int operand = 0; operand < count; operand++)
            loops[axis].strides[operand] = views[operand].strides[axis];
    }
    Nest nest = {rank, count, loops};
    nest_simplify(&nest);
    nest.loops = ARENA_COPY(arena, NestLoop, loops, nest.count);
    return nest;
}
