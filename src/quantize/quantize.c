#include "quantize/quantize.h"

#include "base/integer.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "quantize/prepare.h"
#include "quantize/probe.h"

#include <math.h>
#include <stdlib.h>

/* On how many samples errors are measured: to report them, to hold them to a budget, and to rank
 * the layers. */
enum { REPORTED_SAMPLES = 8, BUDGETED_SAMPLES = 64, RANKING_SAMPLES = 4 };

typedef struct Quantizer {
    const Model *model;
    const QuantizeOptions *options;
    Layers layers; /* of the scheme with nothing kept */
    bool *is_kept, *is_asked;
    Probe *probe;
    Calibration calibration;
    Arena *arena;
    Error *error;
} Quantizer;

static bool keep_named(Quantizer *quantizer, const char *name) {
    bool found = false;
    for (int position = 0; position < quantizer->layers.count; position++)
        if (layer_is_called(&quantizer->layers.items[position], name))
            found = quantizer->is_kept[position] = quantizer->is_asked[position] = true;
    Suggestion suggestion = {.typed = name};
    GRAPH_EACH_NODE (node, quantizer->model->graph) {
        found |= string_equal(node->name, name) || string_equal(node->op_type, name);
        suggestion_consider(&suggestion, node->name);
        suggestion_consider(&suggestion, node->op_type);
    }
    if (found)
        return true;
    error_set(quantizer->error, "there is no node %s to keep in float%s",
              string_quote(quantizer->arena, name), suggestion_text(&suggestion, quantizer->arena));
    return error_note(quantizer->error,
                      "it may have been folded into another; the report names the layers");
}

static bool has_weights(const Layer *layer) {
    return layer->is_integer && layer->weights >= 0;
}

static int64_t samples_up_to(const Quantizer *quantizer, int64_t most) {
    return integer_min(most, quantizer->options->samples->count);
}

/* The error of the worst output with these layers in float. */
static bool try_keeping(Quantizer *quantizer, const bool *is_kept, int64_t samples, double *worst) {
    Arena *arena = arena_create(quantizer->arena);
    Scheme scheme = scheme_create(quantizer->model, quantizer->options, &quantizer->calibration,
                                  is_kept, arena);
    int count = scheme.model->graph->outputs.count;
    Noise *outputs = ARENA_ARRAY(arena, Noise, count);
    bool done = scheme_apply(&scheme, quantizer->error) &&
                probe_measure(quantizer->probe, &scheme, NULL, samples_up_to(quantizer, samples),
                              outputs, NULL, quantizer->error);
    *worst = 0;
    for (int i = 0; i < count; i++)
        *worst = fmax(*worst, noise_error(outputs[i]));
    arena_destroy(arena);
    return done;
}

typedef struct Suspect {
    int layer;
    double error;
} Suspect;

typedef LIST(Suspect) Suspects;

static int worst_first(const void *a, const void *b) {
    const Suspect *left = a, *right = b;
    return left->error > right->error   ? -1
           : left->error < right->error ? 1
                                        : left->layer - right->layer;
}

/* Ranks the layers with weights by the final error that each causes as the only one in integers. */
static bool rank_layers(Quantizer *quantizer, Suspects *suspects) {
    const Layers *layers = &quantizer->layers;
    bool *is_kept = ARENA_COPY(quantizer->arena, bool, quantizer->is_kept, layers->count);
    for (int position = 0; position < layers->count; position++)
        if (has_weights(&layers->items[position]) && !is_kept[position]) {
            LIST_PUSH(quantizer->arena, suspects, (Suspect){.layer = position});
            is_kept[position] = true;
        }
    for (int i = 0; i < suspects->count; i++) {
        Suspect *suspect = &suspects->items[i];
        monitor_progress(quantizer->options->session.monitor, "ranking layers",
                         (double)i / suspects->count);
        is_kept[suspect->layer] = false;
        if (!try_keeping(quantizer, is_kept, RANKING_SAMPLES, &suspect->error))
            return false;
        is_kept[suspect->layer] = true;
    }
    if (suspects->count)
        qsort(suspects->items, suspects->count, sizeof *suspects->items, worst_first);
    return true;
}

static void keep_worst(Quantizer *quantizer, const Suspects *suspects, int count) {
    for (int i = 0; i < suspects->count; i++)
        quantizer->is_kept[suspects->items[i].layer] = i < count;
}

/* Bisects for the fewest of the worst layers that must stay in float. */
static bool meet_budget(Quantizer *quantizer, double budget) {
    double error = 0;
    Suspects suspects = {0};
    if (!try_keeping(quantizer, quantizer->is_kept, BUDGETED_SAMPLES, &error))
        return false;
    if (error <= budget)
        return true;
    if (!rank_layers(quantizer, &suspects))
        return false;
    int too_few = 0, enough = suspects.count;
    double least = error;
    while (enough - too_few > 1) {
        int count = (too_few + enough) / 2;
        keep_worst(quantizer, &suspects, count);
        if (!try_keeping(quantizer, quantizer->is_kept, BUDGETED_SAMPLES, &error))
            return false;
        *(error <= budget ? &enough : &too_few) = count;
        least = fmin(least, error);
    }
    keep_worst(quantizer, &suspects, enough);
    return enough < suspects.count ||
           error_set(quantizer->error,
                     "no layer can be quantised within an error of %g; the least found is %.3g",
                     budget, least);
}

/* Before the scheme is applied, while its layers are still chains. */
static LayerReport *describe_layers(const Quantizer *quantizer, const Scheme *scheme) {
    LayerReport *reports = ARENA_ARRAY(quantizer->arena, LayerReport, scheme->layers.count);
    for (int position = 0; position < scheme->layers.count; position++) {
        const Layer *layer = &scheme->layers.items[position];
        bool is_kept = quantizer->is_kept[position] && quantizer->layers.items[position].is_integer;
        if (!is_kept && (!layer->is_integer || layer->kernel->role == ROLE_SELECTING))
            continue;
        LayerState kept = quantizer->is_asked[position] ? LAYER_KEPT : LAYER_OVER_BUDGET;
        reports[position] =
            (LayerReport){layer_name(layer), layer_operators(layer, quantizer->arena),
                          .state = is_kept ? kept : LAYER_INTEGER};
    }
    return reports;
}

static void list_float_operators(const Scheme *scheme, Quantization *result, Arena *arena) {
    bool *is_integer = ARENA_ARRAY(arena, bool, scheme->model->node_count);
    LIST_EACH (layer, &scheme->layers)
        for (const Node *node = layer->node; node; node = layer_next_node(layer, node))
            is_integer[node->id] = layer->is_integer;
    Table listed = {.arena = arena};
    GRAPH_EACH_NODE (node, scheme->model->graph) {
        if (is_integer[node->id] || !node->output_count || !value_is_float(node->outputs[0]) ||
            table_get_name(&listed, node->op_type))
            continue;
        *table_name_slot(&listed, node->op_type) = node;
        LIST_PUSH(arena, &result->float_operators, node->op_type);
    }
}

static bool finish(Quantizer *quantizer, Quantization *result) {
    const QuantizeOptions *options = quantizer->options;
    Arena *arena = quantizer->arena;
    monitor_progress(options->session.monitor, "quantising", 0);
    Scheme scheme = scheme_create(quantizer->model, options, &quantizer->calibration,
                                  quantizer->is_kept, arena);
    LayerReport *reports = describe_layers(quantizer, &scheme);
    *result = (Quantization){.model = scheme.model};
    if (!options->weights_only)
        list_float_operators(&scheme, result, arena);
    const RewrittenLayer *rewritten = scheme_apply(&scheme, quantizer->error);
    if (!rewritten)
        return false;
    Noise *noises = ARENA_ARRAY(arena, Noise, scheme.layers.count);
    if (options->samples) {
        result->outputs = ARENA_ARRAY(arena, Noise, scheme.model->graph->outputs.count);
        result->measured =
            samples_up_to(quantizer, options->max_error ? BUDGETED_SAMPLES : REPORTED_SAMPLES);
        if (!probe_measure(quantizer->probe, &scheme, rewritten, result->measured, result->outputs,
                           noises, quantizer->error))
            return false;
    }
    for (int position = 0; position < scheme.layers.count; position++) {
        reports[position].weights = rewritten[position].weights;
        reports[position].result = noises[position];
        if (reports[position].name)
            LIST_PUSH(arena, &result->layers, reports[position]);
    }
    scheme_expose_integers(&scheme, result);
    model_remove_dead(scheme.model);
    return true;
}

static bool check_layers(const Quantizer *quantizer) {
    LIST_EACH (layer, &quantizer->layers)
        if (layer->is_integer)
            return true;
    error_set(quantizer->error, "there is nothing to quantise");
    return error_note(quantizer->error, "its main graph has no convolution, matrix product or "
                                        "embedding with float32 weights");
}

bool model_quantize(const Model *model, const QuantizeOptions *options, Quantization *result,
                    Arena *arena, Error *error) {
    Quantizer quantizer = {quantize_prepare(model, options, arena, error), options, .arena = arena,
                           .error = error};
    if (!quantizer.model)
        return false;
    quantizer.layers = scheme_create(quantizer.model, options, NULL, NULL, arena).layers;
    quantizer.is_kept = ARENA_ARRAY(arena, bool, quantizer.layers.count);
    quantizer.is_asked = ARENA_ARRAY(arena, bool, quantizer.layers.count);
    if (!check_layers(&quantizer))
        return false;
    for (const char *const *name = options->keep_float; name && *name; name++)
        if (!keep_named(&quantizer, *name))
            return false;
    Arena *running = arena_create(arena);
    if (options->samples)
        quantizer.probe = probe_create(quantizer.model, options, running, error);
    bool done = !error->failed &&
                (options->weights_only ||
                 probe_calibrate(quantizer.probe, &quantizer.calibration, error)) &&
                (!options->max_error || meet_budget(&quantizer, *options->max_error)) &&
                finish(&quantizer, result);
    arena_destroy(running);
    return done;
}
