#include "runtime/integer_products.h"

#include "graph/numbers.h"
#include "ops/arithmetic_parts.h"
#include "ops/quantize.h"
#include "runtime/steps/quantized.h"

#include <math.h>

/* So many products of bytes less their zero points always fit an int32. */
enum { DEEPEST_SUM = 32768 };

enum { CODES, SCALE, ZERO_POINT };

/* The node that makes floats from bytes for this input, or NULL. */
static const Node *dequantizer(const Node *node, int position) {
    const Node *producer = node_input(node, position)->producer;
    bool fits = node_is(producer, "DequantizeLinear") && producer->is_inferred &&
                value_has_bytes(node_input(producer, CODES)) &&
                node_element(producer, SCALE) == ELEMENT_FLOAT &&
                producer->outputs[0]->type.element == ELEMENT_FLOAT;
    return fits ? producer : NULL;
}

/* Models from training keep their weights as floats and quantise them in the graph. */
static bool has_constant_weights(const Node *dequantize, int output_axis) {
    const Value *codes = node_input(dequantize, CODES);
    Granularity grain = node_granularity(dequantize);
    bool is_constant = codes->constant || (node_is(codes->producer, "QuantizeLinear") &&
                                           node_tensor(codes->producer, 0));
    return is_constant && type_is_static(&codes->type) && node_tensor(dequantize, SCALE) &&
           (grain.is_per_tensor || (grain.axis == output_axis && grain.block == 0)) &&
           shape_count(&codes->type.shape).constant <=
               DEEPEST_SUM * codes->type.shape.dims[output_axis].constant;
}

/* The integers of a bias that is quantised with the scale of the sums, or NULL. */
static Value *integer_bias(const Value *bias, const Node *x, const Node *weights) {
    const Node *own = bias->producer;
    if (!node_is(own, "DequantizeLinear") || node_element(own, CODES) != ELEMENT_INT32 ||
        !node_tensor(own, CODES) || node_tensor(own, CODES)->rank != 1 ||
        !node_tensor(own, SCALE) || !node_tensor(x, SCALE) ||
        (node_input(own, ZERO_POINT) &&
         !(node_tensor(own, ZERO_POINT) && tensor_is_zero(node_tensor(own, ZERO_POINT)))))
        return NULL;
    const Tensor *scales = node_tensor(own, SCALE), *weight_scales = node_tensor(weights, SCALE);
    if (tensor_count(scales) != tensor_count(weight_scales) || node_int(own, "block_size") != 0)
        return NULL;
    for (int64_t i = 0; i < tensor_count(scales); i++) {
        double product = tensor_real(node_tensor(x, SCALE), 0) * tensor_real(weight_scales, i);
        if (!(fabs(tensor_real(scales, i) - product) <= 2e-7 * fabs(product)))
            return NULL;
    }
    return node_input(own, CODES);
}

/* A vector with a value for each channel of a result that has `after` axes behind them. */
static Value *per_channel(Builder *builder, Value *value, int after) {
    return after > 0 && value_rank(value) == 1
               ? build_unsqueeze(builder, value, axes_between(1, 1 + after))
               : value;
}

static Value *build_product(Builder *builder, const Node *node) {
    bool is_gemm = node_is(node, "Gemm"), convolves = node_is(node, "Conv");
    const Node *x = dequantizer(node, 0), *weights = dequantizer(node, 1);
    bool transposed = is_gemm && node_int(node, "transB");
    if (!x || !weights || !node_granularity(x).is_per_tensor ||
        (!convolves && value_rank(weights->outputs[0]) != 2) ||
        (is_gemm && (node_int(node, "transA") || node_real(node, "alpha") != 1 ||
                     node_real(node, "beta") != 1)) ||
        !has_constant_weights(weights, convolves || transposed ? 0 : 1))
        return NULL;
    Value *codes = node_input(weights, CODES), *bias = node_input(node, 2);
    Values inputs =
        VALUES(node_input(x, CODES), transposed ? build_matrix_transpose(builder, codes) : codes,
               node_input(x, ZERO_POINT), node_input(weights, ZERO_POINT));
    Value *y = convolves ? build_with(builder, "ConvInteger", inputs,
                                      (Attributes){node->attributes.items, node->attributes.count})
                         : build(builder, "MatMulInteger", inputs);
    int after = convolves ? value_rank(codes) - 2 : 0;
    Value *integers = bias ? integer_bias(bias, x, weights) : NULL;
    if (integers)
        y = build(builder, "Add", VALUES(y, per_channel(builder, integers, after)));
    Value *scale = build(builder, "Mul", VALUES(node_input(x, SCALE), node_input(weights, SCALE)));
    y = build(builder, "Mul",
              VALUES(build_cast(builder, y, ELEMENT_FLOAT), per_channel(builder, scale, after)));
    return bias && !integers ? build(builder, "Add", VALUES(y, per_channel(builder, bias, after)))
                             : y;
}

/* `node` quantises. */
static Value *build_sum(Builder *builder, const Node *node) {
    const Node *add = node_input(node, 0)->producer;
    if (!node_is(add, "Add") || !value_only_reader(add->outputs[0]) ||
        !node_granularity(node).is_per_tensor || !node_quantizes_floats(node))
        return NULL;
    Value *inputs[8] = {[6] = node_input(node, SCALE), [7] = node_input(node, ZERO_POINT)};
    for (int side = 0; side < 2; side++) {
        const Node *own = dequantizer(add, side);
        if (!own || !node_granularity(own).is_per_tensor ||
            node_element(own, CODES) != node->outputs[0]->type.element ||
            !shape_equal(node_input_shape(own, CODES), node_input_shape(node, 0)))
            return NULL;
        for (int i = CODES; i <= ZERO_POINT; i++)
            inputs[3 * side + i] = node_input(own, i);
    }
    return build(builder, "com.microsoft.QLinearAdd", (Values){inputs, COUNT_OF(inputs)});
}

Value *build_on_integers(Builder *builder, const Node *node) {
    if (node_is(node, "Conv") || node_is(node, "MatMul") || node_is(node, "Gemm"))
        return build_product(builder, node);
    return node_is(node, "QuantizeLinear") ? build_sum(builder, node) : NULL;
}
