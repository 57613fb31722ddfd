/* Shrinks the shape arithmetic of a dynamic model, which inference has already done symbolically.
 */
#include "graph/inference.h"
#include "graph/numbers.h"
#include "optimize/sizes.h"
#include "optimize/view_plan.h"

enum { MAX_LIFT = 256 };

static bool has_computed_input(const Node *node, int input) {
    return node_input(node, input) && !node_tensor(node, input);
}

static bool expands_by_constants(const Shape *from, const Shape *to) {
    for (int back = 1; back <= to->rank; back++) {
        Dim size = to->dims[to->rank - back];
        if (!dim_is_constant(size) &&
            (back > from->rank || !dim_equal(size, from->dims[from->rank - back])))
            return false;
    }
    return true;
}

/* A -1 that was there already fails at the same sizes, so it may stay beside copied sizes. */
static Value *copy_beside_inferred(Patch *patch, const Node *node) {
    const Shape *from = node_input_shape(node, 0);
    const Shape *to = &node->outputs[0]->type.shape;
    Contents target = value_contents(node_input(node, 1));
    int64_t entries[MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++) {
        Dim entry = target.items[axis];
        bool copies = axis < from->rank && dim_equal(to->dims[axis], from->dims[axis]);
        if (!copies && (!dim_is_constant(entry) || dim_is(entry, 0)))
            return NULL;
        entries[axis] = dim_is_constant(entry) ? entry.constant : 0;
    }
    Value *constant = build_integers(&patch->builder, entries, to->rank);
    return build(&patch->builder, "Reshape", VALUES(node_input(node, 0), constant));
}

static void use_constant_target(Patch *patch, Node *node) {
    bool reshapes = node_is(node, "Reshape");
    if ((!reshapes && !node_is(node, "Expand")) || !has_computed_input(node, 1) ||
        !value_has_contents(node_input(node, 1)))
        return;
    Value *input = node_input(node, 0);
    const Shape *to = &node->outputs[0]->type.shape;
    Value *result = NULL;
    if (!reshapes && expands_by_constants(&input->type.shape, to))
        result = patch_expand(patch, input, to);
    else if (reshapes && reshape_is_constant(patch, &input->type.shape, to) &&
             dim_compare_equal(shape_count(&input->type.shape), shape_count(to)) == TRUTH_YES)
        result = patch_reshape(patch, input, to);
    else if (reshapes)
        result = copy_beside_inferred(patch, node);
    if (result)
        patch_replace(patch, node->outputs[0], result);
}

static void use_constant_bounds(Patch *patch, Node *node) {
    if (!node_is(node, "Slice") || (!has_computed_input(node, 1) && !has_computed_input(node, 2)))
        return;
    const IndexMap *view = value_view(node->outputs[0], patch->scratch);
    ViewPlan plan;
    if (view && view_plan(patch, view, false, &plan) && plan.count == 1 &&
        plan.steps[0].kind == STEP_SLICE)
        patch_replace(patch, node->outputs[0], view_build(patch, &plan, node_input(node, 0)));
}

/* x[size - 1] is x[-1]. */
static void count_from_the_end(Patch *patch, Node *node) {
    if (!node_is(node, "Gather") || !has_computed_input(node, 1) ||
        !value_has_contents(node_input(node, 1)))
        return;
    const Shape *shape = node_input_shape(node, 0);
    Contents indices = value_contents(node_input(node, 1));
    if (indices.count != 1 ||
        !dim_is(dim_subtract(shape->dims[node_axis(node, "axis", shape->rank)], indices.items[0]),
                1))
        return;
    Tensor *last = tensor_create_like(builder_arena(&patch->builder), &node_input(node, 1)->type);
    tensor_set_integer(last, 0, -1);
    Values inputs = VALUES(node_input(node, 0), build_constant(&patch->builder, last));
    patch_replace_node(patch, node, build_like(&patch->builder, node, inputs, NO_ATTRIBUTES));
}

/* The node's result as it follows from the inputs' shapes, or NULL. */
static Value *recompute(Patch *patch, const Node *node) {
    const Value *value = node->outputs[0];
    const Shape *shape = &value->type.shape;
    if (node->output_count != 1 || !value->contents || value->constant ||
        value->type.element != ELEMENT_INT64 || shape->rank > 1)
        return NULL;
    int count = (int)shape_count(shape).constant;
    Value *result = shape->rank ? patch_sizes(patch, value->contents, count)
                                : patch_size_scalar(patch, value->contents[0]);
    for (int i = 0; result && i < count; i++)
        if (!result->contents || !dim_equal(result->contents[i], value->contents[i]))
            return NULL;
    return result;
}

/* Reads of the inputs' shapes are few, as all share them. */
static bool reads_input_shape(const Node *node) {
    const Value *input = node_input(node, 0);
    return node_is(node, "Shape") ? input->is_input
                                  : node_is(node, "Gather") && node_is(input->producer, "Shape");
}

/* No one patch shows the gain of sharing, so this asks only that the nodes do not grow in number.
 * It builds the same sizes once in a sweep, so no other rule can keep it busy. */
static void share_sizes(Patch *patch, Node *node) {
    Value *value = recompute(patch, node);
    int added = 0;
    LIST_EACH (created, &patch->builder.created)
        added += node_is(node, "Shape") || !reads_input_shape(*created);
    if (!value || added > 1)
        return;
    if (patch->builder.created.count) {
        const Shape *shape = &value->type.shape;
        size_t size = (size_t)shape_count(shape).constant * sizeof(Dim);
        void **built = table_slot(patch_memory(patch), value->contents, size);
        const Value *before = *built;
        if (before && before->graph == value->graph && before->type.shape.rank == shape->rank)
            return;
        *built = value;
    }
    patch_replace(patch, node->outputs[0], value);
}

static void shorten_sizes(Patch *patch, Node *node) {
    Value *value = recompute(patch, node);
    if (value && patch->builder.created.count)
        patch_replace(patch, node->outputs[0], value);
}

/* An input of the value's producer that has the same shape, or NULL. */
static Value *earlier_alike(const Value *value) {
    const Node *producer = value->producer;
    for (int i = 0; producer && i < producer->input_count; i++) {
        Value *input = node_input(producer, i);
        if (input && type_is_ranked(&input->type) &&
            shape_equal(&input->type.shape, &value->type.shape))
            return input;
    }
    return NULL;
}

/* For sizes that depend on data. Equal reads then meet at one value and are shared. */
static void lift_shape(Patch *patch, Node *node) {
    if (!node_has_flag(node, OPERATOR_MEASURES))
        return;
    Value *source = node_input(node, 0);
    for (int step = 0; step < MAX_LIFT && earlier_alike(source); step++)
        source = earlier_alike(source);
    if (source != node_input(node, 0))
        patch_replace_node(patch, node,
                           build_like(&patch->builder, node, VALUES(source), NO_ATTRIBUTES));
}

const Rule shapes_rules[] = {
    {"constant-targets", "Gives Reshape and Expand a constant shape that holds for all sizes",
     use_constant_target, RULE_ANY_COST, NULL},
    {"constant-bounds", "Gives a Slice constant bounds that hold for all sizes",
     use_constant_bounds, RULE_ANY_COST, NULL},
    {"constant-index", "Gathers the last position of an axis by the index -1", count_from_the_end,
     RULE_ANY_COST, NULL},
    {"share-sizes", "Reads each size once, from the shape of an input", share_sizes, RULE_ANY_COST,
     NULL},
    {"shorten-sizes", "Computes a size from the inputs' shapes where that takes fewer steps",
     shorten_sizes, 0, NULL},
    {"lift-shape", "Reads a shape from the earliest value that has it", lift_shape, RULE_ANY_COST,
     NULL},
    {0},
};
