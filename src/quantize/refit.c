#include "quantize/refit.h"

#include "adapt/backend.h"
#include "ops/arithmetic_parts.h"
#include "quantize/layers.h"

/* A step of LiteRT's may be so many of the model's own. */
static const double most_coarsening = 1.5;

/* A positive constant as its own scale, so that it loses nothing. */
static Value *build_exact(Builder *builder, double real, ElementType element) {
    return build_decoded(builder, build_scalar(builder, element, 1),
                         (Coding){element, (float)real, 0});
}

static Value *build_hard_sigmoid(Builder *builder, const Node *node, Coding from) {
    double slope = node_real(node, "alpha"), offset = node_real(node, "beta");
    if (slope <= 0 || offset <= 0)
        return NULL;
    Value *scaled = build(builder, "Mul",
                          VALUES(node_input(node, 0), build_exact(builder, slope, from.element)));
    from.scale *= (float)slope;
    scaled = build_decoded(builder, build_encoded(builder, scaled, from), from);
    Value *sum = build(builder, "Add", VALUES(scaled, build_exact(builder, offset, from.element)));
    return build(
        builder, "Clip",
        VALUES(sum, build_number_like(builder, sum, 0), build_number_like(builder, sum, 1)));
}

/* The coding that LiteRT would give the result, or `to` if any will do. */
static Coding dictated_coding(const Node *node, Coding from, Coding to) {
    const Kernel *kernel = node_kernel(node);
    /* LiteRT's LogSoftmax also clips. */
    if (kernel && kernel->role == ROLE_BOUNDED && !node_is(node, "LogSoftmax"))
        return kernel_coding(kernel, to.element);
    bool picks = node_is(node, "Resize") && node_string_is(node, "mode", "nearest");
    bool blends = kernel && kernel->role == ROLE_BLENDING && !picks;
    return blends && backend_support(backend_named("tflite"), node, &(Error){0}) ? from : to;
}

static bool is_byte_coded(const Node *node, const char *operator_name, Coding *coding) {
    return node_is(node, operator_name) && node_coding(node, coding) &&
           element_bits(coding->element) == 8;
}

int model_refit_for_litert(Model *model, Error *error) {
    int count = 0;
    GRAPH_EACH_NODE (quantizer, model->graph) {
        Coding from, to;
        if (!is_byte_coded(quantizer, "QuantizeLinear", &to))
            continue;
        Value *result = node_input(quantizer, 0), *refitted = NULL;
        const Node *node = result->producer;
        if (!node || !node_input(node, 0) || !value_only_reader(result) ||
            !is_byte_coded(node_input(node, 0)->producer, "DequantizeLinear", &from) ||
            from.element != to.element)
            continue;
        Builder builder = {model->graph, quantizer, .error = error};
        Coding dictated = dictated_coding(node, from, to);
        if (node_is(node, "HardSigmoid")) {
            refitted = build_hard_sigmoid(&builder, node, from);
        } else if (!coding_equal(dictated, to) && dictated.scale < most_coarsening * to.scale) {
            Value *codes =
                value_named(build_encoded(&builder, result, dictated), result, "quantized");
            refitted = build_decoded(&builder, codes, dictated);
            count++;
        }
        if (refitted && !error->failed)
            node_set_input(quantizer, 0, refitted);
    }
    model_remove_dead(model);
    return count;
}
