#include "ops/arithmetic_parts.h"

bool build_check_rank(Builder *builder, const Value *value, int lowest, int highest,
                      const char *what) {
    if (!value)
        builder_fail(builder, "%s is missing", what);
    else if (value_rank(value) < lowest || value_rank(value) > highest)
        builder_fail(builder, "%s cannot have the shape %s", what,
                     shape_text(&value->type.shape, builder_arena(builder)));
    return !builder->error->failed;
}

Value *build_widened(Builder *builder, Value *value) {
    ElementType element = value->type.element;
    bool is_narrow = element_is(element, CLASS_REAL) && element_bits(element) < 32;
    return is_narrow ? build_cast(builder, value, ELEMENT_FLOAT) : value;
}

Value *build_number_like(Builder *builder, const Value *pattern, double number) {
    return build_scalar(builder, pattern->type.element, number);
}

Value *build_axes(Builder *builder, unsigned mask) {
    int64_t axes[32];
    int count = 0;
    for (int axis = 0; axis < COUNT_OF(axes); axis++)
        if (mask >> axis & 1)
            axes[count++] = axis;
    return build_integers(builder, axes, count);
}

Value *build_reduce(Builder *builder, const char *name, Value *value, unsigned mask, bool keep) {
    return mask ? build_with(builder, name, VALUES(value, build_axes(builder, mask)),
                             ATTRIBUTES(attribute_int("keepdims", keep)))
                : value;
}

Value *build_unsqueeze(Builder *builder, Value *value, unsigned mask) {
    return mask ? build(builder, "Unsqueeze", VALUES(value, build_axes(builder, mask))) : value;
}

Value *build_per_channel(Builder *builder, Value *value, int rank) {
    if (value_rank(value) == RANK_UNKNOWN)
        return builder_fail(builder, "the rank of a value for each channel is not known");
    return build_unsqueeze(builder, value, axes_between(value_rank(value), rank - 1));
}

Value *build_vector_of(Builder *builder, int64_t number) {
    return build_integers(builder, &number, 1);
}

Value *build_size_product(Builder *builder, Value *value, int begin, int end) {
    if (builder->error->failed)
        return value;
    Dim product = shape_product(&value->type.shape, begin, end);
    if (dim_is_constant(product))
        return build_vector_of(builder, product.constant);
    return build_reduce(builder, "ReduceProd", build_sizes(builder, value, begin, end),
                        end - begin > 1, true);
}

Value *build_size_scalar(Builder *builder, Value *value, int axis) {
    return build(builder, "Squeeze",
                 VALUES(build_sizes(builder, value, axis, axis + 1), build_vector_of(builder, 0)));
}

Value *build_positions(Builder *builder, Value *value, int axis) {
    return build(builder, "Range",
                 VALUES(build_integer(builder, 0), build_size_scalar(builder, value, axis),
                        build_integer(builder, 1)));
}

Value *build_reshape_like(Builder *builder, Value *value, Value *pattern) {
    return build_reshape(builder, value,
                         VALUES(build_sizes(builder, pattern, 0, value_rank(pattern))));
}

Value *build_zeros(Builder *builder, ElementType element, Values sizes) {
    return build(builder, "Expand",
                 VALUES(build_scalar(builder, element, 0), build_concat(builder, sizes, 0)));
}

Value *build_sum_if_given(Builder *builder, Value *value, Value *addend) {
    return addend ? build(builder, "Add", VALUES(value, addend)) : value;
}

Value *build_matrix_transpose(Builder *builder, Value *value) {
    int64_t order[MAX_RANK];
    int rank = value_rank(value);
    if (rank < 2)
        return value;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return build_transpose(builder, value, order, rank);
}

void expand_as_standard(Builder *builder, const Node *node, Value **outputs) {
    Value **results = build_outputs(builder, node->op->data ? node->op->data : node->op->name,
                                    node_inputs(node, builder_arena(builder)),
                                    node_attributes(node), node->output_count);
    for (int output = 0; output < node->output_count; output++)
        outputs[output] = results[output];
}
