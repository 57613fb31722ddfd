/* What is known before the model runs: constants, calls and branches on constants. */
#include "base/budget.h"
#include "base/integer.h"
#include "base/text.h"
#include "evaluate/interpreter.h"
#include "graph/cost.h"
#include "graph/numbers.h"
#include "optimize/fold.h"
#include "optimize/recipe.h"

/* Where only evaluation tells how large a result is, the inputs must be small. */
enum { MAX_BLIND_INPUT_BYTES = 1 << 20 };

static bool can_compute(const Patch *patch, const Node *node) {
    int64_t input_bytes = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (node_input(node, i) && !value_has_weights(node_input(node, i)))
            return false;
        input_bytes += value_bytes(node_input(node, i));
    }
    for (int i = 0; i < node->output_count; i++)
        if (!type_is_static(&node->outputs[i]->type) && input_bytes > MAX_BLIND_INPUT_BYTES)
            return false;
    return node_may_fold(patch->optimizer, node);
}

/* The tensor of a constant, or of a SequenceEmpty. */
static const Tensor *constant_of(void *arena, const Value *value) {
    if (!value || value->constant)
        return value ? recipe_follow(value->constant, arena) : NULL;
    return tensor_sequence(arena, value->type.item->element, NULL, 0);
}

typedef struct Trial {
    Patch *patch;
    const Node *node;
    const Tensor **outputs;
} Trial;

static bool run_trial(void *user, const Monitor *monitor) {
    const Trial *trial = user;
    const Node *node = trial->node;
    Arena *scratch = trial->patch->scratch;
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = constant_of(scratch, node_input(node, i));
    Interpreter interpreter = {.monitor = monitor, .outer = constant_of, .user = scratch};
    return interpret_node(&interpreter, node, inputs, trial->outputs, scratch,
                          trial->patch->builder.error);
}

typedef struct Heaviest {
    int64_t multiply_adds;
    Arena *scratch;
} Heaviest;

static bool find_heaviest(void *user, Graph *graph) {
    Heaviest *heaviest = user;
    GRAPH_EACH_NODE (node, graph)
        if (node_has_kind(node, OPERATOR_REDUCTION) && node_inputs_are_ranked(node))
            heaviest->multiply_adds = integer_max(
                heaviest->multiply_adds, dim_nominal(node_multiply_adds(node, heaviest->scratch)));
    return true;
}

/* A body with a large product gets fewer. */
static int64_t affordable_steps(const Node *node, Arena *scratch) {
    Heaviest heaviest = {1, scratch};
    for (int i = 0; node_subgraph(node, i); i++)
        graph_visit(node_subgraph(node, i), find_heaviest, &heaviest);
    return integer_min(MAX_FOLDED_STEPS, MAX_FOLDED_MULTIPLY_ADDS / heaviest.multiply_adds);
}

/* For a node of which only running it tells how long it takes and how much it gives. */
static void fold_by_trial(Patch *patch, Node *node) {
    Trial trial = {patch, node, ARENA_ARRAY(patch->scratch, const Tensor *, node->output_count)};
    Budget budget = {affordable_steps(node, patch->scratch), MAX_FOLDED_BYTES, .monitor = NULL};
    if (!budget_run(&budget, run_trial, &trial, patch->builder.error))
        return;
    int64_t room = patch->optimizer->growth_left + MAX_BLIND_INPUT_BYTES;
    for (int i = 0; i < node->input_count; i++)
        room += value_bytes(node_input(node, i));
    for (int i = 0; i < node->output_count; i++) {
        const Tensor *output = trial.outputs[i];
        if (!node->outputs[i]->uses)
            continue;
        if (output->container != CONTAINER_TENSOR) {
            patch_decline(patch, "a sequence cannot be an initializer");
            return;
        }
        if ((room -= (int64_t)tensor_size(output)) < 0 || tensor_has_long_strings(output)) {
            patch_decline(patch, "the file would grow too much");
            return;
        }
        Tensor *result = tensor_copy(builder_arena(&patch->builder), output);
        patch_replace(patch, node->outputs[i], build_constant(&patch->builder, result));
    }
}

static void fold_constants(Patch *patch, Node *node) {
    bool is_static = true;
    for (int i = 0; i < node->output_count; i++) {
        Value *output = node->outputs[i];
        if (output->constant && output->uses)
            patch_replace(patch, output, build_constant(&patch->builder, output->constant));
        is_static &= type_is_static(&output->type);
    }
    if (patch->replacements.count || !can_compute(patch, node))
        return;
    if (!is_static) {
        fold_by_trial(patch, node);
        return;
    }
    /* The driver folds the copy, but only once it knows that the file can take the result. */
    Values inputs = node_inputs(node, patch->scratch);
    patch_replace_node(patch, node, build_like(&patch->builder, node, inputs, NO_ATTRIBUTES));
}

static void note_variable(void *is_constant, Value *value) {
    if (!value->constant && !node_is(value->producer, "SequenceEmpty"))
        *(bool *)is_constant = false;
}

static void fold_loop(Patch *patch, Node *node) {
    bool is_constant = node_subgraph(node, 0) && !node_is(node, "If");
    if (is_constant)
        node_visit_reads(node, note_variable, &is_constant);
    if (is_constant && node_is_pure(node))
        fold_by_trial(patch, node);
}

static void remove_identity(Patch *patch, Node *node) {
    if (node_is(node, "Identity"))
        patch_replace(patch, node->outputs[0], node_input(node, 0));
}

static void inline_function(Patch *patch, Node *node) {
    Model *model = patch->optimizer->model;
    /* Such a function stands for one operator of a backend. */
    if (!node->function ||
        (string_equal(node->domain, "gimbal.nhwc") && !patch->optimizer->options->for_runtime))
        return;
    LIST_EACH (opset, &node->function->opsets) {
        if (!opsets_version(&model->opsets, opset->domain))
            model_set_opset(model, opset->domain, opset->version);
    }
    patch_replace_node(patch, node, build_expansion(&patch->builder, node));
}

static void take_branch(Patch *patch, Node *node) {
    const Tensor *condition = node_is(node, "If") ? node_tensor(node, 0) : NULL;
    if (!condition || tensor_count(condition) != 1)
        return;
    const char *name = tensor_integer(condition, 0) ? "then_branch" : "else_branch";
    const Graph *branch = node_attribute(node, name)->graph;
    Value **outputs = ARENA_ARRAY(patch->scratch, Value *, branch->outputs.count);
    build_inline(&patch->builder, branch, (Values){0}, outputs);
    patch_replace_node(patch, node, outputs);
}

enum { EXACT = RULE_UNRANKED | RULE_REFINES | RULE_ANY_COST };

const Rule folding_rules[] = {
    {"inline-functions", "Replaces a call of a model-local function by its body", inline_function,
     EXACT, NULL},
    {"fold-constants", "Computes what follows from constants and fixed sizes", fold_constants,
     EXACT, NULL},
    {"fold-loops", "Computes a short Loop or Scan that reads only constants", fold_loop, EXACT,
     NULL},
    {"remove-identity", "Removes Identity", remove_identity, EXACT, NULL},
    {"take-branch", "Replaces an If on a constant by the branch that it takes", take_branch, EXACT,
     NULL},
    {0},
};
