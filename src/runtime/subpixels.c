/* Before its pads are cut off, a ConvTranspose gives along each axis
 *
 *     y[t * stride + r] = the sum over j of x[t - j] w[j * stride + r],
 *
 * which for each remainder r is a Conv with every stride-th tap, in reverse. */
#include "runtime/subpixels.h"

#include "base/integer.h"
#include "kernels/convolution.h"
#include "ops/arithmetic_parts.h"
#include "ops/moving_parts.h"
#include "ops/window.h"

enum { MOST_CHANNELS = 8 };

static bool pays(const Node *node, Window *window) {
    if (!node_is(node, "ConvTranspose") || node_element(node, 0) != ELEMENT_FLOAT ||
        !node_tensor(node, 1) || !node_window(node, window) || !window_is_constant(window) ||
        window->group != 1 || window->rank > CONVOLUTION_AXES)
        return false;
    bool has_strides = false;
    for (int axis = 0; axis < window->rank; axis++) {
        const WindowAxis *own = &window->axes[axis];
        if (own->dilation != 1 || own->kernel < own->stride)
            return false;
        has_strides |= own->stride > 1;
    }
    return has_strides && tensor_count(node_tensor(node, 1)) > 0 &&
           node_tensor(node, 1)->dims[1] <= MOST_CHANNELS;
}

static int64_t taps_of(const WindowAxis *axis) {
    return integer_ceil_divide(axis->kernel, axis->stride);
}

/* From [inputs, outputs, kernel...] to [remainders... * outputs, inputs, taps...]. */
static Value *build_filter(Builder *builder, const Node *node, const Window *window) {
    const int64_t *dims = node_tensor(node, 1)->dims;
    int rank = window->rank;
    int64_t split[MAX_RANK] = {dims[0], dims[1]}, joined[MAX_RANK] = {-1, dims[0]}, order[MAX_RANK];
    order[rank] = 1;
    order[rank + 1] = 0;
    Value *filter = node_input(node, 1);
    for (int axis = 0; axis < rank; axis++) {
        const WindowAxis *own = &window->axes[axis];
        filter = build_pad_axis(builder, filter, 2 + axis, 0,
                                taps_of(own) * own->stride - own->kernel, NULL);
        joined[2 + axis] = split[2 + 2 * axis] = taps_of(own);
        split[3 + 2 * axis] = own->stride;
        order[axis] = 3 + 2 * axis;
        order[rank + 2 + axis] = 2 + 2 * axis;
    }
    filter = build_reshape(builder, filter, VALUES(build_integers(builder, split, 2 + 2 * rank)));
    filter = build_transpose(builder, filter, order, 2 + 2 * rank);
    filter = build_reshape(builder, filter, VALUES(build_integers(builder, joined, 2 + rank)));
    for (int axis = 0; axis < rank; axis++)
        filter = build_flipped(builder, filter, 2 + axis);
    return filter;
}

/* From [batch, remainders... * channels, positions...] to [batch, channels, positions * stride...].
 */
static Value *build_interleaved(Builder *builder, Value *y, const Window *window,
                                int64_t channels) {
    int rank = window->rank;
    int64_t strides[MAX_RANK], order[MAX_RANK] = {0, rank + 1};
    for (int axis = 0; axis < rank; axis++) {
        strides[axis] = window->axes[axis].stride;
        order[2 + 2 * axis] = rank + 2 + axis;
        order[3 + 2 * axis] = 1 + axis;
    }
    Value *batch = build_sizes(builder, y, 0, 1), *count = build_vector_of(builder, channels);
    Value *remainders = build_integers(builder, strides, rank),
          *positions = build_sizes(builder, y, 2, 2 + rank);
    y = build_reshape(builder, y, VALUES(batch, remainders, count, positions));
    y = build_transpose(builder, y, order, 2 + 2 * rank);
    return build_reshape(
        builder, y, VALUES(batch, count, build(builder, "Mul", VALUES(positions, remainders))));
}

Value *build_from_subpixels(Builder *builder, const Node *node) {
    Window window;
    if (!pays(node, &window))
        return NULL;
    int rank = window.rank;
    int64_t pads[2 * MAX_RANK], cuts[2 * MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        const WindowAxis *own = &window.axes[axis];
        pads[axis] = pads[rank + axis] = taps_of(own) - 1;
        cuts[2 + axis] = -own->pad_begin.constant;
        cuts[rank + 4 + axis] = own->kernel - taps_of(own) * own->stride - own->pad_end.constant;
    }
    Value *y = build_with(builder, "Conv",
                          VALUES(node_input(node, 0), build_filter(builder, node, &window)),
                          ATTRIBUTES(attribute_ints("pads", pads, 2 * rank)));
    y = build_interleaved(builder, y, &window, node_tensor(node, 1)->dims[1]);
    y = build(builder, "Pad", VALUES(y, build_integers(builder, cuts, 2 * (rank + 2))));
    Value *bias = node_input(node, 2);
    return build_sum_if_given(builder, y, bias ? build_per_channel(builder, bias, rank + 2) : NULL);
}
