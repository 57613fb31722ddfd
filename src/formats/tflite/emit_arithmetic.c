/* Element-wise operators, reductions, matrix products and selections. */
#include "base/text.h"
#include "formats/tflite/emitter.h"
#include "formats/tflite/forms.h"

#include <float.h>
#include <math.h>

static LiteTensor *emit_twin(Emitter *emitter, const Node *node) {
    LiteTensors inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        LIST_PUSH(emitter->arena, &inputs, emit_operand(emitter, node, i));
    return emit_result(emitter, node, twin_named(node->op_type)->code, inputs, NULL);
}

static LiteTensor *emit_variadic(Emitter *emitter, const Node *node) {
    LiteCode code = node_is(node, "Sum") ? LITE_ADD : twin_named(node->op_type)->code;
    LiteTensor *total = emit_operand(emitter, node, 0);
    for (int i = 1; i < node->input_count; i++)
        total = emit_binary(emitter, code, total, emit_operand(emitter, node, i));
    return total;
}

static LiteTensor *emit_unary(Emitter *emitter, const Node *node, LiteCode code,
                              const LiteOptions *options) {
    return emit_result(emitter, node, code, TENSORS(emit_operand(emitter, node, 0)), options);
}

static LiteTensor *emit_leaky_relu(Emitter *emitter, const Node *node) {
    return emit_unary(emitter, node, LITE_LEAKY_RELU,
                      OPTIONS(.alpha = (float)node_real(node, "alpha")));
}

static LiteTensor *emit_gelu(Emitter *emitter, const Node *node) {
    return emit_unary(emitter, node, LITE_GELU,
                      OPTIONS(.approximate = node_string_is(node, "approximate", "tanh")));
}

static LiteTensor *emit_softmax(Emitter *emitter, const Node *node) {
    return emit_unary(emitter, node, LITE_SOFTMAX, OPTIONS(.beta = 1));
}

static LiteTensor *emit_cast_node(Emitter *emitter, const Node *node) {
    return emit_cast(emitter, emit_operand(emitter, node, 0), node->outputs[0]->type.element);
}

static LiteTensor *emit_bit_cast(Emitter *emitter, const Node *node) {
    return emit_unary(emitter, node, LITE_BITCAST, NULL);
}

static LiteTensor *emit_filled(Emitter *emitter, const Node *node, double number) {
    LiteTensor *sizes =
        emit_sizes(emitter, result_shape(node)->dims, result_shape(node)->rank, NULL);
    return emit_result(emitter, node, LITE_FILL,
                       TENSORS(sizes, emit_scalar(emitter, ELEMENT_FLOAT, number)), NULL);
}

static LiteTensor *emit_atan(Emitter *emitter, const Node *node) {
    return emit_result(emitter, node, LITE_ATAN2,
                       TENSORS(emit_operand(emitter, node, 0), emit_filled(emitter, node, 1)),
                       NULL);
}

static LiteTensor *emit_floored_mod(Emitter *emitter, const Node *node) {
    return emit_binary(emitter, LITE_FLOOR_MOD, emit_operand(emitter, node, 0),
                       emit_operand(emitter, node, 1));
}

/* XNNPACK replaces a product with the constant 0 by that constant, and loses its dynamic shape. */
static LiteTensor *emit_multiplication(Emitter *emitter, const Node *node) {
    for (int side = 0; side < 2 && !shape_is_constant(result_shape(node)); side++) {
        const Tensor *factor = node_tensor(node, side);
        if (factor && factor->element == ELEMENT_FLOAT && tensor_is_zero(factor))
            return emit_binary(emitter, LITE_MUL, emit_operand(emitter, node, !side),
                               emit_filled(emitter, node, 0));
    }
    return emit_twin(emitter, node);
}

/* A normalization divides many elements by few roots, and multiplying is faster. */
static LiteTensor *emit_division(Emitter *emitter, const Node *node) {
    const LiteOperator *root = lite_made_by(emit_operand(emitter, node, 1), LITE_SQRT);
    if (!root || shape_equal(node_input_shape(node, 1), result_shape(node)))
        return emit_twin(emitter, node);
    LiteTensor *factor =
        emit_move(emitter, LITE_RSQRT, root->inputs, NULL, node_input_shape(node, 1));
    return emit_result(emitter, node, LITE_MUL, TENSORS(emit_operand(emitter, node, 0), factor),
                       NULL);
}

/* XNNPACK has no POW. */
static LiteTensor *emit_power(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    const Tensor *exponent = node_tensor(node, 1);
    if (!exponent || tensor_count(exponent) != 1 || exponent->rank > x->shape.rank ||
        x->element != ELEMENT_FLOAT)
        return emit_twin(emitter, node);
    double power = tensor_real(exponent, 0);
    if (power == 0.5 || power == -0.5)
        return emit_unary(emitter, node, power > 0 ? LITE_SQRT : LITE_RSQRT, NULL);
    if (power != 2 && power != 3)
        return emit_twin(emitter, node);
    LiteTensor *square = emit_binary(emitter, LITE_MUL, x, x);
    return power == 2 ? square : emit_binary(emitter, LITE_MUL, square, x);
}

static double clip_bound(const Node *node, int input, double absent) {
    return node_input(node, input) && !node_tensor(node, input) ? NAN
                                                                : input_real(node, input, absent);
}

static LiteTensor *emit_clip(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    double lowest = clip_bound(node, 1, -INFINITY), highest = clip_bound(node, 2, INFINITY);
    for (int i = 0; x->element == ELEMENT_FLOAT && i < COUNT_OF(clamps); i++)
        if (lowest == clamps[i].lowest && highest == clamps[i].highest)
            return emit_unary(emitter, node, clamps[i].code, NULL);
    for (int input = 1; input <= 2; input++)
        if (node_input(node, input))
            x = emit_binary(
                emitter, input == 1 ? LITE_MAXIMUM : LITE_MINIMUM, x,
                emit_reshape(emitter, emit_operand(emitter, node, input), &(Shape){0}, NULL));
    return x;
}

static LiteTensor *emit_reduction(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    Axes axes = {0};
    if (node_tensor(node, 1))
        axes_read(node_tensor(node, 1), x->shape.rank, &axes, NULL);
    if (!axes.count && !node_int(node, "noop_with_empty_axes"))
        axes.mask = axes_between(0, x->shape.rank);
    int64_t listed[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes.mask >> axis & 1)
            listed[count++] = axis;
    if (!count)
        return x;
    LiteCode code = twin_named(node->op_type)->code;
    if (x->element == ELEMENT_BOOL)
        code = code == LITE_REDUCE_MAX ? LITE_REDUCE_ANY : LITE_REDUCE_ALL;
    return emit_result(emitter, node, code, TENSORS(x, emit_vector(emitter, listed, count)),
                       OPTIONS(.keep_dims = node_int(node, "keepdims") != 0));
}

static LiteTensor *emit_arg_extreme(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    int axis = node_axis(node, "axis", x->shape.rank);
    Shape shape = shape_reduce(&x->shape, 1U << axis, false);
    LiteTensor *positions =
        emit_typed(emitter, node_is(node, "ArgMax") ? LITE_ARG_MAX : LITE_ARG_MIN,
                   TENSORS(x, emit_scalar(emitter, ELEMENT_INT32, axis)),
                   OPTIONS(.output_type = lite_type(ELEMENT_INT64)), ELEMENT_INT64, &shape);
    return emit_reshape(emitter, positions, result_shape(node), NULL);
}

/* One number as a scalar of this type. */
static LiteTensor *emit_number(Emitter *emitter, const Node *node, int input, ElementType element) {
    return emit_cast(emitter,
                     emit_reshape(emitter, emit_operand(emitter, node, input), &(Shape){0}, NULL),
                     element);
}

static LiteTensor *emit_cumulative_sum(Emitter *emitter, const Node *node) {
    return emit_result(
        emitter, node, LITE_CUMSUM,
        TENSORS(emit_operand(emitter, node, 0), emit_number(emitter, node, 1, ELEMENT_INT32)),
        OPTIONS(.exclusive = node_int(node, "exclusive") != 0,
                .reverse = node_int(node, "reverse") != 0));
}

static LiteTensor *emit_top(Emitter *emitter, const Node *node) {
    LiteTensor *values = emit_result(
        emitter, node, LITE_TOPK_V2,
        TENSORS(emit_operand(emitter, node, 0), emit_number(emitter, node, 1, ELEMENT_INT32)),
        NULL);
    LiteTensor *positions =
        lite_add_output(emitter->arena, values->producer, ELEMENT_INT32, &values->shape);
    if (node_gives(node, 1))
        emit_bind(emitter, node->outputs[1], emit_cast(emitter, positions, ELEMENT_INT64));
    return values;
}

/* RANGE fails where ONNX gives nothing, so the limit is kept on the side that the step points to.
 */
static LiteTensor *emit_range(Emitter *emitter, const Node *node) {
    ElementType element = node_element(node, 0);
    LiteTensor *start = emit_number(emitter, node, 0, element),
               *limit = emit_number(emitter, node, 1, element);
    LiteTensor *step = emit_number(emitter, node, 2, element);
    LiteTensor *above = emit_binary(emitter, LITE_MAXIMUM, limit, start);
    LiteTensor *below = emit_binary(emitter, LITE_MINIMUM, limit, start);
    if (step->data) {
        limit = tensor_real(step->data, 0) < 0 ? below : above;
    } else {
        LiteTensor *falls = emit_binary(emitter, LITE_LESS, step, emit_scalar(emitter, element, 0));
        limit = emit_typed(emitter, LITE_SELECT_V2, TENSORS(falls, below, above), NULL, element,
                           &(Shape){0});
    }
    return emit_result(emitter, node, LITE_RANGE, TENSORS(start, limit, step), NULL);
}

static LiteTensor *emit_nonzero(Emitter *emitter, const Node *node) {
    LiteTensor *mask = emit_cast(emitter, emit_operand(emitter, node, 0), ELEMENT_BOOL);
    const Dim *dims = result_shape(node)->dims;
    LiteTensor *rows = emit_typed(emitter, LITE_WHERE, TENSORS(mask), NULL, ELEMENT_INT64,
                                  SHAPE(dims[1], dims[0]));
    return emit_transpose(emitter, rows, (int64_t[]){1, 0});
}

static LiteTensor *emit_random(Emitter *emitter, const Node *node) {
    const Shape *shape = result_shape(node);
    bool is_normal = node_is(node, "RandomNormal") || node_is(node, "RandomNormalLike");
    double offset = node_real(node, is_normal ? "mean" : "low");
    double scale = is_normal ? node_real(node, "scale") : node_real(node, "high") - offset;
    bool is_seeded = node_attribute(node, "seed");
    LiteTensor *draws =
        emit_typed(emitter, is_normal ? LITE_RANDOM_STANDARD_NORMAL : LITE_RANDOM_UNIFORM,
                   TENSORS(emit_sizes(emitter, shape->dims, shape->rank, NULL)),
                   OPTIONS(.seed = is_seeded ? (int64_t)fmod(node_real(node, "seed"), 0x1p62) : 0,
                           .seed2 = is_seeded),
                   ELEMENT_FLOAT, shape);
    draws = emit_binary(emitter, LITE_MUL, draws, emit_scalar(emitter, ELEMENT_FLOAT, scale));
    draws = emit_binary(emitter, LITE_ADD, draws, emit_scalar(emitter, ELEMENT_FLOAT, offset));
    return emit_cast(emitter, draws, node->outputs[0]->type.element);
}

/* Takes the tensor from before a TRANSPOSE of its last two axes, if that is what made it. */
static bool skip_matrix_transpose(LiteTensor **tensor) {
    const LiteOperator *transpose = lite_made_by(*tensor, LITE_TRANSPOSE);
    int rank = (*tensor)->shape.rank;
    for (int axis = 0; transpose && axis < rank - 2; axis++)
        if (tensor_integer(lite_input(transpose, 1)->data, axis) != axis)
            return false;
    if (transpose)
        *tensor = lite_input(transpose, 0);
    return transpose;
}

/* As FULLY_CONNECTED has them. Floats are turned only as the file is written. */
static LiteTensor *emit_dense_weights(Emitter *emitter, LiteTensor *matrix) {
    if (!matrix->data)
        return emit_transpose(emitter, matrix, (int64_t[]){1, 0});
    LiteTensor *weights = lite_constant(emitter->arena, matrix->data);
    weights->shape = *SHAPE(matrix->shape.dims[1], matrix->shape.dims[0]);
    weights->is_transposed = true;
    return weights;
}

static LiteTensor *emit_product(Emitter *emitter, const Node *node) {
    LiteTensor *a = emit_operand(emitter, node, 0), *b = emit_operand(emitter, node, 1),
               *product = NULL;
    bool is_gemm = node_is(node, "Gemm");
    bool flips_a = is_gemm && node_int(node, "transA"),
         flips_b = is_gemm && node_int(node, "transB");
    if (dim_is(shape_count(&b->shape), 0)) {
        product = emit_filled(emitter, node, 0);
    } else if (b->shape.rank == 2 && value_is_stored(node_input(node, 1))) {
        a = flips_a ? emit_transpose(emitter, a, (int64_t[]){1, 0}) : a;
        b = flips_b ? b : emit_dense_weights(emitter, b);
        product = emit_result(emitter, node, LITE_FULLY_CONNECTED, TENSORS(a, b, NULL),
                              OPTIONS(.keep_num_dims = a->shape.rank != 2));
    } else {
        flips_a ^= skip_matrix_transpose(&a);
        flips_b ^= skip_matrix_transpose(&b);
        /* XNNPACK rewrites the TRANSPOSE before the second operand, even if that is the first too.
         */
        if (a == b && lite_made_by(b, LITE_TRANSPOSE))
            b = emit_move(emitter, LITE_TRANSPOSE, b->producer->inputs, NULL, &b->shape);
        product = emit_result(emitter, node, LITE_BATCH_MATMUL, TENSORS(a, b),
                              OPTIONS(.adj_x = flips_a, .adj_y = flips_b));
    }
    LiteTensor *addend = emit_operand(emitter, node, 2);
    return addend ? emit_binary(emitter, LITE_ADD, product, addend) : product;
}

/* Of one image and one class. TFLite suppresses an overlap that equals the threshold; ONNX keeps
 * it. */
static LiteTensor *emit_suppression(Emitter *emitter, const Node *node) {
    enum { BOXES, SCORES, LIMIT, OVERLAP, MIN_SCORE };
    Dim count = input_dim(node, BOXES, 1), kept = result_shape(node)->dims[0];
    LiteTensor *boxes =
        emit_reshape(emitter, emit_operand(emitter, node, BOXES), SHAPE(count, dim_of(4)), NULL);
    LiteTensor *scores =
        emit_reshape(emitter, emit_operand(emitter, node, SCORES), SHAPE(count), NULL);
    LiteTensor *overlap =
        emit_binary(emitter, LITE_MUL, emit_number(emitter, node, OVERLAP, ELEMENT_FLOAT),
                    emit_scalar(emitter, ELEMENT_FLOAT, 1 + FLT_EPSILON));
    overlap = emit_binary(emitter, LITE_ADD, overlap, emit_scalar(emitter, ELEMENT_FLOAT, FLT_MIN));
    LiteTensor *limit = emit_number(emitter, node, LIMIT, ELEMENT_INT32);
    LiteTensor *chosen = emit_typed(
        emitter, LITE_NON_MAX_SUPPRESSION_V4,
        TENSORS(boxes, scores, limit, overlap,
                emit_number(emitter, node, MIN_SCORE, ELEMENT_FLOAT)),
        NULL, ELEMENT_INT32, SHAPE(limit->data ? dim_of(tensor_integer(limit->data, 0)) : kept));
    LiteTensor *length =
        lite_add_output(emitter->arena, chosen->producer, ELEMENT_INT32, &(Shape){0});
    length = emit_reshape(emitter, length, SHAPE(dim_of(1)), NULL);
    chosen =
        emit_move(emitter, LITE_SLICE, TENSORS(chosen, emit_vector(emitter, INTEGERS(0)), length),
                  NULL, SHAPE(kept));
    chosen = emit_reshape(emitter, emit_cast(emitter, chosen, ELEMENT_INT64),
                          SHAPE(kept, dim_of(1)), NULL);
    return emit_binary(
        emitter, LITE_MUL, chosen,
        emit_integers(emitter, ELEMENT_INT64, (int64_t[]){0, 0, 1}, SHAPE(dim_of(3))));
}

const EmitRow arithmetic_emitters[] = {
    {"Add|Sub|PRelu|Equal|Less|LessOrEqual|Greater|GreaterOrEqual|And|Or|BitwiseXor|Where|"
     "Abs|Ceil|Cos|Elu|Exp|Floor|HardSwish|Log|LogSoftmax|Not|Sigmoid|Neg|Relu|Round|Sign|Sin|Sqrt|"
     "Tanh",
     emit_twin},
    {"Sum|Max|Min", emit_variadic},
    {"MatMul|Gemm", emit_product},
    {"LeakyRelu", emit_leaky_relu},
    {"Gelu", emit_gelu},
    {"Softmax", emit_softmax},
    {"Cast", emit_cast_node},
    {"BitCast", emit_bit_cast},
    {"Atan", emit_atan},
    {"Mod", emit_floored_mod},
    {"Mul", emit_multiplication},
    {"Div", emit_division},
    {"Pow", emit_power},
    {"Clip", emit_clip},
    {"ReduceSum|ReduceMean|ReduceProd|ReduceMax|ReduceMin", emit_reduction},
    {"ArgMax|ArgMin", emit_arg_extreme},
    {"CumSum", emit_cumulative_sum},
    {"TopK", emit_top},
    {"Range", emit_range},
    {"NonZero", emit_nonzero},
    {"RandomNormal|RandomNormalLike|RandomUniform|RandomUniformLike", emit_random},
    {"NonMaxSuppression", emit_suppression},
    {0},
};
