#include "index/shape.h"

#include "base/text.h"

Shape shape_of_sizes(const int64_t *sizes, int rank) {
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++)
        shape_append(&shape, dim_of(sizes[axis]));
    return shape;
}

Shape shape_fresh(Symbols *symbols, int rank) {
    Shape shape = {.rank = rank < 0 ? RANK_UNKNOWN : 0};
    for (int axis = 0; axis < rank && axis <= MAX_RANK; axis++)
        shape_append(&shape, dim_fresh_size(symbols));
    return shape;
}

void shape_append(Shape *shape, Dim dim) {
    if (shape->rank >= MAX_RANK)
        shape->rank = MAX_RANK + 1;
    else if (shape->rank != RANK_UNKNOWN)
        shape->dims[shape->rank++] = dim;
}

Shape shape_reduce(const Shape *shape, unsigned mask, bool keep) {
    Shape reduced = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(mask >> axis & 1))
            shape_append(&reduced, shape->dims[axis]);
        else if (keep)
            shape_append(&reduced, dim_of(1));
    }
    return reduced;
}

Shape shape_insert(const Shape *shape, int axis, Dim dim) {
    Shape result = {0};
    for (int i = 0; i <= shape->rank; i++)
        shape_append(&result, i == axis ? dim : shape->dims[i - (i > axis)]);
    return result;
}

Dim shape_product(const Shape *shape, int begin, int end) {
    Dim product = dim_of(1);
    for (int axis = begin; axis < end && axis < MAX_RANK; axis++)
        product = dim_multiply(product, shape->dims[axis]);
    return product;
}

Dim shape_count(const Shape *shape) {
    return shape_product(shape, 0, shape->rank);
}

static bool has_dims(const Shape *shape) {
    return shape->rank >= 0 && shape->rank <= MAX_RANK;
}

bool shape_is_constant(const Shape *shape) {
    bool is_constant = has_dims(shape);
    for (int axis = 0; is_constant && axis < shape->rank; axis++)
        is_constant = dim_is_constant(shape->dims[axis]);
    return is_constant;
}

bool shape_equal(const Shape *a, const Shape *b) {
    bool equal = has_dims(a) && a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = dim_equal(a->dims[axis], b->dims[axis]);
    return equal;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    Shape shape = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int back = 1; back <= shape.rank; back++) {
        Dim first = back <= a->rank ? a->dims[a->rank - back] : dim_of(1);
        Dim second = back <= b->rank ? b->dims[b->rank - back] : dim_of(1);
        if (dim_compare_equal(first, second) == TRUTH_NO &&
            dim_compare_equal(first, dim_of(1)) == TRUTH_NO &&
            dim_compare_equal(second, dim_of(1)) == TRUTH_NO)
            return false;
        shape.dims[shape.rank - back] = dim_broadcast(first, second);
    }
    *result = shape;
    return true;
}

const char *shape_text(const Shape *shape, Arena *arena) {
    if (!has_dims(shape))
        return "[...]";
    Text text = {.arena = arena};
    text_append(&text, "[");
    for (int axis = 0; axis < shape->rank; axis++)
        text_format(&text, "%s%s", axis ? "," : "", dim_text(shape->dims[axis], arena));
    text_append(&text, "]");
    return text_string(&text);
}
