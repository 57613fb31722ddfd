/* The operators of com.microsoft whose weights are quantised in blocks, to 8 bits or fewer. */
#include "ops/moving_parts.h"

/* The first `count` codes of `bits` bits in each row of bytes. */
static Value *unpack_rows(Builder *builder, Value *bytes, int64_t bits, int64_t count) {
    return build_with(builder, "Unpack", VALUES(bytes, build_integer(builder, count)),
                      ATTRIBUTES(attribute_int("bits", bits)));
}

static Value *reshaped(Builder *builder, Value *value, const int64_t *sizes, int rank) {
    return build_reshape(builder, value, VALUES(build_integers(builder, sizes, rank)));
}

/* B holds N rows of blocks of packed codes; each block has a scale and a zero point. */
static void n_bits_expand(Builder *builder, const Node *node, Value **outputs) {
    int64_t k = node_int(node, "K"), n = node_int(node, "N"), bits = node_int(node, "bits");
    int64_t block = node_int(node, "block_size");
    if (k < 1 || n < 1 || block < 1 || k > INT32_MAX || block > INT32_MAX || bits < 1 || bits > 8) {
        outputs[0] = builder_fail(builder, "K, N, block_size or bits is out of range");
        return;
    }
    int64_t blocks = integer_ceil_divide(k, block);
    ElementType element = node_element(node, 0);
    Value *codes = unpack_rows(
        builder, reshaped(builder, node_input(node, 1), INTEGERS(n, blocks, -1)), bits, block);
    Value *zero =
        node_input(node, 3) ? reshaped(builder, node_input(node, 3), INTEGERS(n, -1)) : NULL;
    if (zero && zero->type.element == ELEMENT_UINT8)
        zero = unpack_rows(builder, zero, bits, blocks);
    zero =
        zero ? build_cast(builder, zero, element) : build_scalar(builder, element, 1 << (bits - 1));
    Value *scale = reshaped(builder, node_input(node, 2), INTEGERS(n, blocks));
    codes = build_cast(builder, codes, element);
    if (node_input(node, 4)) { /* each column names its block */
        codes = build_slice(builder, reshaped(builder, codes, INTEGERS(n, -1)), 1, 0, k);
        Value *groups = build_slice(builder, node_input(node, 4), 0, 0, k);

        scale = build_gather(builder, scale, groups, 1);
        zero = value_rank(zero) ? build_gather(builder, zero, groups, 1) : zero;
    } else {
        scale = build_unsqueeze(builder, scale, 1U << 2);
        zero = value_rank(zero) ? build_unsqueeze(builder, zero, 1U << 2) : zero;
    }
    Value *rows = reshaped(builder, build_formula(builder, "(x - y) * z", codes, zero, scale),
                           INTEGERS(n, -1));
    Value *weights = build_matrix_transpose(builder, build_slice(builder, rows, 1, 0, k));
    outputs[0] =
        build_sum_if_given(builder, build(builder, "MatMul", VALUES(node_input(node, 0), weights)),
                           node_input(node, 5));
}

/* Gathers first, so that only the rows that are asked for are dequantised. */
static void gather_blocks_expand(Builder *builder, const Node *node, Value **outputs) {
    int rank = value_rank(node_input(node, 0)), added = value_rank(node_input(node, 1)) - 1;
    int64_t from = integer_modulo(node_int(node, "gather_axis"), integer_max(rank, 1));
    int64_t axis = integer_modulo(node_int(node, "quantize_axis"), integer_max(rank, 1));
    int64_t bits = node_int(node, "bits"), block = node_int(node, "block_size");
    bool is_packed = node_element(node, 0) == ELEMENT_UINT8;
    if (axis == from || bits < 1 || bits > 8 || !type_is_static(&node_input(node, 0)->type) ||
        !type_is_static(&node_input(node, 2)->type) || value_rank(node_input(node, 2)) != rank ||
        (is_packed && axis != rank - 1)) {
        outputs[0] = builder_fail(builder, "needs a table of fixed shape, quantised along another "
                                           "axis than it is gathered on");
        return;
    }
    Value *parts[3] = {node_input(node, 0), node_input(node, 2), node_input(node, 3)};
    for (int i = 0; i < 3 && parts[i]; i++)
        parts[i] = build_gather(builder, parts[i], node_input(node, 1), (int)from);
    if (is_packed) {
        parts[0] =
            unpack_rows(builder, parts[0], bits, input_dim(node, 0, rank - 1).constant * 8 / bits);
        parts[2] = parts[2]
                       ? unpack_rows(builder, parts[2], bits, input_dim(node, 2, rank - 1).constant)
                       : build(builder, "Expand",
                               VALUES(build_scalar(builder, ELEMENT_UINT8, 1 << (bits - 1)),
                                      build(builder, "Shape", VALUES(parts[1]))));
    }
    outputs[0] = build_with(builder, "DequantizeLinear", (Values){parts, 3},
                            ATTRIBUTES(attribute_int("axis", axis + (axis > from ? added : 0)),
                                       attribute_int("block_size", block)));
}

const Operator block_weight_operators[] = {
    {"MatMulNBits", "com.microsoft", .since = 1, .inputs = "TITnit", .classes = CLASS_REAL,
     .attributes = SPECS({"K", .type = ATTRIBUTE_INT, .required = true},
                         {"N", .type = ATTRIBUTE_INT, .required = true},
                         {"accuracy_level", .type = ATTRIBUTE_INT},
                         {"bits", .type = ATTRIBUTE_INT, .number = 4},
                         {"block_size", .type = ATTRIBUTE_INT, .required = true}),
     .expand = n_bits_expand},
    {"GatherBlockQuantized", "com.microsoft", .since = 1, .inputs = "TIRt",
     .classes = CLASS_INTEGER,
     .attributes = SPECS({"bits", .type = ATTRIBUTE_INT, .number = 4},
                         {"block_size", .type = ATTRIBUTE_INT, .number = 128},
                         {"gather_axis", .type = ATTRIBUTE_INT},
                         {"quantize_axis", .type = ATTRIBUTE_INT, .number = 1}),
     .expand = gather_blocks_expand},
    {0},
};
