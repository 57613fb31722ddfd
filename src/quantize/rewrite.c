#include "quantize/rewrite.h"

#include "base/text.h"
#include "graph/builder.h"
#include "graph/numbers.h"

#include <math.h>

/* Leaves half of an int32 to the sum that a bias is added to. */
static const double highest_bias = 1 << 30;

typedef struct SharedWeights {
    Weights weights;
    Value *codes;
} SharedWeights;

typedef struct Rewriter {
    const Scheme *scheme;
    Builder builder;
    Arena *arena;
    Table codings; /* of the values that DequantizeLinear makes from activations */
    Table weights; /* the last encoding of each tensor, which other layers may share */
} Rewriter;

static Coding coding_of(const Rewriter *rewriter, const Value *decoded) {
    const Coding *coding = table_get_pointer(&rewriter->codings, decoded);
    return coding ? *coding : (Coding){0};
}

/* The value rounded to the coding. */
static Value *build_rounded(Rewriter *rewriter, Value *value, Coding coding) {
    if (coding_equal(coding_of(rewriter, value), coding))
        return value;
    Builder *builder = &rewriter->builder;
    if (!value->name) /* or verification could not tell in which layout the file holds it */
        value_named(value, NULL, "real");
    Value *scale = value_named(build_scalar(builder, ELEMENT_FLOAT, coding.scale), value, "scale");
    Value *zero =
        value_named(build_scalar(builder, coding.element, coding.zero), value, "zero_point");
    Value *codes =
        value_is_initializer(value)
            ? build_constant(builder, tensor_encode(value->constant, coding, rewriter->arena))
            : build(builder, "QuantizeLinear", VALUES(value, scale, zero));
    Value *decoded = build(builder, "DequantizeLinear",
                           VALUES(value_named(codes, value, "quantized"), scale, zero));
    *table_pointer_slot(&rewriter->codings, decoded) =
        ARENA_COPY(rewriter->arena, Coding, &coding, 1);
    return value_named(decoded, value, "dequantized");
}

/* Makes all readers of a coded value, for which `rounded` stands so far, read it rounded: first to
 * the type of its port, if that is not float. Returns what they read. */
static Value *code_value(Rewriter *rewriter, const Value *value, Value *rounded, ElementType port) {
    const Scheme *scheme = rewriter->scheme;
    if (!scheme->values[value->id].is_coded)
        return rounded;
    bool is_output = value_is_output(rounded);
    LIST(Use *) uses = {0};
    VALUE_EACH_USE (use, rounded)
        LIST_PUSH(rewriter->arena, &uses, use);
    if (port != ELEMENT_FLOAT)
        rounded = build_rounded(rewriter, rounded, scheme_coding(scheme, value, port));
    rounded = build_rounded(rewriter, rounded,
                            scheme_coding(scheme, value, scheme->options->activations));
    Value *exposed = rounded;
    if (is_output && scheme->options->output_type != ELEMENT_FLOAT)
        exposed = build_rounded(rewriter, rounded,
                                scheme_coding(scheme, value, scheme->options->output_type));
    LIST_EACH (use, &uses)
        node_set_input((*use)->node, use_position(*use),
                       (*use)->node == value->graph->sink ? exposed : rounded);
    return rounded;
}

/* Decodes integers that have no zero point, with scales along `axis` if there are several. */
static Value *build_scaled(Builder *builder, Value *codes, const Tensor *scales, int axis) {
    const Tensor *zeros =
        tensor_create(builder_arena(builder), codes->type.element, scales->dims, scales->rank);
    Values inputs = VALUES(codes, value_named(build_constant(builder, scales), codes, "scale"),
                           value_named(build_constant(builder, zeros), codes, "zero_point"));
    return build_with(builder, "DequantizeLinear", inputs,
                      scales->rank ? ATTRIBUTES(attribute_int("axis", axis)) : NO_ATTRIBUTES);
}

static int64_t scale_position(const Weights *weights, int64_t channel) {
    return weights->axis == NO_AXIS ? 0 : channel;
}

/* Coarsens the weights of channels whose bias would not fit. */
static void make_room(Weights *weights, const Tensor *bias, float data_scale) {
    float *scales = weights->scales->data;
    for (int64_t channel = 0; channel < tensor_count(bias); channel++) {
        float *scale = &scales[scale_position(weights, channel)];
        *scale =
            fmaxf(*scale, (float)(fabs(tensor_real(bias, channel)) / highest_bias / data_scale));
    }
}

static Weights measure(const Rewriter *rewriter, const Layer *layer) {
    int axis = rewriter->scheme->options->per_tensor ? NO_AXIS : layer->channel_axis;
    return weights_measure(layer_weights(layer), axis, rewriter->arena);
}

static const SharedWeights *encode(Rewriter *rewriter, const Value *source, Weights weights) {
    SharedWeights *shared = table_get_pointer(&rewriter->weights, source);
    if (shared && shared->weights.axis == weights.axis &&
        tensor_equal(shared->weights.scales, weights.scales))
        return shared;
    weights_encode(&weights, rewriter->scheme->options->session.pool, rewriter->arena);
    shared = ARENA_NEW(rewriter->arena, SharedWeights);
    *shared =
        (SharedWeights){weights, value_named(build_constant(&rewriter->builder, weights.codes),
                                             source, "quantized")};
    *table_pointer_slot(&rewriter->weights, source) = shared;
    return shared;
}

/* How far rounding the weights has moved the mean of each channel. */
static double *find_shifts(const Rewriter *rewriter, const Layer *layer, const Weights *weights,
                           int64_t channels) {
    const Scheme *scheme = rewriter->scheme;
    double *shifts = ARENA_ARRAY(rewriter->arena, double, channels);
    const double *means = scheme->calibration->means[layer - scheme->layers.items];
    if (!means)
        return shifts;
    const double **starts = ARENA_ARRAY(rewriter->arena, const double *, channels);
    int64_t positions[MAX_LOOPS] = {0};
    for (int64_t channel = 0; channel < channels; channel++) {
        positions[layer->channel_loop] = channel;
        starts[channel] = means + dim_evaluate(layer->first_position, positions);
    }
    weights_shifts(weights, layer->channel_axis, starts, shifts);
    return shifts;
}

/* A bias is an int32 in the scale of the sums that it is added to. */
static void code_bias(Rewriter *rewriter, const Layer *layer, const Weights *weights,
                      float data_scale) {
    const Tensor *bias = node_tensor(layer->adder, layer->bias);
    int64_t channels = bias ? tensor_count(bias) : weights->reals->dims[layer->channel_axis];
    const double *shifts = find_shifts(rewriter, layer, weights, channels);
    Tensor *scales = tensor_copy(rewriter->arena, weights->scales);
    for (int64_t i = 0; i < tensor_count(scales); i++)
        ((float *)scales->data)[i] *= data_scale;
    Tensor *codes = tensor_create(rewriter->arena, ELEMENT_INT32, &channels, 1);
    for (int64_t channel = 0; channel < channels; channel++) {
        double real = (bias ? tensor_real(bias, channel) : 0) - shifts[channel];
        tensor_set_real(codes, channel,
                        round(real / tensor_real(scales, scale_position(weights, channel))));
    }
    Builder *builder = &rewriter->builder;
    Value *constant = value_named(build_constant(builder, codes),
                                  node_input(layer->adder, layer->bias), "quantized");
    if (bias || !tensor_is_zero(codes))
        node_set_input(layer->adder, layer->bias, build_scaled(builder, constant, scales, 0));
}

static Noise code_product(Rewriter *rewriter, const Layer *layer) {
    const QuantizeOptions *options = rewriter->scheme->options;
    const Value *source = node_input(layer->node, layer->weights);
    Weights weights = measure(rewriter, layer);
    float data_scale = coding_of(rewriter, node_input(layer->node, 0)).scale;
    bool codes_bias = layer->adder && !options->weights_only;
    if (codes_bias && node_tensor(layer->adder, layer->bias))
        make_room(&weights, node_tensor(layer->adder, layer->bias), data_scale);
    const SharedWeights *shared = encode(rewriter, source, weights);
    node_set_input(layer->node, layer->weights,
                   build_scaled(&rewriter->builder, shared->codes, weights.scales, weights.axis));
    if (codes_bias)
        code_bias(rewriter, layer, &shared->weights, data_scale);
    return shared->weights.noise;
}

/* Only the rows that are looked up are decoded. LiteRT has one scale for what is not constant, so
 * there a multiplication applies those of the columns. */
static RewrittenLayer code_table(Rewriter *rewriter, const Layer *layer) {
    Builder *builder = &rewriter->builder;
    const Node *node = layer->node;
    const SharedWeights *shared = encode(rewriter, node_input(node, 0), measure(rewriter, layer));
    const Tensor *scales = shared->weights.scales;
    Value *rows =
        build_like(builder, node, VALUES(shared->codes, node_input(node, 1)), NO_ATTRIBUTES)[0];
    bool multiplies = rewriter->scheme->options->is_for_litert && scales->rank > 0;
    Value *decoded = build_scaled(
        builder, rows, multiplies ? build_scalar(builder, ELEMENT_FLOAT, 1)->constant : scales,
        rows->type.shape.rank - 1);
    if (multiplies)
        decoded = build(builder, "Mul", VALUES(decoded, build_constant(builder, scales)));
    value_replace_uses(node->outputs[0], decoded);
    return (RewrittenLayer){decoded, shared->weights.noise};
}

/* Constants get a coding of their own, but where operands and results must share one. */
static void code_operands(Rewriter *rewriter, const Layer *layer) {
    const Scheme *scheme = rewriter->scheme;
    ElementType element = scheme->options->activations;
    for (int i = 0; i < layer_operand_count(layer); i++) {
        Value *operand = node_input(layer->node, i);
        if (layer->kernel->role == ROLE_SELECTING && layer_operand_count(layer) > 1)
            operand = build_rounded(rewriter, operand,
                                    scheme_coding(scheme, layer_result(layer), element));
        else if (i != layer->weights && !coding_of(rewriter, operand).element)
            operand = build_rounded(rewriter, operand,
                                    coding_of_range(tensor_range(operand->constant), element));
        node_set_input(layer->node, i, operand);
    }
}

static RewrittenLayer code_layer(Rewriter *rewriter, const Layer *layer) {
    if (layer->kernel->role == ROLE_TABLE)
        return code_table(rewriter, layer);
    if (!rewriter->scheme->options->weights_only)
        code_operands(rewriter, layer);
    return (RewrittenLayer){layer_result(layer),
                            layer->weights < 0 ? (Noise){0} : code_product(rewriter, layer)};
}

RewrittenLayer *scheme_apply(const Scheme *scheme, Error *error) {
    Graph *graph = scheme->model->graph;
    Arena *arena = scheme->model->arena;
    Rewriter rewriter = {
        scheme, {graph, graph->first, .error = error}, arena, {.arena = arena}, {.arena = arena}};
    RewrittenLayer *rewritten = ARENA_ARRAY(arena, RewrittenLayer, scheme->layers.count);
    Node *next = graph->first;
    LIST_EACH (input, &graph->inputs)
        code_value(&rewriter, *input, *input,
                   (*input)->fallback ? ELEMENT_FLOAT : scheme->options->input_type);
    for (int position = 0; next && !error->failed;) {
        Node *node = rewriter.builder.before = next;
        next = node->next;
        if (position < scheme->layers.count && scheme->layers.items[position].node == node) {
            const Layer *layer = &scheme->layers.items[position];
            rewritten[position++] = layer->is_integer
                                        ? code_layer(&rewriter, layer)
                                        : (RewrittenLayer){.result = layer_result(layer)};
        }
        rewriter.builder.before = next;
        for (int i = 0; i < node->output_count; i++) {
            Value *output = node->outputs[i];
            const Layer *maker = i == 0 ? scheme->values[output->id].maker : NULL;
            Value **result = maker ? &rewritten[maker - scheme->layers.items].result : &output;
            *result = code_value(&rewriter, node->outputs[i], *result, ELEMENT_FLOAT);
        }
    }
    return error->failed ? NULL : rewritten;
}

static PortReport port_of(const char *name, bool is_input, const Node *converter) {
    PortReport port = {name, .is_input = is_input};
    node_coding(converter, &port.coding);
    return port;
}

void scheme_expose_integers(const Scheme *scheme, Quantization *result) {
    const QuantizeOptions *options = scheme->options;
    Graph *graph = scheme->model->graph;
    Arena *arena = scheme->model->arena;
    for (int i = 0; i < graph->inputs.count && options->input_type != ELEMENT_FLOAT; i++) {
        Value *input = graph->inputs.items[i];
        if (!value_is_float(input) || input->fallback)
            continue;
        Node *quantizer = value_only_reader(input);
        LIST_PUSH(arena, &result->integer_ports, port_of(input->name, true, quantizer));
        input->type.element = options->input_type;
        input->declared = NULL;
        value_replace_uses(quantizer->outputs[0], input);
        node_remove(quantizer);
    }
    for (int i = 0; i < graph->outputs.count && options->output_type != ELEMENT_FLOAT; i++) {
        const Node *decoder = graph_output(graph, i)->producer;
        if (!value_is_float(graph_output(graph, i)) || !decoder)
            continue;
        Port *port = &graph->outputs.items[i];
        LIST_PUSH(arena, &result->integer_ports, port_of(port->name, false, decoder));
        *port = (Port){port->name, .type = node_input(decoder, 0)->type};
        node_set_input(graph->sink, i, node_input(decoder, 0));
    }
}
