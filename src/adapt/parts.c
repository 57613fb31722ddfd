/* Spelling a node as several smaller ones of the same operator. */
#include "adapt/lower.h"

#include "adapt/weights.h"
#include "base/integer.h"
#include "ops/arithmetic_parts.h"
#include "ops/window.h"

/* Beyond this a node is refused, and not turned into a graph that no one could use. */
enum { MAX_PARTS = 4096 };

/* Part `part` of `count` equal ones along an axis of constant size. */
static Value *build_part(Builder *builder, Value *value, int axis, int64_t part, int64_t count) {
    int64_t length = value ? value->type.shape.dims[axis].constant / count : 0;
    return value && count > 1
               ? build_slice(builder, value, axis, part * length, (part + 1) * length)
               : value;
}

/* Whether the backend takes the node that makes a first part. */
static bool is_taken(const Backend *backend, const Builder *builder, const Value *result) {
    return !builder->error->failed && backend_support(backend, result->producer, NULL);
}

static bool split_groups(const Backend *backend, Builder *builder, const Node *node,
                         Value **outputs) {
    int64_t groups = node_int(node, "group");
    Value *x = node_input(node, 0);
    if (groups < 2 || groups > MAX_PARTS || !dim_is_constant(x->type.shape.dims[1]) ||
        !shape_is_constant(node_input_shape(node, 1)) ||
        (node_input(node, 2) && !shape_is_constant(node_input_shape(node, 2))))
        return false;
    Value **parts = ARENA_ARRAY(builder_arena(builder), Value *, groups);
    for (int64_t group = 0; group < groups; group++) {
        Value *inputs[3] = {build_part(builder, x, 1, group, groups)};
        for (int i = 1; i < node->input_count; i++) {
            inputs[i] = build_part(builder, node_input(node, i), 0, group, groups);
            if (node_tensor(node, i))
                inputs[i] = build_computed(builder, inputs[i]);
        }
        parts[group] = build_like(builder, node, (Values){inputs, COUNT_OF(inputs)},
                                  ATTRIBUTES(attribute_int("group", 1)))[0];
        if (!group && !is_taken(backend, builder, parts[0]))
            return false;
    }
    outputs[0] = build_concat(builder, (Values){parts, (int)groups}, 1);
    return true;
}

/* The matrix that an operand has at a position of the result's batch axes. */
static Value *build_matrix(Builder *builder, Value *operand, const Shape *result,
                           int64_t position) {
    const Shape *shape = &operand->type.shape;
    int64_t own = 0;
    int64_t count = 1;
    for (int back = 3; back <= shape->rank; back++) {
        int64_t size = result->dims[result->rank - back].constant;
        own += position % size % shape->dims[shape->rank - back].constant * count;
        count *= shape->dims[shape->rank - back].constant;
        position /= size;
    }
    Shape stacked = {3,
                     {dim_of(count), shape->dims[shape->rank - 2], shape->dims[shape->rank - 1]}};
    Shape matrix = {2, {stacked.dims[1], stacked.dims[2]}};
    if (count > 1)
        operand = build_part(builder, build_shaped(builder, operand, &stacked, (Values){0}), 0, own,
                             count);
    return build_shaped(builder, operand, &matrix, (Values){0});
}

int64_t product_batch_count(const Node *node) {
    if (!node_is(node, "MatMul") || !node_inputs_are_ranked(node) ||
        value_rank(node_input(node, 0)) < 2 || value_rank(node_input(node, 1)) < 3)
        return 0;
    Dim count = dim_of(1);
    for (int i = 0; i < 2; i++)
        count = dim_multiply(count, shape_product(node_input_shape(node, i), 0,
                                                  value_rank(node_input(node, i)) - 2));
    if (!dim_is_constant(count) || dim_is(count, 0))
        return 0;
    const Shape *result = &node->outputs[0]->type.shape;
    int64_t batches = shape_product(result, 0, result->rank - 2).constant;
    return batches <= MAX_PARTS ? batches : 0;
}

static bool split_batches(const Backend *backend, Builder *builder, const Node *node,
                          Value **outputs) {
    const Shape *result = &node->outputs[0]->type.shape;
    int64_t count = product_batch_count(node);
    Value **parts = ARENA_ARRAY(builder_arena(builder), Value *, count);
    for (int64_t i = 0; i < count; i++) {
        Value *left = build_matrix(builder, node_input(node, 0), result, i);
        Value *right = build_matrix(builder, node_input(node, 1), result, i);
        parts[i] = build(builder, "MatMul", VALUES(left, right));
        if (!i && !is_taken(backend, builder, parts[0]))
            return false;
    }
    if (count)
        outputs[0] = build_shaped(builder, build_concat(builder, (Values){parts, (int)count}, 0),
                                  result, node_inputs(node, builder_arena(builder)));
    return count;
}

bool lower_parts(const Backend *backend, Builder *builder, const Node *node, Value **outputs) {
    if (!node_inputs_are_ranked(node))
        return false;
    if (node_is(node, "Conv") || node_is(node, "ConvTranspose"))
        return split_groups(backend, builder, node, outputs);
    return node_is(node, "MatMul") && split_batches(backend, builder, node, outputs);
}

bool node_has_negative_pads(const Node *node) {
    const Attribute *pads = node_is(node, "Conv") || node_is(node, "ConvTranspose")
                                ? node_attribute(node, "pads")
                                : NULL;
    for (int i = 0; pads && i < pads->count; i++)
        if (pads->integers[i] < 0)
            return true;
    return false;
}

/* They cut a Conv's input, and add zeros to a ConvTranspose's result before its bias. */
bool lower_negative_pads(Builder *builder, const Node *node, Value **outputs) {
    Window window;
    if (!node_has_negative_pads(node) || !node_window(node, &window))
        return false;
    bool is_forward = node_is(node, "Conv");
    bool are_used =
        node_string_is(node, "auto_pad", "NOTSET") && !node_attribute(node, "output_shape");
    int rank = window.rank + 2;
    int64_t kept[2 * MAX_RANK];
    int64_t amounts[2 * MAX_RANK] = {0};
    for (int i = 0; i < 2 * window.rank; i++) {
        int64_t pad = are_used ? window_entry(node, "pads", i, 0) : 0;
        kept[i] = integer_max(pad, 0);
        amounts[i + (i < window.rank ? 2 : 4)] = is_forward ? pad - kept[i] : kept[i] - pad;
    }
    Attributes changed = ATTRIBUTES(attribute_ints("pads", kept, 2 * window.rank));
    Value *pads = build_integers(builder, amounts, 2 * rank);
    Value *x = node_input(node, 0);
    Value *bias = node_input(node, 2);
    if (is_forward) {
        x = build(builder, "Pad", VALUES(x, pads));
        outputs[0] = build_like(builder, node, VALUES(x, node_input(node, 1), bias), changed)[0];
        return true;
    }
    Value *y = build_like(builder, node, VALUES(x, node_input(node, 1)), changed)[0];
    outputs[0] = build_sum_if_given(builder, build(builder, "Pad", VALUES(y, pads)),
                                    bias ? build_per_channel(builder, bias, rank) : NULL);
    return true;
}
