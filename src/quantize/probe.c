#include "quantize/probe.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

struct Probe {
    Scheme scheme;
    Session *session;
    Arena *arena;
    int value_count;
    /* Places among the outputs, or 0 for none: an output of the model itself is added again. */
    int *value_places, *mean_places;
};

static int add_output(Graph *graph, Value *value) {
    const char *name = string_format(graph->model->arena, "probe %d", graph->outputs.count);
    graph_add_output(graph, (Port){name, .type = value->type}, value);
    return graph->outputs.count - 1;
}

static void watch(Probe *probe, Value *value) {
    if (!probe->value_places[value->id])
        probe->value_places[value->id] = add_output(value->graph, value);
}

static void watch_coded(Probe *probe, Value *value) {
    if (value->id < probe->value_count && probe->scheme.values[value->id].is_coded)
        watch(probe, value);
}

int probe_watch_channels(Builder *builder, const char *reducer, Value *value, int axis) {
    int64_t others[MAX_RANK];
    int count = 0;
    for (int other = 0; other < value->type.shape.rank; other++)
        if (other != axis)
            others[count++] = other;
    if (count)
        value = build(builder, reducer, VALUES(value, build_integers(builder, others, count)));
    return add_output(builder->graph, value);
}

void probe_drop_outputs(Graph *graph, int kept) {
    while (graph->outputs.count > kept)
        node_set_input(graph->sink, --graph->outputs.count, NULL);
    graph->sink->input_count = kept;
}

static bool is_measured(const Layer *layer) {
    return layer->is_integer && layer->kernel->role != ROLE_SELECTING;
}

Probe *probe_create(const Model *model, const QuantizeOptions *options, Arena *arena,
                    Error *error) {
    Probe *probe = ARENA_NEW(arena, Probe);
    *probe = (Probe){scheme_create(model, options, NULL, NULL, arena), .arena = arena};
    const Scheme *scheme = &probe->scheme;
    Graph *graph = scheme->model->graph;
    probe->value_count = scheme->model->value_count;
    probe->value_places = ARENA_ARRAY(arena, int, probe->value_count);
    probe->mean_places = ARENA_ARRAY(arena, int, scheme->layers.count);
    LIST_EACH (input, &graph->inputs)
        watch_coded(probe, *input);
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            watch_coded(probe, node->outputs[i]);
    Builder builder = {.graph = graph, .error = error};
    bool corrects = !options->no_bias_correction && !options->weights_only;
    for (int position = 0; position < scheme->layers.count; position++) {
        const Layer *layer = &scheme->layers.items[position];
        if (is_measured(layer))
            watch(probe, layer_result(layer));
        if (corrects && layer->is_integer && layer->adder && layer->data_axis != NO_AXIS)
            probe->mean_places[position] = probe_watch_channels(
                &builder, "ReduceMean", node_input(layer->node, 0), layer->data_axis);
    }
    if (!error->failed)
        probe->session = session_create(scheme->model, &options->session, arena, error);
    return probe->session ? probe : NULL;
}

const Tensor **probe_run(const QuantizeOptions *options, Session *session, const Model *model,
                         int64_t sample, Arena *arena, Error *error) {
    const Tensor **inputs = samples_at(options->samples, sample, arena, error);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, model->graph->outputs.count);
    if (inputs && session_run(session, inputs, outputs, options->session.monitor, arena, error))
        return outputs;
    error_locate(error, "calibration sample %" PRId64, sample);
    return NULL;
}

static void record(const Probe *probe, const Tensor *const *outputs, Calibration *calibration) {
    const Scheme *scheme = &probe->scheme;
    for (int id = 0; id < probe->value_count; id++) {
        if (!scheme->values[id].is_coded || !probe->value_places[id])
            continue;
        if (!calibration->distributions[id])
            calibration->distributions[id] = ARENA_NEW(probe->arena, Distribution);
        distribution_add(calibration->distributions[id], outputs[probe->value_places[id]]);
    }
    for (int position = 0; position < scheme->layers.count; position++) {
        if (!probe->mean_places[position])
            continue;
        const Tensor *means = outputs[probe->mean_places[position]];
        int64_t count = tensor_count(means);
        if (!calibration->means[position])
            calibration->means[position] = ARENA_ARRAY(probe->arena, double, count);
        for (int64_t i = 0; i < count; i++) {
            double mean = ((const float *)means->data)[i]; /* NaN for an empty tensor */
            calibration->means[position][i] +=
                isfinite(mean) ? mean / (double)scheme->options->samples->count : 0;
        }
    }
}

bool probe_calibrate(Probe *probe, Calibration *calibration, Error *error) {
    const Scheme *scheme = &probe->scheme;
    const QuantizeOptions *options = scheme->options;
    *calibration = (Calibration){ARENA_ARRAY(probe->arena, Distribution *, probe->value_count),
                                 ARENA_ARRAY(probe->arena, double *, scheme->layers.count)};
    Arena *scratch = arena_create(probe->arena);
    for (int64_t sample = 0; sample < options->samples->count; sample++) {
        monitor_progress(options->session.monitor, "calibrating",
                         (double)sample / (double)options->samples->count);
        const Tensor **outputs =
            probe_run(options, probe->session, scheme->model, sample, scratch, error);
        if (!outputs)
            return false;
        record(probe, outputs, calibration);
        arena_reset(scratch);
    }
    arena_destroy(scratch);
    return true;
}

/* An output of the quantised model, and the one of the probe that it should equal. */
typedef struct Comparison {
    int expected;
    Noise *noise;
} Comparison;

typedef LIST(Comparison) Comparisons;

static bool compare_runs(Probe *probe, const Model *model, const Comparisons *comparisons,
                         int64_t count, Arena *arena, Error *error) {
    const QuantizeOptions *options = probe->scheme.options;
    Session *session = session_create(model, &options->session, arena, error);
    Arena *scratch = arena_create(arena);
    for (int64_t step = 0; session && step < count; step++) {
        int64_t sample = step * options->samples->count / count;
        const Tensor **expected =
            probe_run(options, probe->session, probe->scheme.model, sample, scratch, error);
        const Tensor **actual =
            expected ? probe_run(options, session, model, sample, scratch, error) : NULL;
        if (!actual)
            return false;
        for (int i = 0; i < comparisons->count; i++)
            noise_add(comparisons->items[i].noise, expected[comparisons->items[i].expected],
                      actual[i]);
        arena_reset(scratch);
    }
    return session;
}

bool probe_measure(Probe *probe, const Scheme *scheme, const RewrittenLayer *rewritten,
                   int64_t count, Noise *outputs, Noise *layers, Error *error) {
    Arena *arena = arena_create(probe->arena);
    Graph *graph = scheme->model->graph;
    int output_count = graph->outputs.count;
    Comparisons comparisons = {0};
    for (int i = 0; i < output_count; i++)
        LIST_PUSH(arena, &comparisons, (Comparison){i, &outputs[i]});
    for (int position = 0; layers && position < scheme->layers.count; position++) {
        const Layer *layer = &probe->scheme.layers.items[position];
        if (!is_measured(layer))
            continue;
        add_output(graph, rewritten[position].result);
        LIST_PUSH(arena, &comparisons,
                  (Comparison){probe->value_places[layer_result(layer)->id], &layers[position]});
    }
    bool done = compare_runs(probe, scheme->model, &comparisons, count, arena, error);
    probe_drop_outputs(graph, output_count);
    arena_destroy(arena);
    return done;
}
