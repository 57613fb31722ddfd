#include "ops/moving_parts.h"

Value *build_gather(Builder *builder, Value *value, Value *indices, int axis) {
    return build_with(builder, "Gather", VALUES(value, indices),
                      ATTRIBUTES(attribute_int("axis", axis)));
}

Value *build_counting(Builder *builder, Value *limit) {
    limit = build_squeeze(builder, limit, value_rank(limit));
    return build(builder, "Range",
                 VALUES(build_integer(builder, 0), limit, build_integer(builder, 1)));
}

Value *build_along(Builder *builder, Value *vector, int axis, int rank) {
    return build_unsqueeze(builder, vector, axes_between(0, rank) & ~(1U << axis));
}

Value *build_places(Builder *builder, Value *value, int axis) {
    return build_along(builder, build_positions(builder, value, axis), axis, value_rank(value));
}

Value *build_squeeze(Builder *builder, Value *value, unsigned mask) {
    return mask ? build(builder, "Squeeze", VALUES(value, build_axes(builder, mask))) : value;
}

Value *build_flat(Builder *builder, Value *value) {
    return build_reshape(builder, value, VALUES(build_vector_of(builder, -1)));
}

Value *build_strided(Builder *builder, Value *value, int axis, int64_t begin, int64_t end,
                     int64_t step) {
    return build(builder, "Slice",
                 VALUES(value, build_vector_of(builder, begin), build_vector_of(builder, end),
                        build_vector_of(builder, axis), build_vector_of(builder, step)));
}

Value *build_flipped(Builder *builder, Value *value, int axis) {
    return build_strided(builder, value, axis, -1, INT64_MIN, -1);
}

Value *build_pad_axis(Builder *builder, Value *value, int axis, int64_t before, int64_t after,
                      Value *fill) {
    if (!before && !after)
        return value;
    int64_t amounts[2 * MAX_RANK] = {0};
    amounts[axis] = before;
    amounts[axis + value_rank(value)] = after;
    return build(builder, "Pad",
                 VALUES(value, build_integers(builder, amounts, 2 * value_rank(value)), fill));
}

Value *build_moved(Builder *builder, Value *value, int from, int to) {
    int64_t permutation[MAX_RANK];
    for (int axis = 0, next = 0; axis < value_rank(value); axis++) {
        next += next == from;
        permutation[axis] = axis == to ? from : next++;
    }
    return build_transpose(builder, value, permutation, value_rank(value));
}

Value *build_pivot_row(Builder *builder, Value **matrices, int64_t step, Value **stays) {
    Value *a = *matrices;
    int rows = value_rank(a) - 2;
    Value *column = build_slice(builder, build_slice(builder, a, rows + 1, step, step + 1), rows,
                                step, INT64_MAX);
    Value *best = build_with(builder, "ArgMax", VALUES(build(builder, "Abs", VALUES(column))),
                             ATTRIBUTES(attribute_int("axis", rows)));
    Value *places = build_unsqueeze(builder, build_positions(builder, a, rows), 1U << 1);
    Value *is_best =
        build_formula(builder, "x == y - z", best, places, build_integer(builder, step));
    if (stays)
        *stays = build_slice(builder, is_best, rows, step, step + 1);
    *matrices =
        build(builder, "Where", VALUES(is_best, build_slice(builder, a, rows, step, step + 1), a));
    return build_reduce(builder, "ReduceSum",
                        build_formula(builder, "select(y, x, 0)", a, is_best, NULL), 1U << rows,
                        true);
}
