#include "quantize/probe.h"

#include "base/text.h"
#include "ops/operands.h"

#include <inttypes.h>
#include <math.h>

struct Probe {
    Scheme scheme;
    Session *session;
    Arena *arena;
    Arena *scratch; /* of one sample's runs */
    int value_count;
    /* Places among the outputs, or 0 for none: an output of the model itself is added again. */
    int *value_places, *mean_places;
};

static int add_output(Graph *graph, Value *value) {
    const char *name = string_format(graph->model->arena, "probe %d", graph->outputs.count);
    graph_add_output(graph, (Port){name, .type = value->type}, value);
    return graph->outputs.count - 1;
}

/* The order of the elements matters to nobody, so they come as the runtime holds them. */
static int add_output_channels_last(Builder *builder, Value *value) {
    int64_t permutation[MAX_RANK] = {0};
    int rank = value_rank(value);
    for (int axis = 1; axis < rank; axis++)
        permutation[axis] = axis < rank - 1 ? axis + 1 : 1;
    return add_output(builder->graph,
                      rank > 3 ? build_transpose(builder, value, permutation, rank) : value);
}

static void watch(Probe *probe, Builder *builder, Value *value) {
    if (!probe->value_places[value->id])
        probe->value_places[value->id] = add_output_channels_last(builder, value);
}

static void watch_coded(Probe *probe, Builder *builder, Value *value) {
    if (value->id < probe->value_count && probe->scheme.values[value->id].is_coded)
        watch(probe, builder, value);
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
    *probe = (Probe){scheme_create(model, options, NULL, NULL, arena), .arena = arena,
                     .scratch = arena_create(arena)};
    const Scheme *scheme = &probe->scheme;
    Graph *graph = scheme->model->graph;
    probe->value_count = scheme->model->value_count;
    probe->value_places = ARENA_ARRAY(arena, int, probe->value_count);
    probe->mean_places = ARENA_ARRAY(arena, int, scheme->layers.count);
    Builder builder = {.graph = graph, .error = error};
    LIST_EACH (input, &graph->inputs)
        watch_coded(probe, &builder, *input);
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            watch_coded(probe, &builder, node->outputs[i]);
    bool corrects = !options->no_bias_correction && !options->weights_only;
    for (int position = 0; position < scheme->layers.count; position++) {
        const Layer *layer = &scheme->layers.items[position];
        if (is_measured(layer))
            watch(probe, &builder, layer_result(layer));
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

/* A distribution, and the place among the probe's outputs of what it counts. */
typedef struct Tally {
    Distribution *distribution;
    int place;
} Tally;

typedef struct Counting {
    LIST(Tally) tallies;
    const Tensor **outputs;
} Counting;

static void count_tensor(void *job, int64_t task, int thread) {
    (void)thread;
    const Counting *counting = job;
    const Tally *tally = &counting->tallies.items[task];
    distribution_add(tally->distribution, counting->outputs[tally->place]);
}

static void add_means(const Probe *probe, const Tensor *const *outputs, Calibration *calibration) {
    const Scheme *scheme = &probe->scheme;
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
    Counting counting = {0};
    for (int id = 0; id < probe->value_count; id++) {
        if (!scheme->values[id].is_coded || !probe->value_places[id])
            continue;
        calibration->distributions[id] = ARENA_NEW(probe->arena, Distribution);
        LIST_PUSH(probe->arena, &counting.tallies,
                  (Tally){calibration->distributions[id], probe->value_places[id]});
    }
    Arena *scratch = probe->scratch;
    for (int64_t sample = 0; sample < options->samples->count; sample++) {
        monitor_progress(options->session.monitor, "calibrating",
                         (double)sample / (double)options->samples->count);
        counting.outputs =
            probe_run(options, probe->session, scheme->model, sample, scratch, error);
        if (!counting.outputs)
            return false;
        thread_pool_run(options->session.pool, counting.tallies.count, count_tensor, &counting);
        add_means(probe, counting.outputs, calibration);
        arena_recycle(scratch);
    }
    return true;
}

/* An output of the quantised model, and the one of the probe that it should equal. */
typedef struct Comparison {
    int expected;
    Noise *noise;
} Comparison;

typedef struct Comparing {
    LIST(Comparison) comparisons; /* one for each output of the quantised model */
    const Tensor **expected, **actual;
} Comparing;

static void compare_tensor(void *job, int64_t task, int thread) {
    (void)thread;
    const Comparing *comparing = job;
    const Comparison *comparison = &comparing->comparisons.items[task];
    noise_add(comparison->noise, comparing->expected[comparison->expected],
              comparing->actual[task]);
}

static bool compare_runs(Probe *probe, const Model *model, Comparing *comparing, int64_t count,
                         Arena *arena, Error *error) {
    const QuantizeOptions *options = probe->scheme.options;
    Session *session = session_create(model, &options->session, arena, error);
    Arena *scratch = probe->scratch;
    for (int64_t step = 0; session && step < count; step++) {
        int64_t sample = step * options->samples->count / count;
        comparing->expected =
            probe_run(options, probe->session, probe->scheme.model, sample, scratch, error);
        if (!comparing->expected ||
            !(comparing->actual = probe_run(options, session, model, sample, scratch, error)))
            return false;
        thread_pool_run(options->session.pool, comparing->comparisons.count, compare_tensor,
                        comparing);
        arena_recycle(scratch);
    }
    return session;
}

bool probe_measure(Probe *probe, const Scheme *scheme, const RewrittenLayer *rewritten,
                   int64_t count, Noise *outputs, Noise *layers, Error *error) {
    Arena *arena = arena_create(probe->arena);
    Graph *graph = scheme->model->graph;
    int output_count = graph->outputs.count;
    Builder builder = {.graph = graph, .error = error};
    Comparing comparing = {0};
    for (int i = 0; i < output_count; i++)
        LIST_PUSH(arena, &comparing.comparisons, (Comparison){i, &outputs[i]});
    for (int position = 0; layers && position < scheme->layers.count; position++) {
        const Layer *layer = &probe->scheme.layers.items[position];
        if (!is_measured(layer))
            continue;
        add_output_channels_last(&builder, rewritten[position].result);
        LIST_PUSH(arena, &comparing.comparisons,
                  (Comparison){probe->value_places[layer_result(layer)->id], &layers[position]});
    }
    bool done =
        !error->failed && compare_runs(probe, scheme->model, &comparing, count, arena, error);
    probe_drop_outputs(graph, output_count);
    arena_destroy(arena);
    return done;
}
