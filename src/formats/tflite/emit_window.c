/* Operators on channels-last images. Each node here is a layout call. */
#include "formats/tflite/emitter.h"
#include "formats/tflite/forms.h"
#include "ops/layout_call.h"

#include <float.h>

/* The operator inside the call, as ONNX has it. */
static const Node *open_call(Emitter *emitter, const Node *node) {
    LayoutCall call = {0};
    layout_call_open(node, &call, emitter->arena);
    return call.inner;
}

static LiteOptions window_options(const Window *window) {
    const WindowAxis *depth = window->axes, *width = depth + window->rank - 1, *height = width - 1;
    return (LiteOptions){.padding = window_padding(window),
                         .stride_d = depth->stride,
                         .stride_h = height->stride,
                         .stride_w = width->stride,
                         .dilation_d_factor = depth->dilation,
                         .dilation_h_factor = height->dilation,
                         .dilation_w_factor = width->dilation,
                         .filter_height = height->kernel,
                         .filter_width = width->kernel};
}

static LiteTensor *emit_window_pad(Emitter *emitter, LiteTensor *x, const Window *window,
                                   LiteTensor *fill) {
    Dim before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < window->rank; i++) {
        before[i + 1] = window->axes[i].pad_begin;
        after[i + 1] = dim_add(window->axes[i].pad_end, window->axes[i].overhang);
    }
    return emit_pad(emitter, x, before, after, fill);
}

static LiteTensor *emit_bias(Emitter *emitter, const Node *node) {
    const Shape *shape = result_shape(node);
    if (node_input(node, 2))
        return emit_operand(emitter, node, 2);
    return lite_constant(emitter->arena, tensor_create(emitter->arena, ELEMENT_FLOAT,
                                                       &shape->dims[shape->rank - 1].constant, 1));
}

static LiteTensor *emit_convolution(Emitter *emitter, const Node *node) {
    const Node *inner = open_call(emitter, node);
    Window window;
    node_window(inner, &window);
    LiteOptions options = window_options(&window);
    LiteTensor *x = emit_operand(emitter, node, 0);
    if (options.padding < 0) {
        x = emit_window_pad(emitter, x, &window, NULL);
        options.padding = PADDING_VALID;
    }
    bool is_depthwise = window.group > 1 && dim_is(input_dim(inner, 1, 1), 1);
    options.depth_multiplier = input_dim(inner, 1, 0).constant / window.group;
    LiteCode code = window.rank == 3 ? LITE_CONV_3D
                    : is_depthwise   ? LITE_DEPTHWISE_CONV_2D
                                     : LITE_CONV_2D;
    return emit_result(emitter, node, code,
                       TENSORS(x, emit_operand(emitter, node, 1), emit_bias(emitter, node)),
                       &options);
}

/* Unless SAME gives just the result, VALID gives all of it and the pads are cut off. */
static LiteTensor *emit_transposed_convolution(Emitter *emitter, const Node *node) {
    Window window;
    node_window(open_call(emitter, node), &window);
    LiteOptions options = window_options(&window);
    Shape whole = *result_shape(node);
    Dim starts[MAX_RANK] = {0};
    bool is_same = true;
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        WindowAxis forward = {axis->kernel, axis->stride, 1, .input = axis->output};
        window_pad_same(&forward);
        is_same &=
            dim_same(forward.output, axis->input) && dim_same(forward.pad_begin, axis->pad_begin);
        starts[i + 1] = axis->pad_begin;
        whole.dims[i + 1] =
            dim_add(dim_add(axis->output, axis->pad_begin), dim_max(axis->pad_end, dim_of(0)));
    }
    options.padding = is_same ? PADDING_SAME : PADDING_VALID;
    if (is_same)
        whole = *result_shape(node);
    LiteTensor *y = emit_typed(emitter, LITE_TRANSPOSE_CONV,
                               TENSORS(emit_sizes(emitter, whole.dims, whole.rank, NULL),
                                       emit_operand(emitter, node, 1),
                                       emit_operand(emitter, node, 0), emit_bias(emitter, node)),
                               &options, ELEMENT_FLOAT, &whole);
    return emit_slice(emitter, y, starts, result_shape(node));
}

/* Pads with what no maximum is below. XNNPACK pads only with zeros, which do after a Relu. */
static LiteTensor *emit_pad_low(Emitter *emitter, LiteTensor *x, const Window *window) {
    if (lite_made_by(x, LITE_RELU) || lite_made_by(x, LITE_RELU6))
        return emit_window_pad(emitter, x, window, NULL);
    if (!lite_made_by(x, LITE_DEQUANTIZE) || lite_input(x->producer, 0)->quantization.count != 1)
        return emit_window_pad(emitter, x, window, emit_scalar(emitter, x->element, -FLT_MAX));
    LiteTensor *codes = lite_input(x->producer, 0);
    int64_t lowest = element_lowest(codes->element);
    if (codes->quantization.zeros[0] == lowest)
        return emit_window_pad(emitter, x, window, NULL);
    codes = emit_window_pad(emitter, codes, window,
                            emit_scalar(emitter, codes->element, (double)lowest));
    return emit_typed(emitter, LITE_DEQUANTIZE, TENSORS(codes), NULL, x->element, &codes->shape);
}

static LiteTensor *emit_pool(Emitter *emitter, const Node *node) {
    const Node *inner = open_call(emitter, node);
    Window window;
    node_window(inner, &window);
    LiteOptions options = window_options(&window);
    LiteTensor *x = emit_operand(emitter, node, 0);
    bool is_max = node_is(inner, "MaxPool");
    if (options.padding < 0 ||
        (!is_max && options.padding == PADDING_SAME && node_int(inner, "count_include_pad"))) {
        x = is_max ? emit_pad_low(emitter, x, &window) : emit_window_pad(emitter, x, &window, NULL);
        options.padding = PADDING_VALID;
    }
    return emit_result(emitter, node, is_max ? LITE_MAX_POOL_2D : LITE_AVERAGE_POOL_2D, TENSORS(x),
                       &options);
}

static LiteTensor *emit_resize(Emitter *emitter, const Node *node) {
    const Node *inner = open_call(emitter, node);
    LiteOptions options;
    resize_form(inner, &options);
    LiteTensor *sizes = emit_operand(emitter, node, 3);
    if (sizes && !sizes->data)
        sizes = emit_slice(emitter, sizes, (Dim[]){dim_of(2)}, SHAPE(dim_of(2)));
    sizes = emit_sizes(emitter, result_shape(node)->dims + 1, 2, sizes);
    return emit_result(emitter, node,
                       node_string_is(inner, "mode", "nearest") ? LITE_RESIZE_NEAREST_NEIGHBOR
                                                                : LITE_RESIZE_BILINEAR,
                       TENSORS(emit_operand(emitter, node, 0), sizes), &options);
}

static LiteTensor *emit_blocks(Emitter *emitter, const Node *node) {
    const Node *inner = open_call(emitter, node);
    return emit_move(emitter,
                     node_is(inner, "DepthToSpace") ? LITE_DEPTH_TO_SPACE : LITE_SPACE_TO_DEPTH,
                     TENSORS(emit_operand(emitter, node, 0)),
                     OPTIONS(.block_size = node_int(inner, "blocksize")), result_shape(node));
}

static LiteTensor *emit_local_response(Emitter *emitter, const Node *node) {
    const Node *inner = open_call(emitter, node);
    int64_t size = node_int(inner, "size");
    return emit_result(emitter, node, LITE_LOCAL_RESPONSE_NORMALIZATION,
                       TENSORS(emit_operand(emitter, node, 0)),
                       OPTIONS(.radius = size / 2, .bias = (float)node_real(inner, "bias"),
                               .alpha = (float)(node_real(inner, "alpha") / (double)size),
                               .beta = (float)node_real(inner, "beta")));
}

const EmitRow window_emitters[] = {
    {"Conv", emit_convolution},
    {"ConvTranspose", emit_transposed_convolution},
    {"MaxPool|AveragePool", emit_pool},
    {"Resize", emit_resize},
    {"DepthToSpace|SpaceToDepth", emit_blocks},
    {"LRN", emit_local_response},
    {0},
};
