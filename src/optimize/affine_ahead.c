/* A scale and shift for each channel, taken into the Conv that reads them, as where a model begins
 * by normalising an image: conv(x s + t, w) + b = conv(x, w s) + (b + sum(w t)). */
#include "ops/arithmetic_parts.h"
#include "ops/window.h"
#include "optimize/affine.h"
#include "optimize/fold.h"
#include "optimize/matching.h"

/* A larger shift would cancel most digits of the sum. */
static const double largest_shift = 1e3;

static bool varies_by_channel_alone(const Coefficients *numbers) {
    return numbers->count <= 1 || numbers->count == numbers->dims[1];
}

static bool has_padding(const Window *window) {
    for (int i = 0; i < window->rank; i++)
        if (!dim_is(window->axes[i].pad_begin, 0) || !dim_is(window->axes[i].pad_end, 0))
            return true;
    return false;
}

/* The weights, each times the number of the channel that it reads. */
static Value *build_weighted(Patch *patch, Value *weights, int64_t groups,
                             const Coefficients *numbers) {
    const Tensor *tensor = weights->constant;
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++)
        dims[axis] =
            numbers->count > 1 && (axis == 1 || (axis == 0 && groups > 1)) ? tensor->dims[axis] : 1;
    Coefficients spread = coefficients_fill(tensor->rank, dims, 0, patch->scratch);
    for (int64_t i = 0; i < spread.count; i++) {
        int64_t group = i / dims[1] / (tensor->dims[0] / groups);
        spread.numbers[i] = numbers->numbers[group * dims[1] + i % dims[1]];
    }
    return build(&patch->builder, "Mul",
                 VALUES(weights, build_coefficients(&patch->builder, &spread, tensor->element)));
}

static void fold_into_reader(Patch *patch, Node *node) {
    Value *weights = node_is(node, "Conv") ? node_input(node, 1) : NULL;
    Value *bias = node_input(node, 2);
    Window window;
    Affine affine;
    if (!value_has_weights(weights) || weights->type.element != ELEMENT_FLOAT ||
        !tensor_count(weights->constant) || (bias && !value_has_weights(bias)) ||
        !value_only_reader(node_input(node, 0)) || !node_window(node, &window) ||
        !affine_read(patch, node_input(node, 0)->producer, &affine))
        return;
    /* That is how Gelu and HardSwish end, and engines look for the whole of them. */
    if (made_by(affine.input, "Mul") || !varies_by_channel_alone(&affine.scale) ||
        !varies_by_channel_alone(&affine.shift) ||
        !coefficients_within(&affine.shift, 0, largest_shift))
        return;
    if (affine.shift.count && has_padding(&window)) {
        patch_decline(patch, "the Conv's padding is not shifted");
        return;
    }
    Builder *builder = &patch->builder;
    if (affine.shift.count) {
        Value *terms = build_weighted(patch, weights, window.group, &affine.shift);
        unsigned axes = axes_between(1, value_rank(weights));
        bias = build_sum_if_given(builder, build_reduce(builder, "ReduceSum", terms, axes, false),
                                  bias);
    }
    if (affine.scale.count)
        weights = build_weighted(patch, weights, window.group, &affine.scale);
    patch_replace_node(
        patch, node, build_like(builder, node, VALUES(affine.input, weights, bias), NO_ATTRIBUTES));
}

const Rule affine_ahead_rules[] = {
    {"fold-affine-ahead", "Folds constant scales and biases into the Conv after", fold_into_reader,
     0, NULL},
    {0},
};
