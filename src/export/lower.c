#include "export/lower.h"

#include "adapt/adapt.h"
#include "base/budget.h"
#include "export/codes.h"
#include "export/respell.h"
#include "export/translate.h"
#include "graph/cost.h"
#include "ops/arithmetic_parts.h"
#include "optimize/optimize.h"
#include "runtime/constants.h"

typedef struct Lowering {
    Model *model;
    const Library *library;
    const Monitor *monitor;
    Error *error;
} Lowering;

static bool check_value(const Value *value, Arena *arena, Error *why) {
    const Type *type = &value->type;
    ElementType element = value->constant ? element_widened(type->element) : type->element;
    if (type->container != CONTAINER_TENSOR || (element && !element_c_type(element)))
        return error_set(why, "%s is %s, for which C has no type", value_label(value, arena),
                         type_text(type, arena));
    if (!type_is_static(type))
        return error_set(why, "%s is %s, which is not a fixed shape", value_label(value, arena),
                         type_text(type, arena));
    if (value->constant && value->constant->missing)
        return error_set(why, "%s", value->constant->missing);
    return shape_count(&type->shape).constant <= INT32_MAX / 8 ||
           error_set(why, "%s has too many elements", value_label(value, arena));
}

static bool check_operands(const Node *node, Arena *arena, Error *why) {
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) && !check_value(node_input(node, i), arena, why))
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses && !check_value(node->outputs[i], arena, why))
            return false;
    return true;
}

static bool accepts(const Target *target, const Node *node, Error *why) {
    const Lowering *lowering = target->user;
    if (!node->op || !node->is_inferred)
        return error_set(why, "%s",
                         node->unsupported ? node->unsupported : "the operator is unknown");
    Arena *arena = arena_create(lowering->model->arena);
    bool has_form = check_operands(node, arena, why) &&
                    (library_call(lowering->library, node, arena) || node_translates(node, arena) ||
                     error_set(why, "this use of %s has no form as a loop nest", node->op->name));
    arena_destroy(arena);
    return has_form;
}

static bool respell(const Target *target, Builder *builder, const Node *node, Value **outputs) {
    (void)target;
    return check_operands(node, builder_arena(builder), &(Error){0}) &&
           respell_for_c(builder, node, outputs);
}

static bool feeds_kernel(const Lowering *lowering, const Value *value) {
    VALUE_EACH_USE (use, value) {
        if (library_call(lowering->library, use->node, lowering->model->arena) ||
            (node_has_kind(use->node, OPERATOR_VIEW) &&
             feeds_kernel(lowering, use->node->outputs[0])))
            return true;
    }
    return false;
}

static bool check_sizes(const Node *node, Error *error) {
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (type_is_static(&output->type) && value_bytes(output) > MAX_EXPORTED_BYTES) {
            error_set(error, "its result, %s, is past the limit of 2 GiB for exported C",
                      type_text(&output->type, node->graph->model->arena));
            return node_locate(node, error);
        }
    }
    return true;
}

typedef struct Folding {
    Node *node;
    Error *error;
} Folding;

static bool compute_constants(void *subject, const Monitor *monitor) {
    const Folding *folding = subject;
    Node *node = folding->node;
    return node_compute_constants(node, monitor, node->graph->model->arena, folding->error);
}

/* No type tells how much a loop holds on its way. */
static bool fold_node(const Lowering *lowering, Node *node) {
    Folding folding = {node, lowering->error};
    if (!node_subgraph(node, 0))
        return compute_constants(&folding, lowering->monitor);
    Budget budget = {INT64_MAX, MAX_EXPORTED_BYTES, .monitor = lowering->monitor};
    bool is_done = budget_run(&budget, compute_constants, &folding, lowering->error);
    return budget.is_spent ? node_locate(node, lowering->error) : is_done;
}

/* Strings may double with each node. What stays is refused, since C has no type for it. */
static bool makes_long_strings(const Node *node) {
    if (!node_is(node, "StringConcat"))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node_tensor(node, i) && tensor_has_long_strings(node_tensor(node, i)))
            return true;
    return false;
}

/* Quantised weights stay integers, unless a user's kernel wants them as floats. */
static bool fold_constants(const Lowering *lowering) {
    Graph *graph = lowering->model->graph;
    GRAPH_EACH_NODE (node, graph) {
        if (!node->op || !node->is_inferred || makes_long_strings(node) ||
            (node_is(node, "DequantizeLinear") && !feeds_kernel(lowering, node->outputs[0])))
            continue;
        if (!check_sizes(node, lowering->error) || !fold_node(lowering, node))
            return false;
        for (int i = 0; i < node->output_count; i++) {
            Value *output = node->outputs[i];
            if (output->constant && output->uses)
                value_replace_uses(output,
                                   graph_add_constant(graph, output->name, output->constant));
        }
    }
    model_remove_dead(lowering->model);
    return true;
}

/* Such as "image:1,3,224,224", with 1 for each size that is not known. */
static const char *suggest_shape(const Value *input, Arena *arena) {
    Text text = {.arena = arena};
    text_append(&text, string_printable(arena, input->name));
    for (int axis = 0; axis < value_rank(input); axis++) {
        Dim size = input->type.shape.dims[axis];
        text_format(&text, "%c%s", axis ? ',' : ':',
                    dim_is_constant(size) ? dim_text(size, arena) : "1");
    }
    return text.data;
}

static bool check_interface(const Graph *graph, Arena *arena, Error *error) {
    LIST_EACH (input, &graph->inputs) {
        if (check_value(*input, arena, error))
            continue;
        if (!type_is_static(&(*input)->type) && type_is_ranked(&(*input)->type))
            error_note(error, "give its sizes with --set, or as in --shape %s",
                       suggest_shape(*input, arena));
        return error_locate(error, "cannot export an input");
    }
    return true;
}

bool model_lower_for_c(Model *model, const Library *library, bool no_optimize,
                       const Monitor *monitor, Error *error) {
    if (!check_interface(model->graph, model->arena, error))
        return false;
    if (library)
        graph_use_integer_kernels(model->graph, library);
    Lowering lowering = {model, library, monitor, error};
    Target target = {accepts, respell, "C", .user = &lowering};
    OptimizeOptions optimizing = {.monitor = monitor};
    bool is_prepared = library
                           ? model_adapt(model, &library->backend,
                                         &(AdaptOptions){no_optimize, .monitor = monitor}, error)
                           : no_optimize || optimize_model(model, &optimizing, NULL, error);
    if (!is_prepared || !fold_constants(&lowering) || !model_decompose(model, &target, error))
        return false;
    graph_quantize_before_joining(model->graph);
    for (int i = 0; i < model->graph->outputs.count; i++)
        if (!check_value(graph_output(model->graph, i), model->arena, error))
            return error_locate(error, "cannot export an output");
    return fold_constants(&lowering);
}
