#include "adapt/weights.h"

#include "evaluate/interpreter.h"
#include "ops/arithmetic_parts.h"

/* How many nodes may lie between a Reshape and a dense layer, or constants and their weights. */
enum { MAX_DISTANCE = 10 };

bool value_is_weight(const Value *value) {
    return value->constant || (node_is(value->producer, "DequantizeLinear") &&
                               node_input(value->producer, 0)->constant);
}

static bool is_computable(const Value *value, int depth) {
    if (value->constant)
        return !value->constant->missing;
    const Node *node = value->producer;
    if (!depth || !node || !node->is_inferred || node->output_count != 1 || !node_is_pure(node) ||
        node_subgraph(node, 0) || node_has_flag(node, OPERATOR_QUANTIZING) ||
        !type_is_static(&value->type) || value->type.element == ELEMENT_STRING)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) && !is_computable(node_input(node, i), depth - 1))
            return false;
    return true;
}

bool value_is_computable(const Value *value) {
    return is_computable(value, MAX_DISTANCE);
}

/* Only the result stays in `arena`. NULL on failure. */
static const Tensor *compute(const Value *value, Arena *arena, Error *error) {
    if (value->constant)
        return value->constant;
    const Node *node = value->producer;
    Arena *scratch = arena_create(arena);
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count && !error->failed; i++)
        inputs[i] = node_input(node, i) ? compute(node_input(node, i), scratch, error) : NULL;
    const Tensor *result = NULL;
    bool may_share = node_has_flag(node, OPERATOR_SHARES) || node->op->expand;
    if (!error->failed && interpret_node(&(Interpreter){0}, node, inputs, &result,
                                         may_share ? scratch : arena, error))
        result = may_share ? tensor_copy(arena, result) : result;
    arena_destroy(scratch);
    return error->failed ? NULL : result;
}

Value *build_computed(Builder *builder, Value *value) {
    if (!value->producer || builder->error->failed || !value_is_computable(value))
        return value;
    const Tensor *result = compute(value, builder_arena(builder), builder->error);
    return result ? build_constant(builder, result) : value;
}

static bool is_per_tensor(const Node *node) {
    return dim_is(shape_count(node_input_shape(node, 1)), 1);
}

/* Notes that the use's value must follow along `axis`, counted from the back if negative. */
static bool add_weight(Site *site, Use *use, int axis, Arena *arena) {
    Value *value = use->value;
    if (!value || !type_is_ranked(&value->type))
        return !value;
    axis += axis < 0 ? value_rank(value) : 0;
    if (axis < 0 || dim_is(value->type.shape.dims[axis], 1))
        return true;
    Node *source = value->producer;
    if (node_is(source, "DequantizeLinear") && value_only_reader(value) &&
        !node_int(source, "block_size")) {
        bool follows =
            !is_per_tensor(source) && node_axis(source, "axis", value_rank(value)) == axis;
        for (int i = 1; follows && i < source->input_count; i++)
            if (!add_weight(site, &source->inputs[i], 0, arena))
                return false;
        LIST_PUSH(arena, &site->scrambled, value);
        return add_weight(site, source->inputs, axis, arena);
    }
    LIST_PUSH(arena, &site->weights, (WeightAxis){use, axis});
    return value_is_initializer(value) && !dim_is(shape_count(&value->type.shape), 0);
}

/* Whether the node treats the entries along the last axis of input `input` alike, or as constants
 * that can follow them say. */
static bool passes_through(Site *site, Node *node, int input, Arena *arena) {
    bool quantizes = node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear");
    if (!node->is_inferred || node->output_count != 1 || !node_inputs_are_ranked(node) ||
        !shape_equal(node_input_shape(node, input), &node->outputs[0]->type.shape))
        return false;
    if (quantizes || !node_has_kind(node, OPERATOR_ELEMENTWISE))
        return quantizes && !input && is_per_tensor(node);
    for (int i = 0; i < node->input_count; i++)
        if (i != input && !add_weight(site, &node->inputs[i], -1, arena))
            return false;
    return true;
}

static bool find_downstream(Site *site, Value *value, int distance, Arena *arena) {
    LIST_PUSH(arena, &site->scrambled, value);
    VALUE_EACH_USE (use, value) {
        Node *node = use->node;
        if (!node->is_inferred || !node_inputs_are_ranked(node) || distance > MAX_DISTANCE)
            return false;
        int axis = use_position(use) ? -1 : product_weight_axis(node);
        if (axis >= 0 ? !add_weight(site, &node->inputs[1], axis, arena)
                      : !passes_through(site, node, use_position(use), arena) ||
                            !find_downstream(site, node->outputs[0], distance + 1, arena))
            return false;
    }
    return true;
}

static bool find_upstream(Site *site, Value *value, Arena *arena) {
    for (int distance = 0; distance <= MAX_DISTANCE; distance++) {
        Node *node = value->producer;
        if (!node || !node->is_inferred || !node_input(node, 0) || !value_only_reader(value) ||
            !node_inputs_are_ranked(node))
            return false;
        LIST_PUSH(arena, &site->scrambled, value);
        int axis = product_weight_axis(node);
        if (axis >= 0)
            return add_weight(site, &node->inputs[1], 1 - axis, arena) &&
                   (node->input_count < 3 || add_weight(site, &node->inputs[2], -1, arena));
        int input = node_input(node, 1) && value_is_weight(node_input(node, 0));
        if (!passes_through(site, node, input, arena))
            return false;
        value = node_input(node, input);
    }
    return false;
}

bool site_find_weights(Site *site, bool upstream, Arena *arena) {
    const Operand *merged = &site->operands.items[!upstream];
    const Operand *split = &site->operands.items[upstream];
    bool found = dim_is_constant(merged->shape.dims[merged->shape.rank - 1]) &&
                 (upstream ? find_upstream(site, merged->value, arena)
                           : find_downstream(site, merged->value, 0, arena));
    for (int axis = 0; axis < split->shape.rank; axis++)
        found &= split->axes[axis] < site->rank - 1 || dim_is_constant(split->shape.dims[axis]);
    if (!found)
        site->weights.count = site->scrambled.count = 0;
    return found;
}

void site_reorder_weights(const Site *site, Error *error) {
    if (!site->weights.count)
        return;
    const Operand *split = site->operands.items;
    split += split->axes[split->shape.rank - 1] != site->rank - 1;
    Order order = {.rank = __builtin_popcount(site->trailing)};
    Shape parts = {.rank = order.rank};
    int first = site->rank - order.rank;
    for (int k = 0; k < order.rank; k++) {
        order.axes[k] = (int8_t)(site->form.axes[first + k] - first);
        parts.dims[k] = split->shape.dims[split->shape.rank - order.rank + k];
    }
    if (order_is_identity(order))
        return;
    LIST_EACH (value, &site->scrambled)
        (*value)->name = NULL;
    LIST_EACH (weight, &site->weights) {
        Node *reader = weight->use->node;
        Builder builder = {reader->graph, reader, .error = error};
        Value *moved =
            build_reordered_within(&builder, weight->use->value, weight->axis, &parts, order);
        node_set_input(reader, use_position(weight->use), build_computed(&builder, moved));
    }
}
