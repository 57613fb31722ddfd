/* MatMulNBits, whose weights stay at a few bits each. */
#include "base/integer.h"
#include "base/text.h"
#include "kernels/gemm.h"
#include "ops/arithmetic_parts.h"
#include "runtime/expression.h"
#include "runtime/steps/quantized.h"
#include "runtime/steps/steps.h"

enum { X, FIELDS, SCALES, ZERO_POINTS, GROUPS, BIAS };

static CompressedMatrix matrix_of(const Node *node) {
    return (CompressedMatrix){node_int(node, "K"), node_int(node, "N"), (int)node_int(node, "bits"),
                              .block_size = node_int(node, "block_size")};
}

/* The bytes of one column's zero points. */
static int64_t zero_point_bytes(const CompressedMatrix *matrix) {
    return integer_ceil_divide(
        integer_ceil_divide(matrix->depth, matrix->block_size) * matrix->bits, 8);
}

static bool is_constant(const Node *node, int position, ElementType element, int64_t count) {
    const Tensor *tensor = node_tensor(node, position);
    return tensor && tensor->element == element && tensor_count(tensor) == count;
}

bool node_is_compressed_product(const Node *node) {
    if (!node->op || !string_equal(node->op->name, "MatMulNBits") || !node->is_inferred ||
        node_element(node, X) != ELEMENT_FLOAT || node_input(node, GROUPS))
        return false;
    CompressedMatrix matrix = matrix_of(node);
    if ((matrix.bits != 2 && matrix.bits != 4 && matrix.bits != 8) || matrix.block_size < 16 ||
        matrix.block_size % 16 != 0)
        return false;
    int64_t blocks =
        integer_multiply(matrix.columns, integer_ceil_divide(matrix.depth, matrix.block_size));
    return is_constant(node, FIELDS, ELEMENT_UINT8,
                       integer_multiply(blocks, matrix.block_size * matrix.bits / 8)) &&
           is_constant(node, SCALES, ELEMENT_FLOAT, blocks) &&
           (!node_input(node, BIAS) || node_input_shape(node, BIAS)->rank == 1) &&
           (!node_input(node, ZERO_POINTS) ||
            is_constant(node, ZERO_POINTS, ELEMENT_UINT8,
                        matrix.columns * zero_point_bytes(&matrix)));
}

static const float *unpack_zero_points(const CompressedMatrix *matrix, const uint8_t *bytes,
                                       Arena *arena) {
    int64_t blocks = integer_ceil_divide(matrix->depth, matrix->block_size),
            stride = zero_point_bytes(matrix);
    float *zero_points = ARENA_ARRAY(arena, float, matrix->columns *blocks), *next = zero_points;
    for (int64_t column = 0; column < matrix->columns; column++, bytes += stride) {
        for (int64_t bit = 0; bit < blocks * matrix->bits; bit += matrix->bits)
            *next++ = (float)(bytes[bit / 8] >> bit % 8 & ((1 << matrix->bits) - 1));
    }
    return zero_points;
}

static const void *pack(const void *argument, Arena *arena) {
    const Planner *planner = argument;
    const Node *node = planner->node;
    Arena *scratch = arena_create(planner->scratch);
    CompressedMatrix matrix = matrix_of(node);
    matrix.fields = node_tensor(node, FIELDS)->data;
    matrix.scales = node_tensor(node, SCALES)->data;
    if (node_input(node, ZERO_POINTS))
        matrix.zero_points =
            unpack_zero_points(&matrix, node_tensor(node, ZERO_POINTS)->data, scratch);
    const PackedMatrix *packed = gemm_pack_compressed(&matrix, planner->workers.isa, arena);
    arena_destroy(scratch);
    return packed;
}

bool plan_compressed_product(Planner *planner, const Node *node) {
    CompressedMatrix matrix = matrix_of(node);
    View fields = planner_input(planner, FIELDS);
    WeightsKey key = {.derive = pack,
                      .details = {matrix.depth, matrix.columns, matrix.bits, matrix.block_size}};
    /* Which scales go with the fields is told by where they lie, so they must stay there. */
    bool lasts = true;
    for (int i = SCALES; i <= ZERO_POINTS && node_input(node, i); i++) {
        key.details[4 + i] = (int64_t)(intptr_t)node_tensor(node, i)->data;
        lasts &= planner_input(planner, i).buffer->is_lasting;
    }
    const PackedMatrix *packed =
        lasts ? planner_derive(planner, &fields, key, planner) : pack(planner, planner->arena);
    Expression *result =
        plan_packed_product(planner, planner_input(planner, X), packed, matrix.columns);
    if (node_input(node, BIAS))
        result = expression_combine(planner, FORMULA_ADD, result,
                                    expression_of_view(planner, planner_input(planner, BIAS)));
    planner_define_pending(planner, node->outputs[0], result);
    return true;
}
