/* What spectra are weighted with: the tapering windows, and the mel filter bank. */
#include "graph/builder.h"
#include "graph/evaluation.h"
#include "ops/inference_parts.h"

#include <math.h>

static bool window_infer(Inference *inference, const Node *node) {
    (void)node;
    ElementType element;
    Dim size;
    return infer_element(inference, "output_datatype", ELEMENT_FLOAT, CLASS_NUMBER, &element) &&
           infer_scalar_size(inference, 0, &size) &&
           infer_output(inference, 0, element, SHAPE(size));
}

/* w[n] = a0 - a1 cos(t) + a2 cos(2t), with the coefficients in `data` or the attributes */
static bool window_evaluate(Evaluation *evaluation, const Node *node) {
    const double *a = node->op->data
                          ? node->op->data
                          : (double[]){node_real(node, "alpha"), node_real(node, "beta"), 0};
    Tensor *y = evaluation->outputs[0];
    double period = (double)(y->dims[0] - !node_int(node, "periodic"));
    for (int64_t i = 0; i < y->dims[0]; i++) {
        double angle = 2 * M_PI * (double)i / period;
        tensor_set_real(y, i, a[0] - a[1] * cos(angle) + a[2] * cos(2 * angle));
    }
    return true;
}

static void old_hamming_expand(Builder *builder, const Node *node, Value **outputs) {
    const double *a = node->op->data;
    outputs[0] =
        build_with(builder, "HammingWindow", VALUES(node_input(node, 0)),
                   ATTRIBUTES(attribute_real("alpha", a[0]), attribute_real("beta", a[1]),
                              attribute_int("periodic", node_int(node, "periodic")),
                              attribute_int("output_datatype", node_int(node, "output_datatype"))));
}

static bool mel_infer(Inference *inference, const Node *node) {
    ElementType element;
    Dim bands, length;
    for (int i = 2; i < node->input_count; i++)
        if (!infer_count(inference, i, dim_of(1)))
            return false;
    return infer_element(inference, "output_datatype", ELEMENT_FLOAT, CLASS_NUMBER, &element) &&
           infer_scalar_size(inference, 0, &bands) && infer_scalar_size(inference, 1, &length) &&
           infer_output(inference, 0, element,
                        SHAPE(dim_offset(dim_floor_divide(length, dim_of(2)), 1), bands));
}

/* The bin of one corner of the triangles, which are evenly spaced in mels. */
static double mel_corner(const Node *node, int64_t corner) {
    double low = log1p(input_real(node, 3, 0) / 700), high = log1p(input_real(node, 4, 0) / 700);
    double hertz = 700 * expm1(low + (high - low) * (double)corner / (input_real(node, 0, 0) + 2));
    return floor((input_real(node, 1, 0) + 1) * hertz / input_real(node, 2, 0));
}

static bool mel_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    for (int64_t band = 0; band < y->dims[1]; band++) {
        double left = mel_corner(node, band), peak = mel_corner(node, band + 1);
        double right = mel_corner(node, band + 2);
        if (!(left >= 0 && left <= peak && peak <= right && right <= (double)y->dims[0]))
            return evaluation_fail(evaluation, "the edges are outside the spectrum");
        for (int64_t bin = (int64_t)left; bin <= (int64_t)right && bin < y->dims[0]; bin++) {
            double at = (double)bin, foot = at < peak ? left : right;
            tensor_set_real(y, bin * y->dims[1] + band,
                            at == peak ? 1 : (at - foot) / (peak - foot));
        }
    }
    return true;
}

#define WINDOW_HOOKS .inputs = "I", .infer = window_infer, .evaluate = window_evaluate
#define TAPER_SPECS                                                                                \
    {"output_datatype", .type = ATTRIBUTE_INT, .number = ELEMENT_FLOAT}, {                         \
        "periodic", .type = ATTRIBUTE_INT, .number = 1                                             \
    }

const Operator spectral_weight_operators[] = {
    {"HannWindow", .since = 17, WINDOW_HOOKS, .attributes = SPECS(TAPER_SPECS),
     .data = (const double[]){0.5, 0.5, 0}},
    {"BlackmanWindow", .since = 17, WINDOW_HOOKS, .attributes = SPECS(TAPER_SPECS),
     .data = (const double[]){0.42, 0.5, 0.08}},
    {"HammingWindow", .since = 17, .until = 29, WINDOW_HOOKS, .attributes = SPECS(TAPER_SPECS),
     .expand = old_hamming_expand, .data = (const double[]){25.0 / 46, 21.0 / 46, 0}},
    {"HammingWindow", .since = 29, WINDOW_HOOKS,
     .attributes = SPECS(TAPER_SPECS, {"alpha", .type = ATTRIBUTE_REAL, .number = 0.54},
                         {"beta", .type = ATTRIBUTE_REAL, .number = 0.46})},
    {"MelWeightMatrix", .since = 17, .inputs = "IIIRR",
     .attributes = SPECS({"output_datatype", .type = ATTRIBUTE_INT, .number = ELEMENT_FLOAT}),
     .infer = mel_infer, .evaluate = mel_evaluate},
    {0},
};
