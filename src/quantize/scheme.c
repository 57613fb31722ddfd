#include "quantize/scheme.h"

#include <math.h>

/* Scores that span more than this hold a mask, beside which all else would round to one code. */
static const double widest_scores = 1000;

static ValueScheme *of(const Scheme *scheme, const Value *value) {
    return &scheme->values[value->id];
}

static bool is_anchor(const Layer *layer) {
    return layer->kernel->role == ROLE_PRODUCT && layer->weights >= 0;
}

/* An operand that is computed, or NULL for a constant one. */
static Value *activation(const Layer *layer, int operand) {
    return node_tensor(layer->node, operand) ? NULL : node_input(layer->node, operand);
}

static const Distribution *distribution_of(const Scheme *scheme, const Value *value) {
    return scheme->calibration ? scheme->calibration->distributions[value->id] : NULL;
}

static bool is_codable(const Scheme *scheme, const Value *value) {
    const Distribution *seen = distribution_of(scheme, value);
    return !seen || isfinite(range_width(seen->range));
}

static bool applies_mask(const Scheme *scheme, const Layer *layer) {
    const Distribution *seen = distribution_of(scheme, layer_result(layer));
    return !is_anchor(layer) && seen && range_width(seen->range) > widest_scores &&
           node_is(value_only_reader(layer_result(layer)), "Softmax");
}

bool scheme_arrives_coded(const Scheme *scheme, const Value *value) {
    const Layer *maker = of(scheme, value)->maker;
    if (value->is_input)
        return scheme->options->is_for_litert || scheme->options->input_type != ELEMENT_FLOAT;
    return maker && maker->is_integer && maker->kernel->role != ROLE_TABLE;
}

/* A layer with weights is worth coding its operands for; others follow where theirs arrive so. */
static bool can_be_integer(const Scheme *scheme, const Layer *layer) {
    if (scheme->options->weights_only || layer->kernel->role == ROLE_TABLE)
        return layer->weights >= 0;
    bool computes = false;
    for (int i = 0; i < layer_operand_count(layer); i++) {
        const Value *operand = activation(layer, i);
        computes |= operand != NULL;
        if (operand && !(is_codable(scheme, operand) &&
                         (is_anchor(layer) || scheme_arrives_coded(scheme, operand))))
            return false;
    }
    return computes && is_codable(scheme, layer_result(layer)) && !applies_mask(scheme, layer);
}

static bool has_coded_result(const Scheme *scheme, const Layer *layer) {
    for (int i = 0; i < layer->last->output_count; i++)
        if (of(scheme, layer->last->outputs[i])->is_coded)
            return true;
    return false;
}

/* onnxruntime has matrix products that give floats, which saves a rounding. */
static bool may_give_floats(const Scheme *scheme, const Layer *layer) {
    return !scheme->options->is_for_litert &&
           (node_is(layer->node, "MatMul") || node_is(layer->node, "Gemm"));
}

/* From the last layer back. One whose result nothing wants in integers would only add noise. */
static void mark_coded(Scheme *scheme) {
    for (int position = scheme->layers.count - 1; position >= 0; position--) {
        Layer *layer = &scheme->layers.items[position];
        if (!layer->is_integer || layer->kernel->role == ROLE_TABLE)
            continue;
        layer->is_integer = is_anchor(layer) || has_coded_result(scheme, layer);
        if (!layer->is_integer)
            continue;
        for (int i = 0; i < layer->last->output_count; i++)
            of(scheme, layer->last->outputs[i])->is_coded |= !may_give_floats(scheme, layer);
        for (int i = 0; i < layer_operand_count(layer); i++)
            if (activation(layer, i))
                of(scheme, activation(layer, i))->is_coded =
                    of(scheme, activation(layer, i))->is_read_coded = true;
    }
}

static void mark_ports(Scheme *scheme) {
    const QuantizeOptions *options = scheme->options;
    const Graph *graph = scheme->model->graph;
    LIST_EACH (input, &graph->inputs)
        of(scheme, *input)->is_coded =
            value_is_float(*input) && !(*input)->fallback && options->input_type != ELEMENT_FLOAT;
    for (int i = 0; i < graph->outputs.count; i++) {
        const Value *output = graph_output(graph, i);
        bool is_wanted =
            options->output_type != ELEMENT_FLOAT ||
            (options->is_for_litert && !output->is_input && scheme_arrives_coded(scheme, output));
        of(scheme, output)->is_coded |= is_wanted && value_is_float(output);
    }
}

/* An operand that only a selection reads takes the range of what is selected. Failing that, one
 * operand hands its coding on, and several are coded anew. */
static void share_coding(Scheme *scheme, const Layer *layer) {
    const Node *node = layer->node;
    bool selects = layer->kernel->role == ROLE_SELECTING && node->output_count == 1;
    for (int i = 0; i < layer_operand_count(layer); i++) {
        const Value *operand = activation(layer, i);
        if (!operand)
            continue;
        ValueScheme *own = of(scheme, operand);
        if (selects && value_only_reader(operand) && !own->leader && !own->bounds &&
            !operand->is_input)
            own->leader = node->outputs[0];
        else if (layer_operand_count(layer) == 1)
            for (int output = 0; output < node->output_count; output++)
                of(scheme, node->outputs[output])->leader = operand;
    }
}

Scheme scheme_create(const Model *model, const QuantizeOptions *options,
                     const Calibration *calibration, const bool *is_kept, Arena *arena) {
    Scheme scheme = {model_clone(model, arena), options, .calibration = calibration};
    scheme.layers = layers_find(scheme.model->graph, arena);
    scheme.values = ARENA_ARRAY(arena, ValueScheme, scheme.model->value_count);
    for (int position = 0; position < scheme.layers.count; position++) {
        Layer *layer = &scheme.layers.items[position];
        layer->is_integer = !(is_kept && is_kept[position]) && can_be_integer(&scheme, layer);
        for (int i = 0; i < layer->last->output_count; i++)
            of(&scheme, layer->last->outputs[i])->maker = layer;
    }
    if (options->weights_only)
        return scheme;
    mark_ports(&scheme);
    mark_coded(&scheme);
    LIST_EACH (layer, &scheme.layers) {
        Role role = layer->kernel->role;
        if (layer->is_integer && role == ROLE_BOUNDED)
            of(&scheme, layer_result(layer))->bounds = layer->kernel;
        if (layer->is_integer && (role == ROLE_SELECTING || role == ROLE_BLENDING))
            share_coding(&scheme, layer);
    }
    return scheme;
}

Coding scheme_coding(const Scheme *scheme, const Value *value, ElementType element) {
    while (of(scheme, value)->leader)
        value = of(scheme, value)->leader;
    if (of(scheme, value)->bounds)
        return kernel_coding(of(scheme, value)->bounds, element);
    /* A clipped output is an error that no later layer evens out. */
    RangeChoice choice = scheme->options->ranges;
    if (value_is_output(value) && choice.method == RANGE_LEAST_ERROR)
        choice.method = RANGE_MIN_MAX;
    Arena *scratch = arena_create(scheme->model->arena);
    Range range = distribution_range(distribution_of(scheme, value), choice, element, scratch);
    arena_destroy(scratch);
    return coding_of_range(range, element);
}
