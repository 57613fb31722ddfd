#include "ops/attention_parts.h"
#include "ops/arithmetic_parts.h"

#include <inttypes.h>
#include <math.h>

static Value *swap_heads_and_sequence(Builder *builder, Value *value) {
    return build_transpose(builder, value, INTEGERS(0, 2, 1, 3));
}

Value *build_split_into(Builder *builder, Value *value, Value *count) {
    Value *size = build(builder, "Div", VALUES(build_sizes(builder, value, 2, 3), count));
    return swap_heads_and_sequence(
        builder,
        build_reshape(builder, value, VALUES(build_sizes(builder, value, 0, 2), count, size)));
}

Value *build_split_heads(Builder *builder, Value *value, int64_t heads) {
    if (!build_check_rank(builder, value, 3, 4, "a query, key or value"))
        return builder_fail(builder, "there are no heads");
    if (value_rank(value) == 4)
        return value;
    Dim hidden = value->type.shape.dims[2];
    if (heads < 1 || dim_lowest(dim_modulo(hidden, dim_of(heads))) > 0)
        return builder_fail(builder, "a size of %s does not split into %" PRId64 " heads",
                            dim_text(hidden, builder_arena(builder)), heads);
    return build_split_into(builder, value, build_vector_of(builder, heads));
}

Value *build_merge_heads(Builder *builder, Value *value) {
    value = swap_heads_and_sequence(builder, value);
    return build_reshape(
        builder, value,
        VALUES(build_sizes(builder, value, 0, 2), build_size_product(builder, value, 2, 4)));
}

Value *build_after_past(Builder *builder, Value *past, Value *value) {
    return past ? build_concat(builder, VALUES(past, value), 2) : value;
}

/* Repeats each head of `value` until it has as many as `pattern`. */
static Value *repeat_heads(Builder *builder, Value *value, Value *pattern) {
    if (builder->error->failed || dim_equal(value->type.shape.dims[1], pattern->type.shape.dims[1]))
        return value;
    Value *heads = build_sizes(builder, pattern, 1, 2), *one = build_vector_of(builder, 1);
    Value *copies = build(builder, "Div", VALUES(heads, build_sizes(builder, value, 1, 2)));
    Value *repeated = build(builder, "Expand",
                            VALUES(build_unsqueeze(builder, value, 1U << 2),
                                   build_concat(builder, VALUES(copies, one, one), 0)));
    return build_reshape(
        builder, repeated,
        VALUES(build_sizes(builder, value, 0, 1), heads, build_sizes(builder, value, 2, 4)));
}

Value *build_scores(Builder *builder, const Node *node, Value *query, Value *key) {
    query = build_widened(builder, query);
    key = repeat_heads(builder, build_cast(builder, key, query->type.element), query);
    Value *scores = build(builder, "MatMul", VALUES(query, build_matrix_transpose(builder, key)));
    Value *scale = NULL;
    if (node_real(node, "scale") != 0) {
        scale = build_number_like(builder, query, node_real(node, "scale"));
    } else {
        Value *size =
            build_cast(builder, build_size_scalar(builder, query, 3), query->type.element);
        scale = build_formula(builder, "1 / sqrt(x)", size, NULL, NULL);
    }
    return build(builder, "Mul", VALUES(scores, scale));
}

Value *build_weighted_values(Builder *builder, Value *weights, Value *value) {
    value = build_widened(builder, value);
    return build(builder, "MatMul",
                 VALUES(build_cast(builder, weights, value->type.element),
                        repeat_heads(builder, value, weights)));
}

Value *build_soft_cap(Builder *builder, const Node *node, Value *scores) {
    double cap = node_real(node, "softcap");
    return cap > 0 ? build_formula(builder, "y * tanh(x / y)", scores,
                                   build_number_like(builder, scores, cap), NULL)
                   : scores;
}

Value *build_masked(Builder *builder, Value *scores, Value *mask) {
    if (!mask)
        return scores;
    Value *bias = mask->type.element == ELEMENT_BOOL
                      ? build(builder, "Where",
                              VALUES(mask, build_number_like(builder, scores, 0),
                                     build_number_like(builder, scores, -INFINITY)))
                      : build_cast(builder, mask, scores->type.element);
    return build(builder, "Add", VALUES(scores, bias));
}

static Value *per_batch(Builder *builder, Value *vector) {
    return build_unsqueeze(builder, build_cast(builder, vector, ELEMENT_INT64), axes_between(1, 4));
}

Value *build_windowed(Builder *builder, Value *scores, Value *offset, int64_t left, int64_t right) {
    if (left < 0 && right < 0)
        return scores;
    Value *queries = build_unsqueeze(builder, build_positions(builder, scores, 2), 1U << 1);
    Value *keys = build_positions(builder, scores, 3);
    Value *ahead = build_formula(builder, "x - (y + z)", keys, queries, per_batch(builder, offset));
    const char *test = left < 0 ? "!(x > z)" : (right < 0 ? "!(x < y)" : "!(x < y || x > z)");
    Value *lowest = build_integer(builder, left < 0 ? 0 : -left);
    return build_masked(builder, scores,
                        build_formula(builder, test, ahead, lowest, build_integer(builder, right)));
}

Value *build_keys_before(Builder *builder, Value *scores, Value *lengths) {
    return build(builder, "Less",
                 VALUES(build_positions(builder, scores, 3), per_batch(builder, lengths)));
}

static Value *slice_vectors(Builder *builder, Value *value, Value *begin, Value *end,
                            int64_t step) {
    return build(builder, "Slice",
                 VALUES(value, begin, end, build_vector_of(builder, 3),
                        step == 1 ? NULL : build_vector_of(builder, step)));
}

Value *build_rotation(Builder *builder, Value *value, Value *cosines, Value *sines,
                      bool interleaved) {
    if (!build_check_rank(builder, cosines, 3, 3, "the cosines") ||
        !build_check_rank(builder, sines, 3, 3, "the sines"))
        return value;
    Value *x = build_widened(builder, value), *zero = build_vector_of(builder, 0);
    Value *pairs = build_sizes(builder, cosines, 2, 3);
    Value *turned = build(builder, "Add", VALUES(pairs, pairs));
    cosines = build_unsqueeze(builder, build_cast(builder, cosines, x->type.element), 1U << 1);
    sines = build_unsqueeze(builder, build_cast(builder, sines, x->type.element), 1U << 1);

    int64_t step = interleaved ? 2 : 1;
    Value *first = slice_vectors(builder, x, zero, interleaved ? turned : pairs, step);
    Value *second =
        slice_vectors(builder, x, interleaved ? build_vector_of(builder, 1) : pairs, turned, step);
    Value *halves[] = {
        build_formula(builder, "x - y * z", build(builder, "Mul", VALUES(first, cosines)), second,
                      sines),
        build_formula(builder, "x + y * z", build(builder, "Mul", VALUES(first, sines)), second,
                      cosines),
    };
    for (int i = 0; i < 2 && interleaved; i++)
        halves[i] = build_unsqueeze(builder, halves[i], 1U << 4);
    Value *y = build_concat(builder, (Values){halves, 2}, interleaved ? 4 : 3);
    if (interleaved)
        y = build_reshape(builder, y, VALUES(build_sizes(builder, x, 0, 3), turned));
    if (!builder->error->failed && !dim_equal(y->type.shape.dims[3], x->type.shape.dims[3])) {
        Value *rest = slice_vectors(builder, x, turned, build_vector_of(builder, INT64_MAX), 1);
        y = build_concat(builder, VALUES(y, rest), 3);
    }
    return build_cast(builder, y, value->type.element);
}
