/* From a graph to layers and views. */
#include "schedule/workload.h"

#include "base/text.h"
#include "ops/training.h"
#include "schedule/preparation.h"

typedef struct Importer {
    Workload *workload;
    NodeNotes *notes; /* NULL where the graph is taken as it stands */
    Arena *arena;
    Error *error;
    Work **works;     /* by value id */
    bool *is_forward; /* by node id */
    LIST(Work *) inputs;
    const Node *optimizer;
} Importer;

static bool is_needed(const Value *value) {
    return !value->is_omitted && (value->uses || !value->port);
}

static void mark_forward(void *user, Value *value) {
    if (value->producer)
        ((Importer *)user)->is_forward[value->producer->id] = true;
}

/* The forward pass is what the outputs need, other than those of the accumulators. */
static void find_phases(Importer *importer, const Graph *graph) {
    for (int output = 0; output < graph->outputs.count; output++)
        if (!node_accumulates(graph_output(graph, output)->producer))
            mark_forward(importer, graph_output(graph, output));
    for (const Node *node = graph->last; node; node = node->previous) {
        importer->workload->is_training |= node_accumulates(node);
        if (importer->is_forward[node->id])
            node_visit_reads(node, mark_forward, importer);
    }
}

/* A sequence is a view that stands for all of the tensors that went into it. */
static Work *add_work(Importer *importer, const Value *value) {
    if (value->type.item && value->producer) {
        Work *work = workload_add(importer->workload, "", &(Shape){0}, 0);
        work->is_view = true;
        return importer->works[value->id] = work;
    }
    if (!type_is_static(&value->type)) {
        error_set(importer->error, "the size of %s is not known: it is %s",
                  value_label(value, importer->arena), type_text(&value->type, importer->arena));
        if (value->producer && !value->producer->op)
            error_note(importer->error, "its operator, %s, is unknown",
                       string_printable(importer->arena, value->producer->op_type));
        error_note(importer->error,
                   "give sizes with --shape or --set, or cut the graph before it with --outputs");
        return NULL;
    }
    const char *name =
        value->name
            ? value->name
            : string_format(importer->arena, "%s_%d",
                            value->producer ? value->producer->op_type : "constant", value->id);
    return importer->works[value->id] = workload_add(importer->workload, name, &value->type.shape,
                                                     element_bits(value->type.element));
}

static Work *work_of(Importer *importer, const Value *value) {
    return importer->works[value->id] ? importer->works[value->id] : add_work(importer, value);
}

static void collect_read(void *user, Value *value) {
    Importer *importer = user;
    Work *work = work_of(importer, value);
    LIST_PUSH(importer->arena, &importer->inputs, work);
}

/* Sizes and other small integers that are known beforehand are no data to move. */
static void collect_data(void *user, Value *value) {
    if (!((Importer *)user)->notes || !value_has_contents(value))
        collect_read(user, value);
}

/* The node's reads, by input number if it has a map. One that gives a known result without a map,
 * such as Shape, reads nothing that is not known. */
static void collect_inputs(Importer *importer, const Node *node, const IndexMap *map, bool known) {
    importer->inputs.count = 0;
    if (!map && !known) {
        node_visit_reads(node, collect_data, importer);
        return;
    }
    for (int input = 0; input < node->input_count; input++) {
        Value *value = node_input(node, input);
        if (value && (map || value_is_known(value)))
            collect_read(importer, value);
        else
            LIST_PUSH(importer->arena, &importer->inputs, NULL);
    }
}

static Layer *add_layer(Importer *importer, const Node *node, Work *work) {
    Layer *layer = workload_add_layer(importer->workload, work);
    const NodeNote *note = importer->notes ? node_notes_find(importer->notes, node) : NULL;
    layer->op_type = node->op_type;
    layer->node_name = note ? note->name : node->name;
    layer->file_op_type = note ? note->op_type : node->op_type;
    layer->id = note ? note->id : -1;
    layer->widths = note ? note->widths : (Widths){0};
    bool is_backward = importer->workload->is_training && !importer->is_forward[node->id];
    layer->phase = is_backward ? PHASE_BACKWARD : PHASE_FORWARD;
    return layer;
}

/* An element-wise layer that overwrites `inputs[0]` in DRAM. */
static Work *add_update(Importer *importer, const Node *node, const char *op_type, const char *name,
                        Work *const *inputs, int input_count) {
    const Shape *shape = &inputs[0]->shape;
    Work *work = workload_add(importer->workload, name, shape, inputs[0]->element_bits);
    IndexMap *map = index_map_create(importer->arena, node->graph->model->symbols, shape, false);
    for (int input = 0; input < input_count; input++)
        index_map_add_reshape(map, input, &inputs[input]->shape);
    work_connect(importer->workload, work, map, inputs, input_count);
    Layer *layer = add_layer(importer, node, work);
    layer->op_type = layer->file_op_type = op_type;
    layer->phase = PHASE_UPDATE;
    layer->is_result = layer->is_in_place = true;
    return work;
}

/* Each of the optimizer's moments follows the gradient, and the weights follow them. */
static void add_optimizer_step(Importer *importer, const Node *node, Work *gradient,
                               Work *weights) {
    const char *op_type = importer->optimizer->op_type;
    int moment_count = optimizer_moment_count(importer->optimizer);
    Work *inputs[1 + MAX_MOMENTS] = {weights, gradient};
    for (int moment = 0; moment < moment_count; moment++) {
        const char *name = string_format(importer->arena, "%s.moment%d", weights->name, moment + 1);
        Work *old =
            workload_add(importer->workload, name, &gradient->shape, gradient->element_bits);
        inputs[1 + moment] =
            add_update(importer, node, op_type, name, (Work *[]){old, gradient}, 2);
    }
    add_update(importer, node, op_type, string_format(importer->arena, "%s.updated", weights->name),
               inputs, moment_count ? 1 + moment_count : 2);
}

/* The weights whose gradient the accumulator's buffer holds; the exporter names it after them. */
static Work *find_weights(Importer *importer, const Node *node, const Work *buffer) {
    const char *name = accumulator_weights_name(node, importer->arena);
    LIST_EACH (input, &node->graph->inputs) {
        const Value *value = *input;
        if (value->name && string_equal(value->name, name) &&
            shape_equal(&value->type.shape, &buffer->shape))
            return work_of(importer, value);
    }
    return workload_add(importer->workload, name, &buffer->shape, buffer->element_bits);
}

static bool import_accumulator(Importer *importer, const Node *node) {
    Work *inputs[] = {work_of(importer, node_input(node, 0)),
                      work_of(importer, node_input(node, 1))};
    if (importer->error->failed)
        return false;
    Work *sum = add_update(importer, node, node->op_type, inputs[0]->name, inputs, 2);
    for (int output = 0; output < node->output_count; output++)
        if (shape_equal(&node->outputs[output]->type.shape, &sum->shape))
            importer->works[node->outputs[output]->id] = sum;
    if (importer->optimizer)
        add_optimizer_step(importer, node, sum, find_weights(importer, node, sum));
    return true;
}

static bool import_output(Importer *importer, const Node *node, int output) {
    const Value *value = node->outputs[output];
    bool is_empty = type_is_static(&value->type) && dim_is(shape_count(&value->type.shape), 0);
    if (!is_needed(value) ||
        (importer->notes && (value_is_known(value) || is_empty || !value->uses)))
        return true;
    const IndexMap *map = node_index_map(node, output, importer->arena);
    collect_inputs(importer, node, map, value_is_known(value));
    if (importer->error->failed)
        return false;
    Work *work = add_work(importer, value);
    if (!work)
        return false;
    work->is_view |= map && map->is_view;
    if (!work_connect(importer->workload, work, map, importer->inputs.items,
                      importer->inputs.count))
        return error_set(importer->error, "%s depends on a value that only running can give",
                         node_label(node, importer->arena));
    if (!work->is_view)
        add_layer(importer, node, work);
    return true;
}

static void mark_results(Importer *importer, const Graph *graph) {
    const Workload *workload = importer->workload;
    bool *is_output = ARENA_ARRAY(importer->arena, bool, workload->works.count);
    for (int output = 0; output < graph->outputs.count; output++)
        if (importer->works[graph_output(graph, output)->id])
            is_output[importer->works[graph_output(graph, output)->id]->number] = true;
    for (int number = workload->works.count - 1; number >= 0; number--) {
        Work *work = workload->works.items[number];
        if (is_output[number] && work->layer)
            work->layer->is_result = true;
        for (int input = 0; is_output[number] && work->is_view && input < work->inputs.count;
             input++)
            if (work->inputs.items[input])
                is_output[work->inputs.items[input]->number] = true;
    }
}

static Workload *import_graph(const Model *model, NodeNotes *notes, const Node *optimizer,
                              Arena *arena, Error *error) {
    Importer importer = {ARENA_NEW(arena, Workload),
                         notes,
                         arena,
                         error,
                         .works = ARENA_ARRAY(arena, Work *, model->value_count),
                         .is_forward = ARENA_ARRAY(arena, bool, model->node_count),
                         .optimizer = optimizer};
    *importer.workload = (Workload){.source = model->source, .arena = arena};
    find_phases(&importer, model->graph);
    GRAPH_EACH_NODE (node, model->graph) {
        if (notes && node_accumulates(node)) {
            import_accumulator(&importer, node);
        } else if (node->input_count || node_subgraph(node, 0)) {
            for (int output = 0; output < node->output_count && !error->failed; output++)
                import_output(&importer, node, output);
        }
        if (error->failed)
            return NULL;
    }
    mark_results(&importer, model->graph);
    return importer.workload;
}

Workload *workload_of_graph(Model *model, Arena *arena, Error *error) {
    return graph_settle_sizes(model->graph, error) ? import_graph(model, NULL, NULL, arena, error)
                                                   : NULL;
}

static const Node *find_optimizer(const Model *model) {
    GRAPH_EACH_NODE (node, model->graph) {
        if (optimizer_moment_count(node) >= 0)
            return node;
    }
    return NULL;
}

Workload *workload_to_run(Model *model, NodeNotes *notes, const Model *optimizer, Arena *arena,
                          Error *error) {
    const Node *step = optimizer ? find_optimizer(optimizer) : NULL;
    if (find_optimizer(model))
        error_set(error, "an optimizer's graph holds no sizes: schedule the training model, and "
                         "give this file as --optimizer");
    if (optimizer && !step)
        error_set(error, "%s holds no AdamWOptimizer or SGDOptimizerV2", optimizer->source);
    if (error->failed || !model_prepare_to_run(model, notes, arena, error))
        return NULL;
    Workload *workload = import_graph(model, notes, step, arena, error);
    if (workload && step && !workload->is_training)
        error_set(error, "it accumulates no gradient for the optimizer to apply");
    return error->failed ? NULL : workload;
}
