#include "quantize/smooth.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "ops/moving_parts.h"
#include "quantize/probe.h"
#include "runtime/constants.h"

#include <math.h>
#include <stdlib.h>

enum { SMOOTHING_SAMPLES = 8 };

/* The multiplication is worth its time once it gains a bit. */
static const double least_gain = 2;

/* A channel whose products reach so many times those of the median one is multiplied in floats. */
static const double least_excess_in_floats = 8;

/* A tensor with channels along one axis, between floats and products. */
typedef struct Site {
    Value *data;
    int axis;
    LIST(const Layer *) readers;
    bool leads_to_integers; /* through one of those */
    const Layer *maker;     /* in place of readers: the product whose result it is */
    int place;              /* among the probe's outputs */
    double *peaks;          /* the largest magnitude in each channel */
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

static bool is_matrix_product(const Layer *layer) {
    return layer->is_integer && layer->data_axis != NO_AXIS && layer_weights(layer)->rank == 2;
}

static bool gives_to_floats(const Scheme *scheme, const Layer *layer) {
    const Value *result = layer_result(layer);
    return (layer->last == layer->node || layer->last == layer->adder) &&
           !value_is_output(result) && !scheme->values[result->id].is_read_coded;
}

static Sites find_operands(const Scheme *scheme, Arena *arena) {
    Sites sites = {0};
    Site **by_value = ARENA_ARRAY(arena, Site *, scheme->model->value_count);
    LIST_EACH (layer, &scheme->layers) {
        Value *data = node_input(layer->node, 0);
        if (!is_matrix_product(layer) || data->is_input || scheme_arrives_coded(scheme, data))
            continue;
        if (!by_value[data->id])
            by_value[data->id] = add_site(&sites, data, layer->data_axis, arena);
        Site *site = by_value[data->id];
        if (site->axis != layer->data_axis)
            continue;
        LIST_PUSH(arena, &site->readers, layer);
        site->leads_to_integers |= !gives_to_floats(scheme, layer);
    }
    return sites;
}

static Sites find_results(const Scheme *scheme, Arena *arena) {
    Sites sites = {0};
    LIST_EACH (layer, &scheme->layers) {
        Value *result = layer_result(layer);
        if (is_matrix_product(layer) && gives_to_floats(scheme, layer) &&
            (layer->adder || !node_input(layer->node, 2)))
            add_site(&sites, result, value_rank(result) - 1, arena)->maker = layer;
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

static bool is_worth_scaling(const double *factors, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (factors[i] >= least_gain || factors[i] <= 1 / least_gain)
            return true;
    return false;
}

/* Zero stays zero. */
static double *inverses_of(const double *factors, int64_t count, Arena *arena) {
    double *inverses = ARENA_ARRAY(arena, double, count);
    for (int64_t i = 0; i < count; i++)
        inverses[i] = factors[i] ? 1 / factors[i] : 0;
    return inverses;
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

/* Makes the readers of a result read `changed`, which is computed from it. */
static void insert_after(Value *result, Value *changed) {
    if (!changed->producer)
        return;
    value_replace_uses(result, changed);
    node_set_input(changed->producer, 0, result);
}

typedef LIST(int64_t) Channels;

/* Those with the largest products, which `sizes` gives as multiples of the median. */
static Channels find_outliers(const Site *site, const double *sizes, Arena *arena) {
    int64_t count = channel_count(site);
    double *sorted = ARENA_COPY(arena, double, sizes, count);
    qsort(sorted, count, sizeof *sorted, ascending);
    double least = fmax(least_excess_in_floats, sorted[count - 1 - count / SIDE_PRODUCT_SHARE]);
    Channels outliers = {0};
    for (int64_t i = 0; i < count && !site->leads_to_integers; i++)
        if (sizes[i] > least)
            LIST_PUSH(arena, &outliers, i);
    return outliers;
}

/* Adds to each reader's result what these channels give to it. */
static void add_side_products(const Site *site, const Channels *channels, Error *error) {
    Node *first = site->readers.items[0]->node;
    Builder builder = {first->graph, first, .error = error};
    Value *positions = build_integers(&builder, channels->items, channels->count);
    Value *data = build_gather(&builder, site->data, positions, site->axis);
    LIST_EACH (reader, &site->readers) {
        const Layer *layer = *reader;
        builder.before = layer->last->next;
        Value *rows =
            build_gather(&builder, node_input(layer->node, 1), positions, 1 - layer->channel_axis);
        if (error->failed ||
            !node_compute_constants(rows->producer, NULL, builder_arena(&builder), error))
            return;
        Values operands = VALUES(data, build_constant(&builder, rows->constant));
        Value *side = build_like(&builder, layer->node, operands, NO_ATTRIBUTES)[0];
        insert_after(layer_result(layer),
                     build(&builder, "Add", VALUES(layer_result(layer), side)));
    }
}

static void smooth_operand(const Site *site, Arena *arena, Error *error) {
    int64_t count = channel_count(site);
    double *factors = excesses(site->peaks, count, arena);
    double *products = ARENA_ARRAY(arena, double, count);
    const double *weights = excesses(weight_peaks(site, arena), count, arena);
    for (int64_t i = 0; i < count; i++) {
        products[i] = factors[i] * weights[i];
        factors[i] = sqrt(factors[i] / weights[i]);
    }
    Channels outliers = find_outliers(site, products, arena);
    LIST_EACH (channel, &outliers)
        factors[*channel] = 0;
    if (!is_worth_scaling(factors, count))
        return;
    if (outliers.count)
        add_side_products(site, &outliers, error);
    Value *smoothed = build_scaled_data(site, site->readers.items[0]->node,
                                        inverses_of(factors, count, arena), error);
    LIST_EACH (reader, &site->readers) {
        node_set_input((*reader)->node, 0, smoothed);
        scale_constant((*reader)->node, 1, 1 - (*reader)->channel_axis, factors);
    }
}

static void smooth_result(const Site *site, Arena *arena, Error *error) {
    const double *factors = excesses(site->peaks, channel_count(site), arena);
    if (!is_worth_scaling(factors, channel_count(site)))
        return;
    const double *inverses = inverses_of(factors, channel_count(site), arena);
    const Layer *layer = site->maker;
    const Tensor *bias = layer->adder ? node_tensor(layer->adder, layer->bias) : NULL;
    scale_constant(layer->node, 1, layer->channel_axis, inverses);
    if (bias)
        scale_constant(layer->adder, layer->bias, bias->rank - 1, inverses);
    insert_after(site->data, build_scaled_data(site, layer->last->next, factors, error));
}

typedef Sites (*SiteFinder)(const Scheme *scheme, Arena *arena);
typedef void (*Smoother)(const Site *site, Arena *arena, Error *error);

static const Model *smooth_sites(const Model *model, SiteFinder find, Smoother smooth,
                                 const QuantizeOptions *options, Arena *arena, Error *error) {
    Scheme scheme = scheme_create(model, options, NULL, NULL, arena);
    Sites sites = find(&scheme, arena);
    if (!sites.count)
        return model;
    Arena *running = arena_create(arena);
    bool done = find_peaks(&scheme, &sites, running, error);
    arena_destroy(running);
    for (int i = 0; done && i < sites.count; i++)
        smooth(sites.items[i], arena, error);
    model_remove_dead(scheme.model);
    return error->failed ? NULL : scheme.model;
}

const Model *model_smooth(const Model *model, const QuantizeOptions *options, Arena *arena,
                          Error *error) {
    model = smooth_sites(model, find_operands, smooth_operand, options, arena, error);
    return model && options->is_for_litert
               ? smooth_sites(model, find_results, smooth_result, options, arena, error)
               : model;
}
