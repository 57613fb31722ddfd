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

/* A tensor that products read along one axis. */
typedef struct Site {
    Value *data;
    int axis;
    LIST(const Layer *) readers;
    int place;     /* among the probe's outputs */
    double *peaks; /* the largest magnitude in each channel */
} Site;

typedef LIST(Site *) Sites;

static int64_t channel_count(const Site *site) {
    return site->data->type.shape.dims[site->axis].constant;
}

static Sites find_sites(const Scheme *scheme, Arena *arena) {
    Sites sites = {0};
    Site **by_value = ARENA_ARRAY(arena, Site *, scheme->model->value_count);
    LIST_EACH (layer, &scheme->layers) {
        Value *data = node_input(layer->node, 0);
        if (!layer->is_integer || layer->data_axis == NO_AXIS || layer_weights(layer)->rank != 2 ||
            data->is_input || scheme_arrives_coded(scheme, data))
            continue;
        Site *site = by_value[data->id];
        if (!site) {
            site = by_value[data->id] = ARENA_NEW(arena, Site);
            *site = (Site){data, .axis = layer->data_axis};
            site->peaks = ARENA_ARRAY(arena, double, channel_count(site));
            LIST_PUSH(arena, &sites, site);
        }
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
        factors[i] = pow(factors[i], data_share) / sqrt(weights[i]);
        gain = fmax(gain, fmax(factors[i], 1 / factors[i]));
    }
    return gain < least_gain ? NULL : factors;
}

static void scale_weights(Builder *builder, const Layer *layer, const double *factors) {
    Tensor *weights = tensor_copy(builder_arena(builder), layer_weights(layer));
    float *real = weights->data;
    for (int64_t row = 0; row < weights->dims[0]; row++)
        for (int64_t column = 0; column < weights->dims[1]; column++)
            *real++ *= (float)factors[layer->channel_axis ? row : column];
    const char *name = node_input(layer->node, layer->weights)->name;
    node_set_input(layer->node, layer->weights, graph_add_constant(builder->graph, name, weights));
}

static void smooth_site(const Site *site, const double *factors, Error *error) {
    Node *first = site->readers.items[0]->node;
    Builder builder = {first->graph, first, .error = error};
    int64_t dims[2] = {channel_count(site), 1};
    Tensor *inverses = tensor_create(builder_arena(&builder), ELEMENT_FLOAT, dims,
                                     site->data->type.shape.rank - site->axis);
    for (int64_t i = 0; i < dims[0]; i++)
        tensor_set_real(inverses, i, 1 / factors[i]);
    Value *smoothed =
        build(&builder, "Mul", VALUES(site->data, build_constant(&builder, inverses)));
    LIST_EACH (reader, &site->readers) {
        node_set_input((*reader)->node, 0, smoothed);
        scale_weights(&builder, *reader, factors);
    }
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
    for (int i = 0; done && i < sites.count; i++) {
        const double *factors = find_factors(sites.items[i], arena);
        if (factors)
            smooth_site(sites.items[i], factors, error);
    }
    model_remove_dead(scheme.model);
    return error->failed ? NULL : scheme.model;
}
