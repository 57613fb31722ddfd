#include "quantize/smooth.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "quantize/probe.h"

#include <math.h>
#include <stdlib.h>

enum { SMOOTHING_SAMPLES = 8 };

/* The multiplication is worth its time once it gains a bit. */
static const double least_gain = 2;

/* The power of a channel's excess that goes to the weights: more than half, as large data also
 * magnify the rounding of the weights that they meet. */
static const double data_share = 0.8;

/* A tensor with channels along one axis, between floats and products. */
typedef struct Site {
    Value *data;
    int axis;
    LIST(const Layer *) readers;
    const Layer *maker; /* in place of readers: the product whose result it is */
    int place;          /* among the probe's outputs */
    double *peaks;      /* the largest magnitude in each channel */
} Site;

typedef LIST(Site *) Sites;

static int64_t channel_count(const Site *site) {
    return site->data->type.shape.dims[site->axis].constant;
}

static Site *add_site(Sites *sites, Value *data, int axis, Arena *arena) {
    Site *site = ARENA_NEW(arena, Site);
    *site = (Site){data, .axis = axis};
    site->peaks = ARENA_ARRAY(arena, double, channel_count(site));
    LIST_PUSH(arena, sites, site);
    return site;
}

/* Whether the product must round a result that is only read as floats. */
static bool rounds_for_floats(const Scheme *scheme, const Layer *layer) {
    const Value *result = layer_result(layer);
    return scheme->options->is_for_litert && layer->last == layer->adder &&
           !value_is_output(result) && !scheme->values[result->id].is_read_coded;
}

static Sites find_sites(const Scheme *scheme, Arena *arena) {
    Sites sites = {0};
    Site **by_value = ARENA_ARRAY(arena, Site *, scheme->model->value_count);
    LIST_EACH (layer, &scheme->layers) {
        Value *data = node_input(layer->node, 0);
        if (!layer->is_integer || layer->data_axis == NO_AXIS || layer_weights(layer)->rank != 2)
            continue;
        Value *result = layer_result(layer);
        if (rounds_for_floats(scheme, layer))
            add_site(&sites, result, result->type.shape.rank - 1, arena)->maker = layer;
        if (data->is_input || scheme_arrives_coded(scheme, data))
            continue;
        if (!by_value[data->id])
            by_value[data->id] = add_site(&sites, data, layer->data_axis, arena);
        Site *site = by_value[data->id];
        if (site->axis == layer->data_axis)
            LIST_PUSH(arena, &site->readers, layer);
    }
    return sites;
}

static bool find_peaks(const Scheme *scheme, const Sites *sites, Arena *arena, Error *error) {
    const QuantizeOptions *options = scheme->options;
    Builder builder = {.graph = scheme->model->graph, .error = error};
    int output_count = builder.graph->outputs.count;
    LIST_EACH (site, sites) {
        Value *sizes = build(&builder, "Abs", VALUES((*site)->data));
        (*site)->place = probe_watch_channels(&builder, "ReduceMax", sizes, (*site)->axis);
    }
    Session *session =
        error->failed ? NULL : session_create(scheme->model, &options->session, arena, error);
    int64_t count = integer_min(SMOOTHING_SAMPLES, options->samples->count);
    for (int64_t step = 0; session && step < count; step++) {
        const Tensor **outputs = probe_run(options, session, scheme->model,
                                           step * options->samples->count / count, arena, error);
        if (!outputs)
            return false;
        LIST_EACH (site, sites)
            for (int64_t i = 0; i < channel_count(*site); i++)
                (*site)->peaks[i] =
                    fmax((*site)->peaks[i], tensor_real(outputs[(*site)->place], i));
    }
    probe_drop_outputs(builder.graph, output_count);
    return session;
}

static int ascending(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* By what factor each size exceeds their median, or 1. */
static double *excesses(const double *sizes, int64_t count, Arena *arena) {
    double *result = ARENA_COPY(arena, double, sizes, count);
    qsort(result, count, sizeof *result, ascending);
    double median = result[count / 2];
    for (int64_t i = 0; i < count; i++)
        result[i] = median > 0 && isfinite(sizes[i]) ? fmax(1, sizes[i] / median) : 1;
    return result;
}

/* The largest weight that meets each channel, in steps of the scale that would cover them. */
static double *weight_peaks(const Site *site, Arena *arena) {
    double *peaks = ARENA_ARRAY(arena, double, channel_count(site));
    LIST_EACH (reader, &site->readers) {
        Weights across =
            weights_measure(layer_weights(*reader), 1 - (*reader)->channel_axis, arena);
        for (int64_t i = 0; i < channel_count(site); i++)
            peaks[i] = fmax(peaks[i], tensor_real(across.scales, i));
    }
    return peaks;
}

/* What each channel of the data is divided by; NULL if that gains too little. */
static double *find_factors(const Site *site, Arena *arena) {
    int64_t count = channel_count(site);
    double *factors = excesses(site->peaks, count, arena), gain = 1;
    const double *weights = excesses(weight_peaks(site, arena), count, arena);
    for (int64_t i = 0; i < count; i++) {
        factors[i] = site->maker ? factors[i] : pow(factors[i], data_share) / sqrt(weights[i]);
        gain = fmax(gain, fmax(factors[i], 1 / factors[i]));
    }
    return gain < least_gain ? NULL : factors;
}

/* Multiplies a constant input along one of its axes. */
static void scale_constant(Node *node, int input, int axis, const double *factors) {
    const Value *source = node_input(node, input);
    Tensor *scaled = tensor_copy(node->graph->model->arena, source->constant);
    int64_t inner = tensor_product(scaled, axis + 1, scaled->rank);
    float *real = scaled->data;
    for (int64_t outer = tensor_product(scaled, 0, axis); outer > 0; outer--)
        for (int64_t channel = 0; channel < scaled->dims[axis]; channel++)
            for (int64_t i = 0; i < inner; i++)
                *real++ *= (float)factors[channel];
    node_set_input(node, input, graph_add_constant(node->graph, source->name, scaled));
}

static Value *build_scaled_data(const Site *site, Node *before, const double *factors,
                                Error *error) {
    Builder builder = {before->graph, before, .error = error};
    int64_t dims[2] = {channel_count(site), 1};
    Tensor *vector = tensor_create(builder_arena(&builder), ELEMENT_FLOAT, dims,
                                   site->data->type.shape.rank - site->axis);
    tensor_store_reals(vector, 0, dims[0], factors);
    return build(&builder, "Mul", VALUES(site->data, build_constant(&builder, vector)));
}

static void smooth_operand(const Site *site, const double *factors, const double *inverses,
                           Error *error) {
    Value *smoothed = build_scaled_data(site, site->readers.items[0]->node, inverses, error);
    LIST_EACH (reader, &site->readers) {
        node_set_input((*reader)->node, 0, smoothed);
        scale_constant((*reader)->node, 1, 1 - (*reader)->channel_axis, factors);
    }
}

static void smooth_result(const Site *site, const double *factors, const double *inverses,
                          Error *error) {
    const Layer *layer = site->maker;
    const Tensor *bias = node_tensor(layer->adder, layer->bias);
    scale_constant(layer->node, 1, layer->channel_axis, inverses);
    if (bias)
        scale_constant(layer->adder, layer->bias, bias->rank - 1, inverses);
    Value *restored = build_scaled_data(site, layer->last->next, factors, error);
    if (error->failed)
        return;
    value_replace_uses(site->data, restored);
    node_set_input(restored->producer, 0, site->data);
}

static void smooth_site(const Site *site, Arena *arena, Error *error) {
    const double *factors = find_factors(site, arena);
    if (!factors)
        return;
    double *inverses = ARENA_ARRAY(arena, double, channel_count(site));
    for (int64_t i = 0; i < channel_count(site); i++)
        inverses[i] = 1 / factors[i];
    (site->maker ? smooth_result : smooth_operand)(site, factors, inverses, error);
}

const Model *model_smooth(const Model *model, const QuantizeOptions *options, Arena *arena,
                          Error *error) {
    Scheme scheme = scheme_create(model, options, NULL, NULL, arena);
    Sites sites = find_sites(&scheme, arena);
    if (!sites.count)
        return model;
    Arena *running = arena_create(arena);
    bool done = find_peaks(&scheme, &sites, running, error);
    arena_destroy(running);
    for (int i = 0; done && i < sites.count; i++)
        smooth_site(sites.items[i], arena, error);
    model_remove_dead(scheme.model);
    return error->failed ? NULL : scheme.model;
}
