/* A runtime refuses a kernel version that it lacks, so each operator states the lowest that fits.
 */
#include "formats/tflite/file.h"

/* The version that brought each element type, where it is not the first. */
typedef struct Versions {
    uint8_t int8, int16, int64, boolean;
} Versions;

static const Versions versions[LITE_CODE_COUNT] = {
    [LITE_ABS] = {.int8 = 2, .int16 = 3},
    [LITE_ADD] = {.int8 = 2, .int16 = 3, .int64 = 4},
    [LITE_ARG_MAX] = {.int8 = 2, .boolean = 3},
    [LITE_ARG_MIN] = {.int8 = 2, .boolean = 3},
    [LITE_AVERAGE_POOL_2D] = {.int8 = 2, .int16 = 3},
    [LITE_BATCH_MATMUL] = {.int8 = 2, .int16 = 3},
    [LITE_BROADCAST_TO] = {.int8 = 3, .int16 = 3},
    [LITE_CONCATENATION] = {.int8 = 2, .int16 = 3},
    [LITE_CONV_2D] = {.int8 = 3, .int16 = 4},
    [LITE_DEPTH_TO_SPACE] = {.int8 = 2},
    [LITE_DEPTHWISE_CONV_2D] = {.int8 = 3, .int16 = 5},
    [LITE_DEQUANTIZE] = {.int8 = 2, .int16 = 3},
    [LITE_EXP] = {.int8 = 2, .int16 = 2},
    [LITE_FULLY_CONNECTED] = {.int8 = 4, .int16 = 7},
    [LITE_GATHER] = {.int8 = 2, .int16 = 4, .boolean = 3},
    [LITE_GATHER_ND] = {.int16 = 3, .boolean = 5},
    [LITE_GELU] = {.int8 = 2},
    [LITE_LEAKY_RELU] = {.int16 = 2},
    [LITE_LOG_SOFTMAX] = {.int8 = 2},
    [LITE_LOGISTIC] = {.int8 = 2, .int16 = 3},
    [LITE_MAX_POOL_2D] = {.int8 = 2, .int16 = 3},
    [LITE_MAXIMUM] = {.int8 = 2, .int16 = 4},
    [LITE_MEAN] = {.int8 = 2, .int16 = 3},
    [LITE_MINIMUM] = {.int8 = 2, .int16 = 4},
    [LITE_MIRROR_PAD] = {.int8 = 2, .int16 = 3},
    [LITE_MUL] = {.int8 = 2, .int16 = 4, .int64 = 5},
    [LITE_PAD] = {.int8 = 2, .int16 = 3, .boolean = 5},
    [LITE_PADV2] = {.int8 = 2, .int16 = 3, .boolean = 5},
    [LITE_RANGE] = {.int64 = 2},
    [LITE_REDUCE_MAX] = {.int8 = 2, .int16 = 3},
    [LITE_REDUCE_MIN] = {.int8 = 2, .int16 = 3},
    [LITE_RELU] = {.int8 = 2, .int16 = 3},
    [LITE_RELU6] = {.int8 = 2},
    [LITE_RESIZE_BILINEAR] = {.int8 = 2, .int16 = 4},
    [LITE_RESIZE_NEAREST_NEIGHBOR] = {.int8 = 2, .int16 = 4},
    [LITE_SLICE] = {.int8 = 2, .int16 = 4},
    [LITE_SOFTMAX] = {.int8 = 2, .int16 = 3},
    [LITE_SPACE_TO_DEPTH] = {.int8 = 2},
    [LITE_SPLIT] = {.int8 = 2, .int16 = 4},
    [LITE_STRIDED_SLICE] = {.int8 = 2, .boolean = 3},
    [LITE_SUB] = {.int8 = 2, .int16 = 5, .int64 = 4},
    [LITE_SUM] = {.int8 = 2},
    [LITE_TANH] = {.int8 = 2, .int16 = 3},
    [LITE_TILE] = {.int8 = 3},
    [LITE_TRANSPOSE] = {.int8 = 2, .int16 = 5, .boolean = 3},
    [LITE_TRANSPOSE_CONV] = {.int8 = 2, .int16 = 3},
};

static int version_for_options(const LiteOperator *op) {
    const LiteOptions *options = &op->options;
    const LiteTensor *x = lite_input(op, 0);
    int rank = op->outputs.items[0]->shape.rank;
    switch (op->code) {
    case LITE_CONV_2D:
        return dim_same(x->shape.dims[3], lite_input(op, 1)->shape.dims[3]) ? 1 : 6;
    case LITE_DEPTHWISE_CONV_2D:
        return options->dilation_h_factor * options->dilation_w_factor > 1 ? 2 : 1;
    case LITE_FULLY_CONNECTED:
        return options->keep_num_dims ? 5 : 1;
    case LITE_TRANSPOSE_CONV:
        return options->fused_activation_function ? 4 : 3;
    case LITE_TRANSPOSE:
        return rank > 5 ? 6 : rank > 4 ? 4 : 1;
    case LITE_DEQUANTIZE:
        return x->quantization.count > 1 ? 5 : x->element == ELEMENT_FLOAT16 ? 3 : 1;
    case LITE_RESIZE_BILINEAR:
        return options->half_pixel_centers ? 3 : 1;
    case LITE_RESIZE_NEAREST_NEIGHBOR:
        return options->half_pixel_centers || options->align_corners ? 3 : 1;
    case LITE_STRIDED_SLICE:
    case LITE_PAD:
    case LITE_PADV2:
        return rank > 4 ? 4 : 1;
    case LITE_SLICE:
        return rank > 4 ? 5 : 1;
    case LITE_BROADCAST_TO:
        return 2;
    default:
        return 1;
    }
}

int lite_version(const LiteOperator *op) {
    int data = op->code == LITE_SPLIT ? 1 : op->code == LITE_TRANSPOSE_CONV ? 2 : 0;
    ElementType element = lite_input(op, data) ? lite_input(op, data)->element : ELEMENT_FLOAT;
    const Versions *row = &versions[op->code];
    int typed = element == ELEMENT_INT8    ? row->int8
                : element == ELEMENT_INT16 ? row->int16
                : element == ELEMENT_INT64 ? row->int64
                : element == ELEMENT_BOOL  ? row->boolean
                                           : 1;
    int version = version_for_options(op);
    return typed > version ? typed : version;
}
