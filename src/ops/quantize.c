#include "ops/quantize.h"
#include "ops/arithmetic_parts.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

enum { SCALE = 1, ZERO_POINT = 2 };

static bool holds_one(const Shape *shape) {
    return shape->rank <= 1 && dim_is(shape_count(shape), 1);
}

Granularity node_granularity(const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    if (holds_one(node_input_shape(node, SCALE)))
        return (Granularity){.is_per_tensor = true};
    bool defaults = rank == 1 && !node_attribute(node, "axis");
    return (Granularity){false, defaults ? 0 : node_axis(node, "axis", rank),
                         node_int(node, "block_size")};
}

static bool check_parameters(Inference *inference, const Node *node) {
    const Shape *x = node_input_shape(node, 0), *scale = node_input_shape(node, SCALE);
    if (holds_one(scale))
        return infer_count(inference, ZERO_POINT, dim_of(1));
    int axis = 0;
    if ((x->rank != 1 || node_attribute(node, "axis")) &&
        !infer_axis(inference, node_int(node, "axis"), x->rank, &axis))
        return false;
    int64_t block = node_int(node, "block_size");
    if (block < 0)
        return infer_fail(inference, "block_size cannot be negative");
    Shape expected = block ? *x : *SHAPE(x->dims[axis]);
    if (block)
        expected.dims[axis] = dim_ceil_divide(x->dims[axis], dim_of(block));
    return infer_input_shape(inference, SCALE, &expected, "the scale") &&
           infer_input_shape(inference, ZERO_POINT, &expected, "the zero point");
}

static bool quantize_infer(Inference *inference, const Node *node) {
    bool has_zero = node_input(node, ZERO_POINT);
    ElementType zero = has_zero ? node_element(node, ZERO_POINT) : ELEMENT_UINT8, element,
                precision;
    if (!check_parameters(inference, node) ||
        !infer_element(inference, "precision", ELEMENT_FLOAT, CLASS_REAL, &precision) ||
        !infer_element(inference, "output_dtype", zero, CLASS_NUMBER, &element))
        return false;
    if (has_zero && element != zero)
        return infer_fail(inference, "output_dtype is not the type of the zero point");
    return infer_output(inference, 0, element, node_input_shape(node, 0));
}

static bool dequantize_infer(Inference *inference, const Node *node) {
    ElementType scale = node_element(node, SCALE), element;
    return check_parameters(inference, node) &&
           infer_element(inference, "output_dtype",
                         scale == ELEMENT_FLOAT8E8M0 ? ELEMENT_FLOAT : scale, CLASS_REAL,
                         &element) &&
           infer_output(inference, 0, element, node_input_shape(node, 0));
}

static bool linear_index(const Node *node, int output, IndexMap *map) {
    index_like_input(node, output, map);
    Granularity grain = node_granularity(node);
    for (int input = SCALE; input <= ZERO_POINT && node_input(node, input); input++) {
        Access *access = index_map_add_access(map, input, node_input_shape(node, input));
        for (int axis = 0; !grain.is_per_tensor && axis < access->shape.rank; axis++)
            access->index[axis] = index_map_variable(map, grain.block ? axis : grain.axis);
        if (grain.block)
            access->index[grain.axis] =
                dim_floor_divide(access->index[grain.axis], dim_of(grain.block));
    }
    return true;
}

enum { CHUNK = 512 };

/* Consecutive elements, each with its scale and zero point. */
typedef struct Chunk {
    int64_t count;
    double x[CHUNK], scale[CHUNK], zero[CHUNK];
} Chunk;

static bool each_chunk(Evaluation *evaluation, const Node *node,
                       void (*convert)(const Node *node, Chunk *chunk), Rounding rounding) {
    const Tensor *x = node_tensor(node, 0);
    const double *scales = input_reals(node, SCALE, evaluation->scratch);
    const double *zeros = input_reals(node, ZERO_POINT, evaluation->scratch);
    Granularity grain = node_granularity(node);
    int64_t total = tensor_count(x), size = x->dims[grain.axis];
    int64_t inner = grain.is_per_tensor ? 1 : slices_along(x, grain.axis).inner;
    int64_t blocks = grain.block ? integer_ceil_divide(size, grain.block) : 0;
    Chunk chunk;
    for (int64_t start = 0; start < total; start += CHUNK) {
        chunk.count = integer_min(CHUNK, total - start);
        tensor_load_reals(x, start, 1, chunk.count, chunk.x);
        /* The elements of a run share their entry. */
        for (int64_t i = 0, at = start; i < chunk.count; at = start + i) {
            int64_t entry = grain.is_per_tensor ? 0 : at / inner % size;
            if (grain.block)
                entry = (at / inner / size * blocks + entry / grain.block) * inner + at % inner;
            int64_t run = grain.is_per_tensor ? CHUNK : grain.block ? 1 : inner - at % inner;
            for (int64_t end = integer_min(i + run, chunk.count); i < end; i++) {
                chunk.scale[i] = scales[entry];
                chunk.zero[i] = zeros ? zeros[entry] : 0;
            }
        }
        convert(node, &chunk);
        tensor_store_rounded(evaluation->outputs[0], start, chunk.count, chunk.x, rounding);
    }
    return true;
}

static void quantize_chunk(const Node *node, Chunk *chunk) {
    ElementType element = node->outputs[0]->type.element;
    ElementType precision = element_from_number(node_int(node, "precision"));
    if (!precision)
        precision = element_bits(node_element(node, SCALE)) == 16 ? node_element(node, SCALE)
                                                                  : ELEMENT_FLOAT;
    for (int64_t i = 0; i < chunk->count; i++)
        chunk->x[i] /= chunk->scale[i];
    Tensor rounded = {.element = precision, .rank = 1, .dims = {CHUNK}, .data = chunk->scale};
    tensor_store_reals(&rounded, 0, chunk->count, chunk->x);
    tensor_load_reals(&rounded, 0, 1, chunk->count, chunk->x);
    bool is_integer = element_is(element, CLASS_INTEGER);
    double lowest = is_integer ? (double)element_lowest(element) : 0;
    double highest = is_integer ? (double)element_highest(element) : 0;
    for (int64_t i = 0; i < chunk->count; i++)
        chunk->x[i] = is_integer
                          ? fmin(fmax(nearbyint(chunk->x[i]) + chunk->zero[i], lowest), highest)
                          : chunk->x[i] + chunk->zero[i];
}

static bool quantize_evaluate(Evaluation *evaluation, const Node *node) {
    return each_chunk(evaluation, node, quantize_chunk,
                      (Rounding){.overflows = !node_int(node, "saturate")});
}

static void dequantize_chunk(const Node *node, Chunk *chunk) {
    (void)node;
    for (int64_t i = 0; i < chunk->count; i++)
        chunk->x[i] = (chunk->x[i] - chunk->zero[i]) * chunk->scale[i];
}

static bool dequantize_evaluate(Evaluation *evaluation, const Node *node) {
    return each_chunk(evaluation, node, dequantize_chunk, (Rounding){0});
}

static int linear_oldest_opset(const Node *node) {
    ElementType input = node_element(node, 0), output = node->outputs[0]->type.element;
    bool quantizes = node_is(node, "QuantizeLinear");
    ElementType code = quantizes ? output : input, real = quantizes ? input : output;
    ElementType scale = node_element(node, SCALE);
    if (!code || !scale || !real)
        return 0;
    int oldest = holds_one(node_input_shape(node, SCALE)) ? 0 : 13;
    if (scale != ELEMENT_FLOAT)
        oldest = scale == ELEMENT_FLOAT8E8M0 ? 24 : 19;
    if (code == ELEMENT_INT16 || code == ELEMENT_UINT16)
        oldest = (int)integer_max(oldest, 21);
    if (real != scale && real != ELEMENT_INT32)
        oldest = (int)integer_max(oldest, 23);
    return oldest;
}

static bool dynamic_infer(Inference *inference, const Node *node) {
    return infer_output(inference, 0, ELEMENT_UINT8, node_input_shape(node, 0)) &&
           infer_output(inference, 1, ELEMENT_FLOAT, &(Shape){0}) &&
           infer_output(inference, 2, ELEMENT_UINT8, &(Shape){0});
}

/* The range always holds 0. One that holds nothing else gets the scale 1. */
static void dynamic_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_cast(builder, node_input(node, 0), ELEMENT_FLOAT);
    Value *zero = build_number_like(builder, x, 0);
    Attributes all = ATTRIBUTES(attribute_int("keepdims", 0));
    Value *low =
        build(builder, "Min", VALUES(build_with(builder, "ReduceMin", VALUES(x), all), zero));
    Value *high =
        build(builder, "Max", VALUES(build_with(builder, "ReduceMax", VALUES(x), all), zero));
    Value *scale = build_formula(builder, "select(x < y, (y - x) / 255, 1)", low, high, NULL);
    Value *zero_point =
        build_quantized(builder, build(builder, "Neg", VALUES(low)), scale, NULL, ELEMENT_UINT8);
    Value *results[] = {build_quantized(builder, x, scale, zero_point, ELEMENT_UINT8), scale,
                        zero_point};
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = results[i];
}

Value *build_dequantized(Builder *builder, Value *value, Value *scale, Value *zero_point) {
    return build(builder, "DequantizeLinear",
                 zero_point ? VALUES(value, scale, zero_point) : VALUES(value, scale));
}

Value *build_quantized(Builder *builder, Value *real, Value *scale, Value *zero_point,
                       ElementType element) {
    return build(builder, "QuantizeLinear",
                 VALUES(real, scale, zero_point ? zero_point : build_scalar(builder, element, 0)));
}

const Operator quantize_operators[] = {
    {.name = "QuantizeLinear",
     .since = 10,
     .flags = OPERATOR_QUANTIZING | OPERATOR_JUMPS,
     .inputs = "NNn",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = 1, .since = 13},
                         {"block_size", .type = ATTRIBUTE_INT, .since = 21},
                         {"output_dtype", .type = ATTRIBUTE_INT, .since = 21},
                         {"precision", .type = ATTRIBUTE_INT, .since = 23},
                         {"saturate", .type = ATTRIBUTE_INT, .number = 1, .since = 19}),
     .infer = quantize_infer,
     .index = linear_index,
     .evaluate = quantize_evaluate,
     .oldest_opset = linear_oldest_opset},
    {.name = "DequantizeLinear",
     .since = 10,
     .flags = OPERATOR_QUANTIZING,
     .inputs = "TRt",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = 1, .since = 13},
                         {"block_size", .type = ATTRIBUTE_INT, .since = 21},
                         {"output_dtype", .type = ATTRIBUTE_INT, .since = 23}),
     .infer = dequantize_infer,
     .index = linear_index,
     .evaluate = dequantize_evaluate,
     .oldest_opset = linear_oldest_opset},
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .flags = OPERATOR_QUANTIZING | OPERATOR_JUMPS,
     .inputs = "R",
     .max_outputs = 3,
     .infer = dynamic_infer,
     .expand = dynamic_expand},
    {.name = "QuantizeLinear",
     .domain = "com.microsoft",
     .since = 1,
     .flags = OPERATOR_QUANTIZING | OPERATOR_JUMPS,
     .inputs = "RRi",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = 1}),
     .expand = expand_as_standard},
    {.name = "DequantizeLinear",
     .domain = "com.microsoft",
     .since = 1,
     .flags = OPERATOR_QUANTIZING,
     .inputs = "TRt",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = 1}),
     .expand = expand_as_standard},
    {0},
};
