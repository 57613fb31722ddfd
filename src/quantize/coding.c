#include "quantize/coding.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/numbers.h"

#include <math.h>

enum { CHUNK = 512 };

/* Leaves room for the product of two scales, which is that of a bias. */
static const double least_scale = 1e-15;

Coding coding_of_range(Range range, ElementType element) {
    double lowest = (double)element_lowest(element), highest = (double)element_highest(element);
    bool is_symmetric = element == ELEMENT_INT16;
    double scale = is_symmetric ? fmax(-range.low, range.high) / highest
                                : (range.high - range.low) / (highest - lowest);
    scale = scale > 0 ? fmax(scale, least_scale) : 1 / highest;
    return (Coding){element, (float)scale,
                    is_symmetric ? 0 : (int)(lowest + round(-range.low / scale))};
}

Tensor *tensor_encode(const Tensor *reals, Coding coding, Arena *arena) {
    Tensor *codes = tensor_reserve(arena, coding.element, reals->dims, reals->rank);
    int64_t lowest = element_lowest(coding.element), highest = element_highest(coding.element);
    for (int64_t i = 0, count = tensor_count(reals); i < count; i++) {
        double code = nearbyint(tensor_real(reals, i) / coding.scale) + coding.zero;
        tensor_set_real(codes, i, fmin(fmax(code, (double)lowest), (double)highest));
    }
    return codes;
}

bool node_coding(const Node *node, Coding *coding) {
    const Tensor *scale = node_tensor(node, 1), *zero = node_tensor(node, 2);
    if (!node->is_inferred || !scale || !zero || scale->missing || zero->missing ||
        scale->element != ELEMENT_FLOAT || tensor_count(scale) != 1 ||
        !element_is(zero->element, CLASS_INTEGER))
        return false;
    *coding = (Coding){zero->element, (float)tensor_real(scale, 0), (int)tensor_integer(zero, 0)};
    return true;
}

Value *value_named(Value *value, const Value *source, const char *suffix) {
    if (!value->graph)
        return value;
    Arena *arena = value->graph->model->arena;
    value->name = source && source->name ? string_format(arena, "%s_%s", source->name, suffix)
                                         : string_format(arena, "%s_%d", suffix, value->id);
    return value;
}

static Value *build_coded(Builder *builder, const char *converter, Value *value, Coding coding) {
    return build(builder, converter,
                 VALUES(value, build_scalar(builder, ELEMENT_FLOAT, coding.scale),
                        build_scalar(builder, coding.element, coding.zero)));
}

Value *build_encoded(Builder *builder, Value *real, Coding coding) {
    return build_coded(builder, "QuantizeLinear", real, coding);
}

Value *build_decoded(Builder *builder, Value *codes, Coding coding) {
    return build_coded(builder, "DequantizeLinear", codes, coding);
}

double noise_error(Noise noise) {
    return noise.noise == 0 ? 0 : sqrt(noise.noise / noise.signal);
}

double noise_decibels(Noise noise) {
    return -20 * log10(noise_error(noise));
}

void noise_add(Noise *noise, const Tensor *expected, const Tensor *actual) {
    if (expected->container != CONTAINER_TENSOR ||
        !element_is(expected->element, CLASS_NUMBER | CLASS_BOOL))
        return;
    int64_t total = tensor_count(expected);
    double wanted[CHUNK], got[CHUNK] = {0};
    Noise sums = *noise;
    for (int64_t start = 0; start < total; start += CHUNK) {
        int64_t count = integer_min(CHUNK, total - start);
        tensor_load_reals(expected, start, 1, count, wanted);
        if (tensor_count(actual) == total)
            tensor_load_reals(actual, start, 1, count, got);
        for (int64_t i = 0; i < count; i++) {
            if (!isfinite(wanted[i]))
                continue;
            sums.signal += wanted[i] * wanted[i];
            sums.noise += (got[i] - wanted[i]) * (got[i] - wanted[i]);
        }
    }
    *noise = (Noise){sums.signal, isnan(sums.noise) ? INFINITY : sums.noise};
}
