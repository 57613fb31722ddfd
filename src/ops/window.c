#include "ops/window.h"

#include "ops/operands.h"

#include <inttypes.h>

typedef enum WindowKind { WINDOW_NONE, WINDOW_CONV, WINDOW_TRANSPOSED, WINDOW_POOL } WindowKind;

static WindowKind window_kind(const Node *node) {
    if (node_is(node, "Conv") || node_is(node, "ConvInteger"))
        return WINDOW_CONV;
    if (node_is(node, "ConvTranspose"))
        return WINDOW_TRANSPOSED;
    bool pools =
        node_is(node, "MaxPool") || node_is(node, "AveragePool") || node_is(node, "LpPool");
    return pools ? WINDOW_POOL : WINDOW_NONE;
}

int64_t window_entry(const Node *node, const char *name, int position, int64_t fallback) {
    Attribute list = node_value(node, name);
    return position < list.count ? list.integers[position] : fallback;
}

static bool pads_to_same(const Node *node) {
    return node_string_is(node, "auto_pad", "SAME_UPPER") ||
           node_string_is(node, "auto_pad", "SAME_LOWER");
}

/* The part of a total padding that goes first. */
static Dim first_half(const Node *node, Dim total) {
    return node_string_is(node, "auto_pad", "SAME_UPPER") ? dim_floor_divide(total, dim_of(2))
                                                          : dim_ceil_divide(total, dim_of(2));
}

/* How many positions `count` windows cover together. */
static Dim covered(const WindowAxis *axis, Dim count) {
    return dim_offset(dim_scale(dim_offset(count, -1), axis->stride), window_span(axis));
}

static void resolve_forward(const Node *node, WindowAxis *axis, bool rounds_up) {
    Dim stride = dim_of(axis->stride);
    if (pads_to_same(node)) {
        axis->output = dim_ceil_divide(axis->input, stride);
        Dim total = dim_max(dim_subtract(covered(axis, axis->output), axis->input), dim_of(0));
        axis->pad_begin = first_half(node, total);
        axis->pad_end = dim_subtract(total, axis->pad_begin);
        return;
    }
    Dim front = dim_add(axis->input, axis->pad_begin), padded = dim_add(front, axis->pad_end);
    Dim room = dim_offset(padded, -window_span(axis));
    axis->output = dim_offset(dim_floor_divide(room, stride), 1);
    if (rounds_up) { /* but no window starts after the input's end */
        axis->output =
            dim_min(dim_offset(dim_ceil_divide(room, stride), 1), dim_ceil_divide(front, stride));
        axis->overhang = dim_max(dim_subtract(covered(axis, axis->output), padded), dim_of(0));
    }
}

static void resolve_transposed(const Node *node, WindowAxis *axis, int position, int rank) {
    Dim full = covered(axis, axis->input);
    Dim extended = dim_offset(full, window_entry(node, "output_padding", position, 0));
    Attribute sizes = node_value(node, "output_shape"); /* may begin with batch and channels */
    if (sizes.count || pads_to_same(node)) {
        axis->output = sizes.count ? dim_of(sizes.integers[sizes.count - rank + position])
                                   : dim_scale(axis->input, axis->stride);
        axis->pad_begin =
            first_half(node, dim_max(dim_subtract(extended, axis->output), dim_of(0)));
    } else {
        axis->output = dim_subtract(extended, dim_add(axis->pad_begin, axis->pad_end));
    }
    axis->pad_end = dim_subtract(full, dim_add(axis->pad_begin, axis->output));
}

bool node_window(const Node *node, Window *window) {
    WindowKind kind = window_kind(node);
    if (kind == WINDOW_NONE)
        return false;
    const Shape *input = node_input_shape(node, 0);
    if (input->rank < 3 || (kind != WINDOW_POOL && node_input_shape(node, 1)->rank != input->rank))
        return false;
    *window = (Window){.rank = input->rank - 2,
                       .group = kind == WINDOW_POOL ? 1 : node_int(node, "group")};
    bool has_pads = !node_string_is(node, "auto_pad", "VALID");
    for (int i = 0; i < window->rank; i++) {
        Dim kernel = kind == WINDOW_POOL ? dim_of(0) : node_input_shape(node, 1)->dims[i + 2];
        WindowAxis *axis = &window->axes[i];
        *axis = (WindowAxis){
            .kernel = window_entry(node, "kernel_shape", i,
                                   dim_is_constant(kernel) ? kernel.constant : 0),
            .stride = window_entry(node, "strides", i, 1),
            .dilation = window_entry(node, "dilations", i, 1),
            .input = input->dims[i + 2],
            .pad_begin = dim_of(has_pads ? window_entry(node, "pads", i, 0) : 0),
            .pad_end = dim_of(has_pads ? window_entry(node, "pads", window->rank + i, 0) : 0),
        };
        if (axis->kernel < 1)
            return false;
        if (kind == WINDOW_TRANSPOSED)
            resolve_transposed(node, axis, i, window->rank);
        else
            resolve_forward(node, axis, kind == WINDOW_POOL && node_int(node, "ceil_mode"));
    }
    return true;
}

bool window_is_constant(const Window *window) {
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++)
        if (!dim_is_constant(axis->pad_begin) || !dim_is_constant(axis->pad_end) ||
            !dim_is_constant(axis->overhang))
            return false;
    return true;
}

bool infer_window_list(Inference *inference, const char *name, int count, int64_t lowest) {
    Attribute list = node_value(inference->node, name);
    if (list.count && list.count != count)
        return infer_fail(inference, "%s has %d entries, where the input's rank needs %d", name,
                          list.count, count);
    for (int i = 0; i < list.count; i++)
        if (list.integers[i] < lowest || list.integers[i] > INT32_MAX)
            return infer_fail(inference, "%s holds %" PRId64 ", outside [%" PRId64 ", %d]", name,
                              list.integers[i], lowest, INT32_MAX);
    return true;
}

static bool infer_kernel(Inference *inference, const Node *node, int rank) {
    if (window_kind(node) == WINDOW_POOL)
        return node_value(node, "kernel_shape").count ||
               infer_fail(inference, "kernel_shape is missing");
    if (!infer_rank(inference, 1, rank + 2, rank + 2))
        return false;
    for (int i = 0; i < rank; i++) {
        Dim size = node_input_shape(node, 1)->dims[i + 2];
        if (dim_is(size, 0) || dim_lowest(size) > INT32_MAX)
            return infer_fail(inference, "a kernel cannot have the size %" PRId64, size.constant);
        int64_t stated = window_entry(node, "kernel_shape", i, 0);
        if (stated &&
            !infer_same(inference, &size, dim_of(stated), "the weights do not match kernel_shape"))
            return false;
    }
    return true;
}

static bool infer_transposed_lists(Inference *inference, const Node *node, int rank) {
    bool is_whole_shape = node_value(node, "output_shape").count == rank + 2;
    return infer_window_list(inference, "output_padding", rank, 0) &&
           infer_window_list(inference, "output_shape", is_whole_shape ? rank + 2 : rank, 0);
}

bool infer_window(Inference *inference, const Node *node, Window *window) {
    int rank = node_input_shape(node, 0)->rank - 2;
    WindowKind kind = window_kind(node);
    if (!infer_rank(inference, 0, 3, MAX_RANK) ||
        !infer_window_list(inference, "kernel_shape", rank, 1) ||
        !infer_window_list(inference, "strides", rank, 1) ||
        !infer_window_list(inference, "dilations", rank, 1) ||
        !infer_window_list(inference, "pads", 2 * rank,
                           kind == WINDOW_TRANSPOSED ? -INT32_MAX : 0) ||
        !infer_kernel(inference, node, rank) ||
        (kind == WINDOW_TRANSPOSED && !infer_transposed_lists(inference, node, rank)))
        return false;
    if (!node_window(node, window)) {
        for (int i = 0; i < rank; i++)
            window->axes[i] = (WindowAxis){.output = dim_fresh_size(inference->symbols)};
        return true;
    }
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        if (dim_highest(axis->output) < (kind == WINDOW_POOL ? 0 : 1))
            return infer_fail(inference,
                              "a window of %" PRId64 " leaves no output on axis %d, of size %s",
                              window_span(axis), i + 2, dim_text(axis->input, inference->arena));
    }
    return true;
}

Shape window_output_shape(const Window *window, Dim batch, Dim channels) {
    Shape shape = {2, {batch, channels}};
    for (int i = 0; i < window->rank; i++)
        shape_append(&shape, window->axes[i].output);
    return shape;
}

void index_window(IndexMap *map, Access *access, const Window *window, Dim *taps) {
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        taps[i] = index_map_add_loop(map, LOOP_REDUCING, dim_of(axis->kernel));
        Dim start =
            dim_subtract(dim_scale(index_map_variable(map, i + 2), axis->stride), axis->pad_begin);
        access->index[i + 2] = dim_add(start, dim_scale(taps[i], axis->dilation));
        if (!dim_is(axis->pad_begin, 0) || !dim_is(axis->pad_end, 0) || !dim_is(axis->overhang, 0))
            access_require(map, access, access->index[i + 2], axis->input);
    }
}

void index_window_reverse(IndexMap *map, Access *access, const Window *window, Dim *taps) {
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        taps[i] = index_map_add_loop(map, LOOP_REDUCING, dim_of(axis->kernel));
        Dim spread = dim_subtract(dim_add(index_map_variable(map, i + 2), axis->pad_begin),
                                  dim_scale(taps[i], axis->dilation));
        access->index[i + 2] = dim_floor_divide(spread, dim_of(axis->stride));
        access_require(map, access, dim_modulo(spread, dim_of(axis->stride)), dim_of(1));
        access_require(map, access, access->index[i + 2], access->shape.dims[i + 2]);
    }
}
