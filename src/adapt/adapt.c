/* Decomposes, assigns layouts and tidies up. The optimizer runs between the steps, held to what the
 * backend takes at that stage, so it cannot undo them. */
#include "adapt/adapt.h"

#include "adapt/holding.h"
#include "adapt/lower.h"
#include "adapt/primitives.h"
#include "adapt/sequences.h"
#include "adapt/shuffles.h"
#include "graph/spelling.h"
#include "optimize/decompose.h"
#include "optimize/opset.h"
#include "optimize/sizes.h"

/* Respelling what the layouts leave may call for layouts again. */
enum { MAX_ASSIGNMENTS = 3 };

typedef enum Stage {
    STAGE_LOWERING, /* in ONNX's layouts; views pass, as many will merge or go */
    STAGE_LAID_OUT, /* what needs a layout is a call by now */
    STAGE_VIEWS,    /* each Transpose is one that the backend has */
    STAGE_FINAL,    /* and so is each Reshape */
} Stage;

typedef struct Adapter {
    Model *model;
    const Backend *backend;
    const AdaptOptions *options;
    Error *error;
    Stage stage;
    bool is_optimizing;
    Target target;
    Table misfits; /* the operators that the model already uses in ways that its opset lacks */
} Adapter;

/* Views are judged last, and so is the Shape of a tensor that merged axes may yet do away with. */
static bool is_deferred(const Adapter *adapter, const Node *node) {
    int limit = adapter->backend->max_rank;
    if (node_is_reshaping(node) ||
        (node_is(node, "Shape") && limit && node_input_shape(node, 0)->rank > limit))
        return adapter->stage < STAGE_FINAL;
    return node_is(node, "Transpose") && adapter->stage < STAGE_VIEWS;
}

static bool accepts(const Target *target, const Node *node, Error *why) {
    const Adapter *adapter = target->user;
    const Model *model = adapter->model;
    if (node_is_layout_call(node) &&
        (adapter->stage > STAGE_LOWERING || adapter->options->keeps_calls))
        return true;
    if (node->op && !node->function && !table_get_pointer(&adapter->misfits, node->op) &&
        !node_fits_opset(node, opsets_version(&model->opsets, node->domain), why))
        return false;
    if (!adapter->backend->ignores_opset && node_has_negative_pads(node))
        return error_set(why, "it has negative pads, which ONNX forbids");
    if (is_deferred(adapter, node))
        return true;
    const Support *support = backend_support(adapter->backend, node, why);
    if (support && adapter->is_optimizing && adapter->stage > STAGE_LOWERING &&
        !support_is_met(support, node))
        return error_set(why, "it would not be in the backend's layout");
    return support;
}

/* A way that fails half-way leaves the node to the next. */
static bool succeeded(Builder *builder, const Node *node, Value **outputs, bool applies) {
    if (applies && !builder->error->failed)
        return true;
    builder_undo(builder);
    builder->error->failed = false;
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = NULL;
    return false;
}

static bool respell(const Target *target, Builder *builder, const Node *node, Value **outputs) {
    const Adapter *adapter = target->user;
    const Backend *backend = adapter->backend;
    if (node->function)
        return false;
    if (!node_fits_model(node) && !table_get_pointer(&adapter->misfits, node->op))
        return succeeded(builder, node, outputs, build_for_opset(builder, node, outputs));
    return (backend->respell &&
            succeeded(builder, node, outputs, backend->respell(backend, builder, node, outputs))) ||
           succeeded(builder, node, outputs, lower_negative_pads(builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_element(backend, builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_reshaping(builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_rank(backend, builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_parts(backend, builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_recurrent(builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_resize(builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_quantizing(builder, node, outputs)) ||
           succeeded(builder, node, outputs, lower_constants(builder, node, outputs));
}

static bool optimize(Adapter *adapter, bool only_tidies) {
    static const char *const tidying[] = {"fold-constants", "remove-identity", "collapse-views",
                                          "merge-reshapes", "avoid-transpose", NULL};
    OptimizeOptions options = {.only =
                                   only_tidies || adapter->options->no_optimize ? tidying : NULL,
                               .target = &adapter->target,
                               .monitor = adapter->options->monitor};
    adapter->is_optimizing = true;
    bool done = optimize_model(adapter->model, &options, NULL, adapter->error);
    adapter->is_optimizing = false;
    return done;
}

/* The optimizer runs only if there is something new for it. */
static bool decompose(Adapter *adapter, Stage stage) {
    int before = adapter->model->node_count;
    adapter->stage = stage;
    return model_decompose(adapter->model, &adapter->target, adapter->error) &&
           (adapter->model->node_count == before || optimize(adapter, stage == STAGE_FINAL));
}

static bool sort_graph(void *error, Graph *graph) {
    return graph_sort(graph, error);
}

static bool assign_layouts(Adapter *adapter) {
    Model *model = adapter->model;
    Arena *arena = arena_create(model->arena);
    Optimizer optimizer = {model, &(OptimizeOptions){0}, .arena = arena};
    Patch patch = {{model->graph, .error = adapter->error}, &optimizer, .scratch = arena};
    Layouts layouts = layouts_find(model, adapter->backend, arena);
    layouts_spread(&layouts, &patch, false);
    layouts_choose(&layouts);
    layouts_apply(&layouts, &patch);
    arena_destroy(arena);
    if (adapter->error->failed)
        return error_locate(adapter->error, "cannot assign layouts");
    model_remove_dead(model);
    adapter->stage = STAGE_LAID_OUT;
    return graph_visit(model->graph, sort_graph, adapter->error) && optimize(adapter, false);
}

static bool is_laid_out(void *user, Graph *graph) {
    const Adapter *adapter = user;
    GRAPH_EACH_NODE (node, graph) {
        const Support *support = backend_support(adapter->backend, node, NULL);
        if (support && !support_is_met(support, node))
            return false;
    }
    return true;
}

static bool find_misfits(void *misfits, Graph *graph) {
    GRAPH_EACH_NODE (node, graph)
        if (node->op && !node->op->until && !node->function && !node_fits_model(node))
            *table_pointer_slot(misfits, node->op) = node;
    return true;
}

bool model_adapt(Model *model, const Backend *backend, const AdaptOptions *options, Error *error) {
    Adapter adapter = {model, backend,        options,
                       error, STAGE_LOWERING, .misfits.arena = model->arena};
    adapter.target = (Target){accepts, respell, backend->name, &adapter, options->refusals};
    graph_visit(model->graph, find_misfits, &adapter.misfits);
    /* What this cannot convert is refused below, among all else. */
    if (backend->ignores_opset)
        model_convert_opset(model, NEWEST_OPSET, &(Error){0});
    if (!optimize(&adapter, false) || !model_lower_sequences(model, backend, error) ||
        !decompose(&adapter, STAGE_LOWERING))
        return false;
    if (options->only_lowers)
        return true;
    if (backend->absorbs_shuffles && !options->no_optimize && !model_absorb_shuffles(model, error))
        return false;
    for (int round = 0; round < MAX_ASSIGNMENTS; round++) {
        if (!assign_layouts(&adapter) || !decompose(&adapter, STAGE_VIEWS) ||
            !decompose(&adapter, STAGE_FINAL))
            return false;
        if (graph_visit(model->graph, is_laid_out, &adapter))
            return true;
    }
    return error_set(error, "%s has no operator that can move a value to the layout that it needs",
                     backend->name);
}
