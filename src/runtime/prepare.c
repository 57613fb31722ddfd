#include "runtime/prepare.h"

#include "base/file.h"
#include "evaluate/runnable.h"
#include "graph/builder.h"
#include "ops/arithmetic_parts.h"
#include "ops/trees.h"
#include "optimize/optimize.h"
#include "runtime/constants.h"
#include "runtime/integer_products.h"
#include "runtime/lowering.h"
#include "runtime/subpixels.h"
#include "runtime/widen.h"

/* Returns the node to go on with. An expansion that fails, as it may for want of a rank, is left to
 * the stages, which will know more. */
static Node *expand_node(Node *node) {
    Error error = {0};
    Builder builder = {.graph = node->graph, .before = node, .error = &error};
    Node *before = node->previous;
    Value **results = build_expansion(&builder, node);
    if (error.failed) {
        builder_undo(&builder);
        return node->next;
    }
    for (int i = 0; i < node->output_count; i++)
        value_replace_uses(node->outputs[i], results[i]);
    node_remove(node);
    return before ? before->next : builder.graph->first;
}

static bool expand_graph(void *user, Graph *graph) {
    (void)user;
    for (Node *node = graph->first; node;)
        node = node->op && node_is_worth_expanding(node) ? expand_node(node) : node->next;
    graph_widen_halves(graph);
    return true;
}

/* Puts other operators in the place of those whose kernels would be slower. */
static bool respell_graph(void *user, Graph *graph) {
    bool *changed = user;
    GRAPH_EACH_NODE (node, graph) {
        if (!node->is_inferred)
            continue;
        Error error;
        error.failed = false;
        Builder builder = {.graph = graph, .before = node, .error = &error};
        Value *result = build_on_integers(&builder, node);
        result = result ? result : build_from_subpixels(&builder, node);
        if (!result || error.failed || value_rank(result) != value_rank(node->outputs[0])) {
            builder_undo(&builder);
            continue;
        }
        LIST_EACH (created, &builder.created) {
            (*created)->name = node->name;
        }
        value_replace_uses(node->outputs[0], result);
        *changed = true;
    }
    return true;
}

/* An error is left for the run to report, as the node may lie in a branch that is never taken. */
static bool fold_graph(void *user, Graph *graph) {
    const Monitor *monitor = user;
    GRAPH_EACH_NODE (node, graph) {
        Error error;
        error.failed = false;
        if (!node_views_weights(node))
            node_compute_constants(node, monitor, graph->model->arena, &error);
    }
    graph_detach_constants(graph);
    return true;
}

static bool build_forests(void *user, Graph *graph) {
    (void)user;
    GRAPH_EACH_NODE (node, graph) {
        node_build_forest(node);
    }
    return true;
}

static bool number_nodes(void *user, Graph *graph) {
    int *count = user;
    GRAPH_EACH_NODE (node, graph) {
        node->id = (*count)++;
    }
    return true;
}

Model *model_prepare(const Model *model, const SessionOptions *options, Arena *arena,
                     Error *error) {
    Arena *own = arena_create(arena);
    arena_start_on_small_pages(own);
    Model *prepared = model_clone(model, own);
    OptimizeOptions optimizing = {.for_runtime = true, .monitor = options->monitor};
    if (!options->no_rewrites && !optimize_model(prepared, &optimizing, NULL, error))
        return NULL;
    graph_visit(prepared->graph, expand_graph, NULL);
    /* The attributes that callers pass to functions are known only now. */
    if (model->functions.count && !model_check_runnable(prepared, error))
        return NULL;
    bool changed = false;
    if (!options->no_rewrites)
        graph_visit(prepared->graph, respell_graph, &changed);
    if (changed) /* or weights would be dequantised for nothing */
        model_remove_dead(prepared);
    graph_visit(prepared->graph, fold_graph, (void *)options->monitor);
    model_remove_dead(prepared);
    graph_visit(prepared->graph, build_forests, NULL);
    file_release_all(model->arena); /* what was read to compute other constants */
    prepared->node_count = 0;
    graph_visit(prepared->graph, number_nodes, &prepared->node_count);
    return monitor_continue(options->monitor, error) ? prepared : NULL;
}
