/* Fitting a node to the ranks at which a backend has its operator. */
#include "adapt/lower.h"

#include "base/integer.h"
#include "ops/arithmetic_parts.h"
#include "ops/moving_parts.h"
#include "ops/window.h"
#include "optimize/relayout.h"

#include <string.h>

static int highest_rank(const Node *node) {
    int64_t rank = 0;
    for (int i = 0; i < node->input_count; i++)
        rank = node_input(node, i) ? integer_max(rank, node_input_shape(node, i)->rank) : rank;
    for (int i = 0; i < node->output_count; i++)
        rank = integer_max(rank, value_rank(node->outputs[i]));
    return (int)rank;
}

/* Each axis in `joined` is merged into the one before it. A shape of lower rank is aligned at the
 * end, as broadcasting has it. */
static Shape merged_shape(const Shape *shape, int rank, unsigned joined) {
    Shape merged = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (merged.rank && joined >> (axis + rank - shape->rank) & 1)
            merged.dims[merged.rank - 1] =
                dim_multiply(merged.dims[merged.rank - 1], shape->dims[axis]);
        else
            shape_append(&merged, shape->dims[axis]);
    }
    return merged;
}

/* Whether an operand has all of the axes in [begin, end) of `whole`, or is broadcast along all. */
static bool is_uniform(const Shape *shape, const Shape *whole, int begin, int end) {
    bool has_all = true;
    bool has_none = true;
    for (int axis = begin; axis < end; axis++) {
        int own = axis + shape->rank - whole->rank;
        Dim size = own < 0 ? dim_of(1) : shape->dims[own];
        has_all &= dim_equal(size, whole->dims[axis]);
        has_none &= dim_is(size, 1);
    }
    return has_all || has_none;
}

/* The operands of a node that lie along the axes of `whole`, and the axes that must stay apart. */
typedef struct Merger {
    const Node *node;
    Shape whole;
    unsigned apart;
    Value **inputs; /* NULL for the others */
} Merger;

static unsigned find_joined(const Merger *merger, int limit) {
    unsigned joined = 0;
    int rank = merger->whole.rank;
    for (int axis = 1, begin = 0; axis < merger->whole.rank && rank > limit; axis++) {
        bool joins = !(merger->apart & axes_between(axis - 1, axis + 1));
        for (int i = 0; i < merger->node->input_count && joins; i++)
            joins = !merger->inputs[i] ||
                    is_uniform(&merger->inputs[i]->type.shape, &merger->whole, begin, axis + 1);
        joined |= (unsigned)joins << axis;
        rank -= joins;
        begin = joins ? begin : axis;
    }
    return joined;
}

/* The value repeated along one of its axes of size 1, through an Expand of rank 3. */
static Value *build_repeated(Builder *builder, Value *value, int axis, Dim size, Values sources) {
    Shape shape = value->type.shape;
    Shape flat = {
        3, {shape_product(&shape, 0, axis), dim_of(1), shape_product(&shape, axis, shape.rank)}};
    Value *one = build_vector_of(builder, 1);
    Value *sizes =
        build_concat(builder, VALUES(one, build_size(builder, value, size, sources), one), 0);
    Value *repeated =
        build(builder, "Expand", VALUES(build_shaped(builder, value, &flat, sources), sizes));
    Value **all = ARENA_ARRAY(builder_arena(builder), Value *, sources.count + 1);
    memcpy((void *)all, (const void *)sources.items, (size_t)sources.count * sizeof *all);
    all[sources.count] = value;
    shape.dims[axis] = size;
    return build_shaped(builder, repeated, &shape, (Values){all, sources.count + 1});
}

/* The value broadcast along the axes of `whole` in `axes`. */
static Value *build_broadcast(Builder *builder, Value *value, const Shape *whole, unsigned axes,
                              Values sources) {
    value = build_unsqueeze(builder, value, axes_between(0, whole->rank - value_rank(value)));
    for (int axis = 0; axis < whole->rank && !builder->error->failed; axis++)
        if (axes >> axis & 1 && dim_is(value->type.shape.dims[axis], 1) &&
            !dim_is(whole->dims[axis], 1))
            value = build_repeated(builder, value, axis, whole->dims[axis], sources);
    return value;
}

/* Where broadcasting keeps too many axes apart, the first ones are broadcast beforehand. */
static unsigned join_axes(Builder *builder, Merger *merger, int limit, bool broadcasts) {
    int excess = merger->whole.rank - limit;
    unsigned joined = find_joined(merger, limit);
    if (__builtin_popcount(joined) == excess || !broadcasts)
        return joined;
    Values sources = node_inputs(merger->node, builder_arena(builder));
    for (int i = 0; i < merger->node->input_count; i++) {
        Value *input = merger->inputs[i];
        if (input && !is_uniform(&input->type.shape, &merger->whole, 0, excess + 1))
            merger->inputs[i] = build_broadcast(builder, input, &merger->whole,
                                                axes_between(0, excess + 1), sources);
    }
    return builder->error->failed ? 0 : find_joined(merger, limit);
}

/* Names a node's result in another shape, as it outlasts the view that gives it its own again. */
static Value *standing_for(const Value *output, Value *result) {
    if (result->producer)
        result->name =
            order_reshaped_name(output->name, value_rank(output), output->graph->model->arena);
    return result;
}

static Relayout merging(const Shape *whole, unsigned joined) {
    Relayout relayout = {*whole, merged_shape(whole, whole->rank, joined), .permutes = false};
    for (int axis = 0, place = -1; axis < whole->rank; axis++) {
        place += !(joined >> axis & 1);
        relayout.moved[axis] = joined >> axis & 3 ? -1 : place;
    }
    return relayout;
}

static bool merge_axes(Builder *builder, const Node *node, int limit, Value **outputs) {
    bool is_product = node_is(node, "MatMul") && value_rank(node_input(node, 1)) > 2;
    bool broadcasts = is_product || node_has_kind(node, OPERATOR_ELEMENTWISE);
    Merger merger = {node, broadcasts ? node->outputs[0]->type.shape : *node_input_shape(node, 0),
                     0, ARENA_ARRAY(builder_arena(builder), Value *, node->input_count)};
    int rank = merger.whole.rank;
    Relayout relayout = merging(&merger.whole, 0);
    if (rank <= limit || (!is_product && !relayout_accepts(&relayout, node)))
        return false;
    merger.apart = is_product ? axes_between(rank - 2, rank) : relayout_named_axes(node);
    for (int i = 0; i < node->input_count; i++)
        merger.inputs[i] = is_product || relayout_moves_input(node, i) ? node_input(node, i) : NULL;
    unsigned joined = join_axes(builder, &merger, limit, broadcasts);
    if (!joined)
        return false;
    Values sources = node_inputs(node, builder_arena(builder));
    for (int i = 0; i < node->input_count; i++) {
        Value *input = merger.inputs[i];
        Shape shape = input ? merged_shape(&input->type.shape, rank, joined) : (Shape){0};
        merger.inputs[i] = input ? build_shaped(builder, input, &shape, sources) : sources.items[i];
    }
    relayout = merging(&merger.whole, joined);
    Value **results = is_product
                          ? build_like(builder, node, (Values){merger.inputs, 2}, NO_ATTRIBUTES)
                          : relayout_build(builder, &relayout, node, merger.inputs);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = build_shaped(builder, standing_for(node->outputs[i], results[i]),
                                  &node->outputs[i]->type.shape, sources);
    return true;
}

/* One Transpose, over the runs of axes that stay together. `shape` is the value's, before merging.
 */
static Value *build_merged_transpose(Builder *builder, Value *value, const Shape *shape,
                                     Order order, int limit, Value *source) {
    Order moving = order_without_units(order, shape);
    unsigned starts = 0;
    for (int k = 0; k < moving.rank; k++) {
        int before = k ? moving.axes[k - 1] : MAX_RANK;
        if (before > moving.axes[k] || !dim_is(shape_product(shape, before + 1, moving.axes[k]), 1))
            starts |= 1U << moving.axes[k];
    }
    if (__builtin_popcount(starts) > limit)
        return NULL;
    Order runs = {0};
    for (int k = 0; k < moving.rank; k++)
        if (starts >> moving.axes[k] & 1)
            runs.axes[runs.rank++] =
                (int8_t)__builtin_popcount(starts & axes_between(0, moving.axes[k]));
    Shape merged = merged_shape(shape, shape->rank, ~(starts & (starts - 1)));
    Value *moved =
        build_reordered(builder, build_shaped(builder, value, &merged, VALUES(source)), runs);
    Shape result = order_shape(order, shape);
    return build_shaped(builder, moved, &result, VALUES(value, source));
}

/* With too many runs, one axis after another is moved to the end, which takes rank 3. */
static Value *build_low_transpose(Builder *builder, Value *input, Order order, int limit) {
    Value *value = input;
    for (int placed = 0; placed <= order.rank && !builder->error->failed; placed++) {
        Shape shape = value->type.shape;
        Value *result = build_merged_transpose(builder, value, &shape, order, limit, input);
        if (result || limit < 3)
            return result;
        Order step = order_with_last(order.rank, order.axes[placed]);
        value = build_merged_transpose(builder, value, &shape, step, limit, input);
        order = order_then(order_inverse(step), order);
    }
    return value;
}

/* A MatMul with a vector, as one of matrices, whose batch axes can then be merged. */
static Value *build_matrix_product(Builder *builder, const Node *node) {
    Value *left = node_input(node, 0);
    Value *right = node_input(node, 1);
    bool is_row = value_rank(left) == 1;
    Value *product = build(builder, "MatMul",
                           VALUES(build_unsqueeze(builder, left, is_row),
                                  build_unsqueeze(builder, right, is_row ? 0 : 1U << 1)));
    return build(builder, "Squeeze", VALUES(product, build_vector_of(builder, is_row ? -2 : -1)));
}

/* A look-up whose indices are one list, of positions or of GatherND's tuples. */
static Value *build_flat_lookup(Builder *builder, const Node *node, int listed) {
    Value *data = node_input(node, 0);
    Value *indices = node_input(node, 1);
    Shape flat = merged_shape(&indices->type.shape, value_rank(indices), axes_between(1, listed));
    Values inputs = VALUES(data, build_shaped(builder, indices, &flat, (Values){0}));
    return build_shaped(builder, build_like(builder, node, inputs, NO_ATTRIBUTES)[0],
                        &node->outputs[0]->type.shape, VALUES(data, indices));
}

/* How many axes of a look-up's indices only list them; 0 for any other node. */
static int listing_axes(const Node *node) {
    if (node_is(node, "GatherND") && !node_int(node, "batch_dims"))
        return value_rank(node_input(node, 1)) - 1;
    return node_is(node, "Gather") ? value_rank(node_input(node, 1)) : 0;
}

/* A list attribute of a 1-D window with `filler` for a new first axis; pads have two halves. */
static Attribute widened(const Attribute *attribute, int64_t filler, Arena *arena) {
    int64_t *integers = ARENA_ARRAY(arena, int64_t, 2 * (size_t)attribute->count);
    for (size_t i = 0; i < (size_t)attribute->count; i++) {
        integers[2 * i] = filler;
        integers[2 * i + 1] = attribute->integers[i];
    }
    return attribute_ints(attribute->name, integers, 2 * attribute->count);
}

static bool raise_window(Builder *builder, const Node *node, Value **outputs) {
    static const char *const lists[] = {"pads",    "output_padding", "kernel_shape",
                                        "strides", "dilations",      "output_shape"};
    enum { FIRST_WITH_ONES = 2, NEW_AXIS = 1 << 2 };
    Window window;
    if (!node_window(node, &window) || window.rank != 1)
        return false;
    Attribute changed[COUNT_OF(lists)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(lists); i++)
        if (node_attribute(node, lists[i]))
            changed[count++] = widened(node_attribute(node, lists[i]), i >= FIRST_WITH_ONES,
                                       builder_arena(builder));
    Value **inputs = (Value **)node_inputs(node, builder_arena(builder)).items;
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i] && value_rank(inputs[i]) == 3)
            inputs[i] = build_unsqueeze(builder, inputs[i], NEW_AXIS);
    Value **results = build_like(builder, node, (Values){inputs, node->input_count},
                                 (Attributes){changed, count});
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = build_squeeze(builder, standing_for(node->outputs[i], results[i]), NEW_AXIS);
    return true;
}

bool lower_rank(const Backend *backend, Builder *builder, const Node *node, Value **outputs) {
    Value *input = node_input(node, 0);
    if (!input || !type_is_ranked(&input->type) || !node_inputs_are_ranked(node) ||
        !node->output_count || !type_is_ranked(&node->outputs[0]->type))
        return false;
    int rank = highest_rank(node);
    int limit = backend_nearest_rank(backend, node, rank);
    if (limit >= rank)
        return limit > rank && raise_window(builder, node, outputs);
    const Shape *result = &node->outputs[0]->type.shape;
    if (node_is(node, "Transpose"))
        outputs[0] = build_low_transpose(builder, input, transpose_order(node), limit);
    else if (node_is(node, "MatMul") &&
             (value_rank(input) == 1 || value_rank(node_input(node, 1)) == 1))
        outputs[0] = build_matrix_product(builder, node);
    else if (listing_axes(node) > 1)
        outputs[0] = build_flat_lookup(builder, node, listing_axes(node));
    else if (node_is(node, "Expand") && limit >= 3)
        outputs[0] = build_broadcast(builder, input, result, ~0U, VALUES(input));
    else
        return !node_is(node, "Tile") && !node_is(node, "Resize") &&
               merge_axes(builder, node, limit, outputs);
    return outputs[0];
}
