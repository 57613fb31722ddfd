#include "optimize/decompose.h"

#include "base/text.h"
#include "graph/arithmetic.h"

/* A primitive's formula is the primitive again, so decomposition needs an end. */
enum { MAX_DEPTH = 8 };

typedef struct Decomposer {
    const Target *target;
    Arena *arena;
    Refusals refusals;
    const char *culprit; /* the operator of the innermost part that was last refused */
} Decomposer;

void node_hand_over(Node *node, Value *const *outputs, int first_new_value) {
    for (int i = 0; i < node->output_count; i++) {
        if (!outputs[i] || node->outputs[i]->is_omitted)
            continue;
        if (outputs[i]->id >= first_new_value) {
            outputs[i]->name = node->outputs[i]->name;
            if (!i && outputs[i]->producer && !*outputs[i]->producer->name)
                outputs[i]->producer->name = node->name;
        }
        value_replace_uses(node->outputs[i], outputs[i]);
    }
    node_remove(node);
}

static Value **build_simpler(const Target *target, Builder *builder, const Node *node) {
    if (!node->op || !node->is_inferred)
        return NULL;
    Value **outputs = ARENA_ARRAY(builder_arena(builder), Value *, node_output_capacity(node));
    if (target->respell && target->respell(target, builder, node, outputs))
        return outputs;
    if (!node_inputs_are_ranked(node) && !(node->op->flags & OPERATOR_UNRANKED))
        return NULL;
    if (node->op->expand)
        return build_expansion(builder, node);
    if (node->op->kind != OPERATOR_ELEMENTWISE)
        return NULL;
    outputs[0] = build_node_formula(builder, node);
    return outputs;
}

static bool is_constant(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!node->outputs[i]->constant)
            return false;
    return node->output_count;
}

static void decompose_graph(Decomposer *decomposer, Graph *graph);

static bool decompose_node(Decomposer *decomposer, Node *node, int depth, Error *why) {
    const Target *target = decomposer->target;
    if (!node->graph || node_is_dead(node))
        return true;
    if (target->accepts(target, node, why)) {
        Graph *subgraph = NULL;
        for (int i = 0; (subgraph = node_subgraph(node, i)); i++)
            decompose_graph(decomposer, subgraph);
        return true;
    }
    Error *failure = ARENA_NEW(decomposer->arena, Error);
    Builder builder = {.graph = node->graph, .before = node, .error = failure};
    int first_new_value = node->graph->model->value_count;
    Value **outputs = NULL;
    if (is_constant(node)) {
        outputs = ARENA_ARRAY(decomposer->arena, Value *, node->output_count);
        for (int i = 0; i < node->output_count; i++)
            outputs[i] = build_constant(&builder, node->outputs[i]->constant);
    } else if (depth < MAX_DEPTH) {
        outputs = build_simpler(target, &builder, node);
    }
    if (!outputs || failure->failed) {
        builder_undo(&builder);
        decomposer->culprit = node->op_type;
        return false;
    }
    node_hand_over(node, outputs, first_new_value);
    LIST_EACH (part, &builder.created) {
        failure->failed = false;
        if (decompose_node(decomposer, *part, depth + 1, failure))
            continue;
        why->failed = false;
        return error_set(why, "%s", failure->message);
    }
    return true;
}

static void decompose_graph(Decomposer *decomposer, Graph *graph) {
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        Error why;
        why.failed = false;
        Arena *arena = graph->model->arena;
        const char *own = node->op_type;
        if (decompose_node(decomposer, node, 0, &why))
            continue;
        if (!string_equal(decomposer->culprit, own))
            error_locate(&why, "its %s needs %s", own, decomposer->culprit);
        LIST_PUSH(arena, &decomposer->refusals,
                  (Refusal){node_label(node, arena), string_copy(arena, why.message)});
    }
}

bool model_decompose(Model *model, const Target *target, Error *error) {
    Decomposer decomposer = {target, .arena = arena_create(model->arena)};
    model_remove_dead(model);
    decompose_graph(&decomposer, model->graph);
    int count = decomposer.refusals.count;
    if (count)
        error_set(error, "%s cannot express %d node%s:", target->name, count,
                  count == 1 ? "" : "s");
    for (int i = 0; i < count && i < REFUSALS_LISTED; i++)
        error_note(error, "%s: %s", decomposer.refusals.items[i].node,
                   decomposer.refusals.items[i].why);
    if (count > REFUSALS_LISTED)
        error_note(error, "and %d more", count - REFUSALS_LISTED);
    if (target->refusals)
        *target->refusals = decomposer.refusals;
    arena_destroy(decomposer.arena);
    model_remove_dead(model);
    return !count;
}
