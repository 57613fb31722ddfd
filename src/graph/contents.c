/* The values that inference knows: small constants, and the symbolic elements of shape tensors. */
#include "graph/arithmetic.h"
#include "graph/evaluation.h"
#include "graph/inference.h"
#include "graph/numbers.h"

/* How many elements a value that can have contents has; -1 for any other value. */
static int contents_count(const Value *value) {
    if (!value || !type_is_static(&value->type) ||
        !element_is(value->type.element, CLASS_INTEGER | CLASS_BOOL))
        return -1;
    int64_t count = shape_count(&value->type.shape).constant;
    return count <= MAX_CONTENTS ? (int)count : -1;
}

bool value_has_contents(const Value *value) {
    return contents_count(value) >= 0 &&
           (value->contents || (value->constant && !value->constant->missing));
}

Contents value_contents(Value *value) {
    Contents contents;
    contents.count = contents_count(value);
    if (contents.count > 0 && !value_has_contents(value)) {
        const Model *model = value->graph->model;
        Dim *unknown = ARENA_ARRAY(model->arena, Dim, contents.count);
        for (int i = 0; i < contents.count; i++)
            unknown[i] = dim_fresh_integer(model->symbols);
        value->contents = unknown;
    }
    for (int i = 0; i < contents.count; i++)
        contents.items[i] =
            value->contents ? value->contents[i] : dim_of(tensor_integer(value->constant, i));
    return contents;
}

void infer_contents(Inference *inference, int output, const Dim *contents) {
    Value *value = output < inference->node->output_count ? inference->node->outputs[output] : NULL;
    int count = contents_count(value);
    if (count < 0)
        return;
    int64_t integers[MAX_CONTENTS];
    for (int i = 0; i < count; i++) {
        if (!dim_is_constant(contents[i])) {
            value->contents = ARENA_COPY(inference->arena, Dim, contents, count);
            return;
        }
        integers[i] = contents[i].constant;
    }
    Tensor *tensor = tensor_create_like(inference->arena, &value->type);
    tensor_store_integers(tensor, 0, count, integers);
    value->constant = tensor;
}

static bool is_small(const Type *type) {
    return type_is_static(type) && shape_count(&type->shape).constant <= MAX_INFERRED_CONSTANT;
}

/* The second input of CastLike gives only its element type. */
static bool gives_only_type(const Node *node, int input) {
    return input == 1 && node_is(node, "CastLike") && node_input(node, 1)->type.element;
}

static bool is_cheap_to_compute(const Node *node) {
    const Operator *op = node->op;
    if (op->flags & (OPERATOR_RANDOM | OPERATOR_QUANTIZING) || operator_runs_expanded(op) ||
        node_subgraph(node, 0))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (input && !gives_only_type(node, i) &&
            (!node_tensor(node, i) || !is_small(&input->type) ||
             tensor_has_long_strings(node_tensor(node, i))))
            return false;
    }
    for (int i = 0; i < node->output_count; i++)
        if (!is_small(&node->outputs[i]->type))
            return false;
    return true;
}

/* Small operands do not bound a reduction: a pool's window may be nearly all padding. */
static bool has_few_terms(const Node *node, Arena *parent) {
    if (node->op->kind != OPERATOR_REDUCTION)
        return true;
    Arena *arena = arena_create(parent);
    const IndexMap *map = node_index_map(node, 0, arena);
    bool few =
        map && dim_highest(index_map_work(map)) <= MAX_INFERRED_CONSTANT * MAX_INFERRED_CONSTANT;
    arena_destroy(arena);
    return few;
}

static void compute_constants(Inference *inference, const Node *node) {
    Arena *arena = arena_create(inference->arena);
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = gives_only_type(node, i)
                        ? tensor_create(arena, node_input(node, i)->type.element, NULL, 0)
                        : node_tensor(node, i);
    /* A node that fails may lie in a branch that never runs, so it is left to fail then. */
    Error ignored;
    ignored.failed = false;
    if (node_evaluate(node, inputs, outputs, NULL, arena, &ignored))
        for (int i = 0; i < node->output_count; i++)
            node->outputs[i]->constant = tensor_copy(inference->arena, outputs[i]);
    arena_destroy(arena);
}

static Dim loop_at_point(void *point, Dim variable) {
    int loop = dim_loop_number(variable);
    return loop < 0 ? variable : dim_of(((const int64_t *)point)[loop]);
}

static Truth holds_at(const Access *access, int64_t *point) {
    LIST_EACH (bound, &access->domain) {
        Dim value = dim_substitute(bound->value, loop_at_point, point);
        Dim limit = dim_substitute(bound->limit, loop_at_point, point);
        if (!dim_is_constant(value) || !dim_is_constant(limit))
            return TRUTH_UNKNOWN;
        if (value.constant < 0 || value.constant >= limit.constant)
            return TRUTH_NO;
    }
    return TRUTH_YES;
}

static bool read_element(const Node *node, const IndexMap *map, int64_t *point, Dim *element) {
    LIST_EACH (each, &map->accesses) {
        const Access *access = *each;
        Truth holds = holds_at(access, point);
        if (holds == TRUTH_NO)
            continue;
        *element = dim_of(0);
        if (holds == TRUTH_UNKNOWN || access->input == INPUT_ZERO)
            return holds == TRUTH_YES;
        Contents source = value_contents(node_input(node, access->input));
        Dim position = dim_substitute(access_position(access), loop_at_point, point);
        if (!dim_is_constant(position) || position.constant < 0 ||
            position.constant >= source.count)
            return false;
        *element = source.items[position.constant];
        return true;
    }
    return false;
}

/* A view moves symbolic elements just as it moves numbers. */
static void move_contents(Inference *inference, const Node *node, int output) {
    const Shape *shape = &node->outputs[output]->type.shape;
    int count = contents_count(node->outputs[output]);
    if (count < 0)
        return;
    Arena *arena = arena_create(inference->arena);
    const IndexMap *map = node_index_map(node, output, arena);
    Dim elements[MAX_CONTENTS];
    bool known = map && map->is_view;
    for (int i = 0; i < count && known; i++) {
        int64_t point[MAX_RANK];
        for (int64_t axis = shape->rank - 1, rest = i; axis >= 0; axis--) {
            point[axis] = rest % shape->dims[axis].constant;
            rest /= shape->dims[axis].constant;
        }
        known = read_element(node, map, point, &elements[i]);
    }
    if (known)
        infer_contents(inference, output, elements);
    arena_destroy(arena);
}

void infer_values(Inference *inference) {
    const Node *node = inference->node;
    if (!node->output_count || node->outputs[0]->constant || node->outputs[0]->contents)
        return;
    if (is_cheap_to_compute(node) && has_few_terms(node, inference->arena))
        compute_constants(inference, node);
    else if (node->op->kind == OPERATOR_ELEMENTWISE || node->op->kind == OPERATOR_REDUCTION) {
        if (contents_count(node->outputs[0]) >= 0)
            arithmetic_infer_contents(inference, node);
    } else {
        for (int i = 0; i < node->output_count; i++)
            move_contents(inference, node, i);
    }
}
