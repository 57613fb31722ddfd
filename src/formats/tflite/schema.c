#include "formats/tflite/schema.h"

#define FIELD(number, KIND, name)                                                                  \
    { number, OPTION_##KIND, offsetof(LiteOptions, name) }

static const OptionsType conv_2d_options = {
    1,
    {FIELD(0, BYTE, padding), FIELD(1, INT, stride_w), FIELD(2, INT, stride_h),
     FIELD(3, BYTE, fused_activation_function), FIELD(4, FACTOR, dilation_w_factor),
     FIELD(5, FACTOR, dilation_h_factor)}};
static const OptionsType depthwise_conv_2d_options = {
    2,
    {FIELD(0, BYTE, padding), FIELD(1, INT, stride_w), FIELD(2, INT, stride_h),
     FIELD(3, INT, depth_multiplier), FIELD(4, BYTE, fused_activation_function),
     FIELD(5, FACTOR, dilation_w_factor), FIELD(6, FACTOR, dilation_h_factor)}};
static const OptionsType pool_2d_options = {5,
                                            {FIELD(0, BYTE, padding), FIELD(1, INT, stride_w),
                                             FIELD(2, INT, stride_h), FIELD(3, INT, filter_width),
                                             FIELD(4, INT, filter_height),
                                             FIELD(5, BYTE, fused_activation_function)}};
static const OptionsType rnn_options = {7, {FIELD(0, BYTE, fused_activation_function)}};
static const OptionsType fully_connected_options = {8,
                                                    {FIELD(0, BYTE, fused_activation_function),
                                                     FIELD(1, BYTE, weights_format),
                                                     FIELD(2, BYTE, keep_num_dims)}};
static const OptionsType softmax_options = {9, {FIELD(0, REAL, beta)}};
static const OptionsType concatenation_options = {
    10, {FIELD(0, INT, axis), FIELD(1, BYTE, fused_activation_function)}};
static const OptionsType add_options = {11, {FIELD(0, BYTE, fused_activation_function)}};
static const OptionsType l2_norm_options = {12, {FIELD(0, BYTE, fused_activation_function)}};
static const OptionsType local_response_normalization_options = {
    13, {FIELD(0, INT, radius), FIELD(1, REAL, bias), FIELD(2, REAL, alpha), FIELD(3, REAL, beta)}};
static const OptionsType lstm_options = {14,
                                         {FIELD(0, BYTE, fused_activation_function),
                                          FIELD(1, REAL, cell_clip), FIELD(2, REAL, proj_clip),
                                          FIELD(3, BYTE, kernel_type)}};
static const OptionsType resize_bilinear_options = {
    15, {FIELD(2, BYTE, align_corners), FIELD(3, BYTE, half_pixel_centers)}};
static const OptionsType reshape_options = {17, {FIELD(0, INTS, new_shape)}};
static const OptionsType space_to_depth_options = {19, {FIELD(0, INT, block_size)}};
static const OptionsType mul_options = {21, {FIELD(0, BYTE, fused_activation_function)}};
static const OptionsType gather_options = {23, {FIELD(0, INT, axis), FIELD(1, INT, batch_dims)}};
static const OptionsType reducer_options = {27, {FIELD(0, BYTE, keep_dims)}};
static const OptionsType sub_options = {28, {FIELD(0, BYTE, fused_activation_function)}};
static const OptionsType div_options = {29, {FIELD(0, BYTE, fused_activation_function)}};
static const OptionsType squeeze_options = {30, {FIELD(0, INTS, squeeze_dims)}};
static const OptionsType sequence_rnn_options = {
    31, {FIELD(0, BYTE, time_major), FIELD(1, BYTE, fused_activation_function)}};
static const OptionsType strided_slice_options = {
    32,
    {FIELD(0, INT, begin_mask), FIELD(1, INT, end_mask), FIELD(2, INT, ellipsis_mask),
     FIELD(3, INT, new_axis_mask), FIELD(4, INT, shrink_axis_mask), FIELD(5, BYTE, offset)}};
static const OptionsType split_options = {35, {FIELD(0, INT, num_splits)}};
static const OptionsType arg_max_options = {40, {FIELD(0, BYTE, output_type)}};
static const OptionsType transpose_conv_options = {
    49,
    {FIELD(0, BYTE, padding), FIELD(1, INT, stride_w), FIELD(2, INT, stride_h),
     FIELD(3, BYTE, fused_activation_function)}};
static const OptionsType shape_options = {55, {FIELD(0, BYTE, out_type)}};
static const OptionsType arg_min_options = {57, {FIELD(0, BYTE, output_type)}};
static const OptionsType pack_options = {59, {FIELD(0, INT, values_count), FIELD(1, INT, axis)}};
static const OptionsType one_hot_options = {61, {FIELD(0, INT, axis)}};
static const OptionsType unpack_options = {64, {FIELD(0, INT, num), FIELD(1, INT, axis)}};
static const OptionsType bidirectional_sequence_lstm_options = {
    69,
    {FIELD(0, BYTE, fused_activation_function), FIELD(1, REAL, cell_clip),
     FIELD(2, REAL, proj_clip), FIELD(3, BYTE, merge_outputs), FIELD(4, YES, time_major)}};
static const OptionsType unidirectional_sequence_lstm_options = {
    71,
    {FIELD(0, BYTE, fused_activation_function), FIELD(1, REAL, cell_clip),
     FIELD(2, REAL, proj_clip), FIELD(3, BYTE, time_major),
     FIELD(5, BYTE, diagonal_recurrent_tensors)}};
static const OptionsType resize_nearest_neighbor_options = {
    74, {FIELD(0, BYTE, align_corners), FIELD(1, BYTE, half_pixel_centers)}};
static const OptionsType leaky_relu_options = {75, {FIELD(0, REAL, alpha)}};
static const OptionsType mirror_pad_options = {77, {FIELD(0, BYTE, mode)}};
static const OptionsType split_v_options = {79, {FIELD(0, INT, num_splits)}};
static const OptionsType reverse_sequence_options = {
    87, {FIELD(0, INT, seq_dim), FIELD(1, INT, batch_dim)}};
static const OptionsType if_options = {
    92, {FIELD(0, INT, then_subgraph_index), FIELD(1, INT, else_subgraph_index)}};
static const OptionsType while_options = {
    93, {FIELD(0, INT, cond_subgraph_index), FIELD(1, INT, body_subgraph_index)}};
static const OptionsType depth_to_space_options = {94, {FIELD(0, INT, block_size)}};
static const OptionsType batch_mat_mul_options = {101,
                                                  {FIELD(0, BYTE, adj_x), FIELD(1, BYTE, adj_y)}};
static const OptionsType cumsum_options = {102,
                                           {FIELD(0, BYTE, exclusive), FIELD(1, BYTE, reverse)}};
static const OptionsType call_once_options = {103, {FIELD(0, INT, init_subgraph_index)}};
static const OptionsType conv_3d_options = {
    106,
    {FIELD(0, BYTE, padding), FIELD(1, INT, stride_d), FIELD(2, INT, stride_w),
     FIELD(3, INT, stride_h), FIELD(4, BYTE, fused_activation_function),
     FIELD(5, FACTOR, dilation_d_factor), FIELD(6, FACTOR, dilation_w_factor),
     FIELD(7, FACTOR, dilation_h_factor)}};
static const OptionsType var_handle_options = {111, {FIELD(1, TEXT, shared_name)}};
static const OptionsType random_options = {114, {FIELD(0, LONG, seed), FIELD(1, LONG, seed2)}};
static const OptionsType gelu_options = {116, {FIELD(0, BYTE, approximate)}};

static const OptionsType *const options_types[LITE_CODE_COUNT] = {
    [LITE_ADD] = &add_options,
    [LITE_AVERAGE_POOL_2D] = &pool_2d_options,
    [LITE_CONCATENATION] = &concatenation_options,
    [LITE_CONV_2D] = &conv_2d_options,
    [LITE_DEPTHWISE_CONV_2D] = &depthwise_conv_2d_options,
    [LITE_DEPTH_TO_SPACE] = &depth_to_space_options,
    [LITE_FULLY_CONNECTED] = &fully_connected_options,
    [LITE_L2_NORMALIZATION] = &l2_norm_options,
    [LITE_L2_POOL_2D] = &pool_2d_options,
    [LITE_LOCAL_RESPONSE_NORMALIZATION] = &local_response_normalization_options,
    [LITE_LSTM] = &lstm_options,
    [LITE_MAX_POOL_2D] = &pool_2d_options,
    [LITE_MUL] = &mul_options,
    [LITE_RESHAPE] = &reshape_options,
    [LITE_RESIZE_BILINEAR] = &resize_bilinear_options,
    [LITE_RNN] = &rnn_options,
    [LITE_SOFTMAX] = &softmax_options,
    [LITE_SPACE_TO_DEPTH] = &space_to_depth_options,
    [LITE_UNIDIRECTIONAL_SEQUENCE_RNN] = &sequence_rnn_options,
    [LITE_GATHER] = &gather_options,
    [LITE_MEAN] = &reducer_options,
    [LITE_SUB] = &sub_options,
    [LITE_DIV] = &div_options,
    [LITE_SQUEEZE] = &squeeze_options,
    [LITE_UNIDIRECTIONAL_SEQUENCE_LSTM] = &unidirectional_sequence_lstm_options,
    [LITE_STRIDED_SLICE] = &strided_slice_options,
    [LITE_SPLIT] = &split_options,
    [LITE_BIDIRECTIONAL_SEQUENCE_LSTM] = &bidirectional_sequence_lstm_options,
    [LITE_ARG_MAX] = &arg_max_options,
    [LITE_TRANSPOSE_CONV] = &transpose_conv_options,
    [LITE_SUM] = &reducer_options,
    [LITE_SHAPE] = &shape_options,
    [LITE_ARG_MIN] = &arg_min_options,
    [LITE_REDUCE_PROD] = &reducer_options,
    [LITE_REDUCE_MAX] = &reducer_options,
    [LITE_PACK] = &pack_options,
    [LITE_ONE_HOT] = &one_hot_options,
    [LITE_UNPACK] = &unpack_options,
    [LITE_REDUCE_MIN] = &reducer_options,
    [LITE_REDUCE_ANY] = &reducer_options,
    [LITE_RESIZE_NEAREST_NEIGHBOR] = &resize_nearest_neighbor_options,
    [LITE_LEAKY_RELU] = &leaky_relu_options,
    [LITE_MIRROR_PAD] = &mirror_pad_options,
    [LITE_SPLIT_V] = &split_v_options,
    [LITE_REVERSE_SEQUENCE] = &reverse_sequence_options,
    [LITE_IF] = &if_options,
    [LITE_WHILE] = &while_options,
    [LITE_BATCH_MATMUL] = &batch_mat_mul_options,
    [LITE_CUMSUM] = &cumsum_options,
    [LITE_CALL_ONCE] = &call_once_options,
    [LITE_CONV_3D] = &conv_3d_options,
    [LITE_REDUCE_ALL] = &reducer_options,
    [LITE_CONV_3D_TRANSPOSE] = &conv_3d_options,
    [LITE_VAR_HANDLE] = &var_handle_options,
    [LITE_RANDOM_STANDARD_NORMAL] = &random_options,
    [LITE_RANDOM_UNIFORM] = &random_options,
    [LITE_GELU] = &gelu_options,
};

const OptionsType *lite_options_type(LiteCode code) {
    return options_types[code];
}

int option_size(OptionKind kind) {
    return kind == OPTION_BYTE || kind == OPTION_YES ? 1 : kind == OPTION_LONG ? 8 : 4;
}

#define NAME_ENTRY(NAME, code) [code] = #NAME,
static const char *const code_names[LITE_CODE_COUNT] = {LITE_CODES(NAME_ENTRY)};

const char *lite_code_name(int64_t code) {
    return code >= 0 && code < LITE_CODE_COUNT ? code_names[code] : NULL;
}

static const ElementType elements[] = {
    [0] = ELEMENT_FLOAT,   [1] = ELEMENT_FLOAT16, [2] = ELEMENT_INT32,     [3] = ELEMENT_UINT8,
    [4] = ELEMENT_INT64,   [6] = ELEMENT_BOOL,    [7] = ELEMENT_INT16,     [8] = ELEMENT_COMPLEX64,
    [9] = ELEMENT_INT8,    [10] = ELEMENT_DOUBLE, [12] = ELEMENT_UINT64,   [15] = ELEMENT_UINT32,
    [16] = ELEMENT_UINT16, [17] = ELEMENT_INT4,   [18] = ELEMENT_BFLOAT16, [20] = ELEMENT_UINT4,
};

ElementType lite_element(int64_t type) {
    return type >= 0 && type < COUNT_OF(elements) ? elements[type] : ELEMENT_UNKNOWN;
}

int lite_type(ElementType element) {
    for (int type = 0; element && type < COUNT_OF(elements); type++)
        if (elements[type] == element)
            return type;
    return -1;
}
