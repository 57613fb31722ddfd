/* The numbers of TFLite's schema. A test holds these tables against LiteRT's own. */
#pragma once

#include "base/list.h"
#include "graph/element.h"

/* clang-format off */
#define LITE_CODES(X) \
    X(ADD, 0) X(AVERAGE_POOL_2D, 1) X(CONCATENATION, 2) \
    X(CONV_2D, 3) X(DEPTHWISE_CONV_2D, 4) X(DEPTH_TO_SPACE, 5) \
    X(DEQUANTIZE, 6) X(EMBEDDING_LOOKUP, 7) X(FLOOR, 8) \
    X(FULLY_CONNECTED, 9) X(HASHTABLE_LOOKUP, 10) X(L2_NORMALIZATION, 11) \
    X(L2_POOL_2D, 12) X(LOCAL_RESPONSE_NORMALIZATION, 13) X(LOGISTIC, 14) \
    X(LSH_PROJECTION, 15) X(LSTM, 16) X(MAX_POOL_2D, 17) \
    X(MUL, 18) X(RELU, 19) X(RELU_N1_TO_1, 20) \
    X(RELU6, 21) X(RESHAPE, 22) X(RESIZE_BILINEAR, 23) \
    X(RNN, 24) X(SOFTMAX, 25) X(SPACE_TO_DEPTH, 26) \
    X(SVDF, 27) X(TANH, 28) X(CONCAT_EMBEDDINGS, 29) \
    X(SKIP_GRAM, 30) X(CALL, 31) X(CUSTOM, 32) \
    X(EMBEDDING_LOOKUP_SPARSE, 33) X(PAD, 34) X(UNIDIRECTIONAL_SEQUENCE_RNN, 35) \
    X(GATHER, 36) X(BATCH_TO_SPACE_ND, 37) X(SPACE_TO_BATCH_ND, 38) \
    X(TRANSPOSE, 39) X(MEAN, 40) X(SUB, 41) \
    X(DIV, 42) X(SQUEEZE, 43) X(UNIDIRECTIONAL_SEQUENCE_LSTM, 44) \
    X(STRIDED_SLICE, 45) X(BIDIRECTIONAL_SEQUENCE_RNN, 46) X(EXP, 47) \
    X(TOPK_V2, 48) X(SPLIT, 49) X(LOG_SOFTMAX, 50) \
    X(DELEGATE, 51) X(BIDIRECTIONAL_SEQUENCE_LSTM, 52) X(CAST, 53) \
    X(PRELU, 54) X(MAXIMUM, 55) X(ARG_MAX, 56) \
    X(MINIMUM, 57) X(LESS, 58) X(NEG, 59) \
    X(PADV2, 60) X(GREATER, 61) X(GREATER_EQUAL, 62) \
    X(LESS_EQUAL, 63) X(SELECT, 64) X(SLICE, 65) \
    X(SIN, 66) X(TRANSPOSE_CONV, 67) X(SPARSE_TO_DENSE, 68) \
    X(TILE, 69) X(EXPAND_DIMS, 70) X(EQUAL, 71) \
    X(NOT_EQUAL, 72) X(LOG, 73) X(SUM, 74) \
    X(SQRT, 75) X(RSQRT, 76) X(SHAPE, 77) \
    X(POW, 78) X(ARG_MIN, 79) X(FAKE_QUANT, 80) \
    X(REDUCE_PROD, 81) X(REDUCE_MAX, 82) X(PACK, 83) \
    X(LOGICAL_OR, 84) X(ONE_HOT, 85) X(LOGICAL_AND, 86) \
    X(LOGICAL_NOT, 87) X(UNPACK, 88) X(REDUCE_MIN, 89) \
    X(FLOOR_DIV, 90) X(REDUCE_ANY, 91) X(SQUARE, 92) \
    X(ZEROS_LIKE, 93) X(FILL, 94) X(FLOOR_MOD, 95) \
    X(RANGE, 96) X(RESIZE_NEAREST_NEIGHBOR, 97) X(LEAKY_RELU, 98) \
    X(SQUARED_DIFFERENCE, 99) X(MIRROR_PAD, 100) X(ABS, 101) \
    X(SPLIT_V, 102) X(UNIQUE, 103) X(CEIL, 104) \
    X(REVERSE_V2, 105) X(ADD_N, 106) X(GATHER_ND, 107) \
    X(COS, 108) X(WHERE, 109) X(RANK, 110) \
    X(ELU, 111) X(REVERSE_SEQUENCE, 112) X(MATRIX_DIAG, 113) \
    X(QUANTIZE, 114) X(MATRIX_SET_DIAG, 115) X(ROUND, 116) \
    X(HARD_SWISH, 117) X(IF, 118) X(WHILE, 119) \
    X(NON_MAX_SUPPRESSION_V4, 120) X(NON_MAX_SUPPRESSION_V5, 121) X(SCATTER_ND, 122) \
    X(SELECT_V2, 123) X(DENSIFY, 124) X(SEGMENT_SUM, 125) \
    X(BATCH_MATMUL, 126) X(CUMSUM, 128) X(CALL_ONCE, 129) \
    X(BROADCAST_TO, 130) X(RFFT2D, 131) X(CONV_3D, 132) \
    X(IMAG, 133) X(REAL, 134) X(COMPLEX_ABS, 135) \
    X(HASHTABLE, 136) X(HASHTABLE_FIND, 137) X(HASHTABLE_IMPORT, 138) \
    X(HASHTABLE_SIZE, 139) X(REDUCE_ALL, 140) X(CONV_3D_TRANSPOSE, 141) \
    X(VAR_HANDLE, 142) X(READ_VARIABLE, 143) X(ASSIGN_VARIABLE, 144) \
    X(BROADCAST_ARGS, 145) X(RANDOM_STANDARD_NORMAL, 146) X(BUCKETIZE, 147) \
    X(RANDOM_UNIFORM, 148) X(MULTINOMIAL, 149) X(GELU, 150) \
    X(DYNAMIC_UPDATE_SLICE, 151) X(RELU_0_TO_1, 152) X(UNSORTED_SEGMENT_PROD, 153) \
    X(UNSORTED_SEGMENT_MAX, 154) X(UNSORTED_SEGMENT_SUM, 155) X(ATAN2, 156) \
    X(UNSORTED_SEGMENT_MIN, 157) X(SIGN, 158) X(BITCAST, 159) \
    X(BITWISE_XOR, 160) X(RIGHT_SHIFT, 161) X(STABLEHLO_COMPOSITE, 206)

/* clang-format on */

#define LITE_ENUMERATOR(NAME, code) LITE_##NAME = (code),
typedef enum LiteCode { LITE_CODES(LITE_ENUMERATOR) LITE_CODE_COUNT } LiteCode;

/* The fields of the schema's tables. */
enum {
    MODEL_VERSION = 0,
    MODEL_OPERATOR_CODES = 1,
    MODEL_SUBGRAPHS = 2,
    MODEL_DESCRIPTION = 3,
    MODEL_BUFFERS = 4,
    MODEL_METADATA = 6,
    MODEL_SIGNATURE_DEFS = 7,
};
enum {
    SUBGRAPH_TENSORS = 0,
    SUBGRAPH_INPUTS = 1,
    SUBGRAPH_OUTPUTS = 2,
    SUBGRAPH_OPERATORS = 3,
    SUBGRAPH_NAME = 4,
};
enum {
    TENSOR_SHAPE = 0,
    TENSOR_TYPE = 1,
    TENSOR_BUFFER = 2,
    TENSOR_NAME = 3,
    TENSOR_QUANTIZATION = 4,
    TENSOR_IS_VARIABLE = 5,
    TENSOR_SPARSITY = 6,
    TENSOR_SHAPE_SIGNATURE = 7,
    TENSOR_HAS_RANK = 8,
    TENSOR_EXTERNAL_BUFFER = 10,
};
enum { BUFFER_DATA = 0, BUFFER_OFFSET = 1, BUFFER_SIZE = 2 };
enum {
    OPERATOR_OPCODE_INDEX = 0,
    OPERATOR_INPUTS = 1,
    OPERATOR_OUTPUTS = 2,
    OPERATOR_BUILTIN_OPTIONS_TYPE = 3,
    OPERATOR_BUILTIN_OPTIONS = 4,
    OPERATOR_CUSTOM_OPTIONS = 5,
    OPERATOR_BUILTIN_OPTIONS2 = 12,
};
enum {
    CODE_DEPRECATED_BUILTIN_CODE = 0,
    CODE_CUSTOM_CODE = 1,
    CODE_VERSION = 2,
    CODE_BUILTIN_CODE = 3,
};
enum {
    QUANTIZATION_SCALE = 2,
    QUANTIZATION_ZERO_POINT = 3,
    QUANTIZATION_DETAILS_TYPE = 4,
    QUANTIZATION_QUANTIZED_DIMENSION = 6,
};
enum { SPARSITY_TRAVERSAL_ORDER = 0, SPARSITY_BLOCK_MAP = 1, SPARSITY_DIM_METADATA = 2 };
enum {
    DIMENSION_FORMAT = 0,
    DIMENSION_DENSE_SIZE = 1,
    DIMENSION_ARRAY_SEGMENTS_TYPE = 2,
    DIMENSION_ARRAY_SEGMENTS = 3,
    DIMENSION_ARRAY_INDICES_TYPE = 4,
    DIMENSION_ARRAY_INDICES = 5,
};
enum {
    SIGNATURE_INPUTS = 0,
    SIGNATURE_OUTPUTS = 1,
    SIGNATURE_SIGNATURE_KEY = 2,
    SIGNATURE_SUBGRAPH_INDEX = 4,
};
enum { MAP_NAME = 0, MAP_TENSOR_INDEX = 1 };
enum { METADATA_NAME = 0, METADATA_BUFFER = 1 };
enum { COMPOSITE_DECOMPOSITION_SUBGRAPH_INDEX = 1 };

/* The values of its enumerations. */
enum { PADDING_SAME = 0, PADDING_VALID = 1 };
enum { MIRROR_REFLECT = 0, MIRROR_SYMMETRIC = 1 };
enum { FUSED_NONE = 0, FUSED_RELU = 1, FUSED_RELU_N1_TO_1 = 2, FUSED_RELU6 = 3, FUSED_TANH = 4 };

typedef LIST(int64_t) LiteIntegers;

/* The options of all operators, by the schema's names. Each operator has a few of them. */
typedef struct LiteOptions {
    int64_t adj_x, adj_y, align_corners, approximate, axis, batch_dim, batch_dims, begin_mask,
        block_size, body_subgraph_index, cond_subgraph_index, decomposition_subgraph_index,
        depth_multiplier, diagonal_recurrent_tensors, dilation_d_factor, dilation_h_factor,
        dilation_w_factor, ellipsis_mask, else_subgraph_index, end_mask, exclusive, filter_height,
        filter_width, fused_activation_function, half_pixel_centers, init_subgraph_index, keep_dims,
        keep_num_dims, kernel_type, merge_outputs, mode, new_axis_mask, num, num_splits, offset,
        out_type, output_type, padding, radius, reverse, seed, seed2, seq_dim, shrink_axis_mask,
        stride_d, stride_h, stride_w, then_subgraph_index, time_major, values_count, weights_format;
    float alpha, beta, bias, cell_clip, proj_clip;
    LiteIntegers new_shape, squeeze_dims;
    const char *shared_name;
} LiteOptions;

/* A factor is an int that defaults to 1, and a yes a bool that defaults to true. */
typedef enum OptionKind {
    OPTION_NONE,
    OPTION_BYTE,
    OPTION_YES,
    OPTION_INT,
    OPTION_FACTOR,
    OPTION_LONG,
    OPTION_REAL,
    OPTION_INTS,
    OPTION_TEXT,
} OptionKind;

typedef struct OptionField {
    int field;
    OptionKind kind;
    size_t offset; /* in LiteOptions */
} OptionField;

typedef struct OptionsType {
    int number;
    OptionField fields[9]; /* closed by OPTION_NONE */
} OptionsType;

/* NULL for an operator without options that matter. */
const OptionsType *lite_options_type(LiteCode code);

/* How many bytes a field takes in its table. */
int option_size(OptionKind kind);

/* NULL for a code that we do not know. */
const char *lite_code_name(int64_t code);

/* Between TensorType and ONNX's types: ELEMENT_UNKNOWN or -1 where the other has none. */
ElementType lite_element(int64_t type);
int lite_type(ElementType element);
