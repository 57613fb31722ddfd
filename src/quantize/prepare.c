#include "quantize/prepare.h"

#include "adapt/adapt.h"
#include "base/text.h"
#include "graph/numbers.h"
#include "optimize/decompose.h"
#include "optimize/optimize.h"
#include "quantize/layers.h"
#include "quantize/smooth.h"

/* The first opsets with scales for each channel, and with 16-bit codes. */
enum { PER_CHANNEL_OPSET = 13, WIDE_OPSET = 21 };

static bool divides_by_constant(const Node *node) {
    return node_is(node, "Div") && node_tensor(node, 1);
}

static bool has_constant_statistics(const Node *node) {
    bool are_constant = node->output_count == 1;
    for (int i = 1; i < node->input_count; i++)
        are_constant &= node_tensor(node, i) != NULL;
    return are_constant;
}

/* LiteRT clips integers only as the end of another kernel, and only to these bounds. */
static bool is_lone_clip(const Node *node) {
    if (!node_is(node, "Clip"))
        return false;
    const Tensor *low = node_tensor(node, 1), *high = node_tensor(node, 2);
    const Value *input = node_input(node, 0);
    bool is_relu6 = low && high && tensor_real(low, 0) == 0 && tensor_real(high, 0) == 6;
    return !(is_relu6 && value_only_reader(input) && node_takes_activation(input->producer));
}

static bool accepts(const Target *target, const Node *node, Error *why) {
    (void)target;
    if (!node->is_inferred || !node_input(node, 0) || !value_is_float(node_input(node, 0)))
        return true;
    bool is_composite = divides_by_constant(node) || is_lone_clip(node) ||
                        node_is(node, "HardSigmoid") || node_is(node, "Sum") ||
                        node_is_scaled_gemm(node) ||
                        (node_is(node, "BatchNormalization") && has_constant_statistics(node));
    return !is_composite || error_set(why, "it has no integer kernel");
}

static bool respell(const Target *target, Builder *builder, const Node *node, Value **outputs) {
    (void)target;
    if (node_is(node, "Clip")) {
        outputs[0] = node_input(node, 0);
        for (int i = 1; i <= 2; i++)
            if (node_input(node, i))
                outputs[0] =
                    build(builder, i == 1 ? "Max" : "Min", VALUES(outputs[0], node_input(node, i)));
        return true;
    }
    if (!divides_by_constant(node))
        return false;
    Value *inverse = build(builder, "Reciprocal", VALUES(node_input(node, 1)));
    outputs[0] = build(builder, "Mul", VALUES(node_input(node, 0), inverse));
    return true;
}

static const Target integer_kernels = {accepts, respell, .name = "integer kernels"};

/* So that the report, and a user who answers it, can tell them apart. */
static void name_layers(Model *model, Arena *arena) {
    Layers layers = layers_find(model->graph, arena);
    LIST_EACH (layer, &layers)
        if (!*layer->node->name && !layer_result(layer)->name)
            layer->node->name =
                string_format(arena, "%s@%td", layer->node->op_type, layer - layers.items);
}

/* Whatever the backend puts in place of a node must be there in time to get its coding. */
static bool lower(Model *model, const Monitor *monitor, Error *error) {
    OptimizeOptions optimizing = {.only = (const char *const[]){"fold-constants", NULL},
                                  .monitor = monitor};
    AdaptOptions adapting = {.monitor = monitor, .only_lowers = true};
    return model_decompose(model, &integer_kernels, error) &&
           model_adapt(model, backend_named("tflite"), &adapting, error) &&
           model_decompose(model, &integer_kernels, error) &&
           optimize_model(model, &optimizing, NULL, error);
}

const Model *quantize_prepare(const Model *model, const QuantizeOptions *options, Arena *arena,
                              Error *error) {
    Model *prepared = model_clone(model, arena);
    bool is_wide = options->activations == ELEMENT_INT16 || options->input_type == ELEMENT_INT16 ||
                   options->output_type == ELEMENT_INT16;
    int opset = is_wide ? WIDE_OPSET : PER_CHANNEL_OPSET;
    OptimizeOptions optimizing = {.opset = opsets_version(&model->opsets, "") < opset ? opset : 0,
                                  .monitor = options->session.monitor};
    if (!optimize_model(prepared, &optimizing, NULL, error) ||
        (options->is_for_litert && !lower(prepared, optimizing.monitor, error)))
        return NULL;
    name_layers(prepared, arena);
    bool smooths = !options->no_smoothing && !options->weights_only;
    return smooths ? model_smooth(prepared, options, arena, error) : prepared;
}
