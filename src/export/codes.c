#include "export/codes.h"

#include "ops/arithmetic_parts.h"
#include "ops/quantize.h"
#include "optimize/decompose.h"
#include "runtime/constants.h"

enum { CODES, SCALE, ZERO_POINT };

/* Builds what the QuantizeLinear gives in another way, or returns NULL. */
typedef Value *(*Requantizer)(Builder *builder, const Node *quantize, const Library *library);

static void replace_quantizers(Graph *graph, Requantizer requantize, const Library *library) {
    GRAPH_EACH_NODE (node, graph) {
        if (!node_is(node, "QuantizeLinear") || !node->is_inferred ||
            !node_granularity(node).is_per_tensor)
            continue;
        Builder builder = {graph, node, .error = &(Error){0}};
        int first_new_value = graph->model->value_count;
        Value *codes = requantize(&builder, node, library);
        if (codes && !builder.error->failed)
            node_hand_over(node, &codes, first_new_value);
        else
            builder_undo(&builder);
    }
    model_remove_dead(graph->model);
}

/* The node that makes the value, if it is this operator and has no other reader. */
static const Node *sole_source(const Value *value, const char *name) {
    return node_is(value->producer, name) && value_only_reader(value) ? value->producer : NULL;
}

static Value *build_codes(Builder *builder, const Node *quantize, Value *real) {
    Value *inputs[] = {real, node_input(quantize, SCALE), node_input(quantize, ZERO_POINT)};
    return build_like(builder, quantize, (Values){inputs, quantize->input_count}, NO_ATTRIBUTES)[0];
}

static Value *build_from_parts(Builder *builder, const Node *quantize, Value *real) {
    const Node *pad = sole_source(real, "Pad"), *concat = sole_source(real, "Concat");
    if (pad) {
        Value *fill = node_input(pad, 2) ? node_input(pad, 2) : build_number_like(builder, real, 0);
        Values inputs =
            VALUES(build_from_parts(builder, quantize, node_input(pad, 0)), node_input(pad, 1),
                   build_codes(builder, quantize, fill), node_input(pad, 3));
        return build_like(builder, pad, inputs, NO_ATTRIBUTES)[0];
    }
    if (!concat)
        return build_codes(builder, quantize, real);
    Value **parts = ARENA_ARRAY(builder_arena(builder), Value *, concat->input_count);
    for (int i = 0; i < concat->input_count; i++)
        parts[i] = build_from_parts(builder, quantize, node_input(concat, i));
    return build_like(builder, concat, (Values){parts, concat->input_count}, NO_ATTRIBUTES)[0];
}

static Value *quantize_parts(Builder *builder, const Node *quantize, const Library *library) {
    (void)library;
    Value *real = node_input(quantize, 0);
    return sole_source(real, "Pad") || sole_source(real, "Concat")
               ? build_from_parts(builder, quantize, real)
               : NULL;
}

void graph_quantize_before_joining(Graph *graph) {
    replace_quantizers(graph, quantize_parts, NULL);
}

/* Stores the codes, scale and zero point behind an operand, whose scales may run along `axis`. */
static bool open_operand(Builder *builder, const Value *real, int axis, Value **inputs) {
    const Node *source = real->producer;
    if (!node_is(source, "DequantizeLinear") || element_bits(node_element(source, CODES)) != 8)
        return false;
    for (int i = CODES; i <= ZERO_POINT; i++)
        inputs[i] = node_input(source, i);
    if (!inputs[ZERO_POINT])
        inputs[ZERO_POINT] = build_number_like(builder, inputs[CODES], 0);
    Granularity grain = node_granularity(source);
    return grain.is_per_tensor || (grain.axis == axis && !grain.block);
}

/* A bias that was quantised, in units of the sums; else NULL. */
static Value *build_integer_bias(Builder *builder, Value *bias, Value *x_scale, Value *w_scale) {
    if (!node_is(bias->producer, "DequantizeLinear") ||
        !node_compute_constants(bias->producer, NULL, builder_arena(builder), builder->error) ||
        !bias->constant)
        return NULL;
    Value *units = build_formula(builder, "round(x / (y * z))",
                                 build_constant(builder, bias->constant), x_scale, w_scale);
    return build_cast(builder, units, ELEMENT_INT32);
}

static Value *build_integer_product(Builder *builder, const Node *quantize, const Value *real,
                                    const Library *library) {
    const Node *conv = sole_source(real, "Conv"),
               *product = conv ? conv : sole_source(real, "MatMul");
    Value *inputs[9] = {[6] = node_input(quantize, SCALE), node_input(quantize, ZERO_POINT)};
    if (!product || !inputs[7] || !open_operand(builder, node_input(product, 0), -1, inputs) ||
        !open_operand(builder, node_input(product, 1),
                      conv ? 0 : value_rank(node_input(product, 1)) - 1, inputs + 3))
        return NULL;
    Value *bias = node_input(product, 2);
    inputs[8] = bias ? build_integer_bias(builder, bias, inputs[1], inputs[4]) : NULL;
    if (bias && !inputs[8])
        return NULL;
    Value *codes =
        build_with(builder, conv ? "QLinearConv" : "QLinearMatMul", (Values){inputs, bias ? 9 : 8},
                   (Attributes){product->attributes.items, product->attributes.count});
    return !builder->error->failed && library_entry(library, codes->producer) ? codes : NULL;
}

/* Quantising keeps the order, so a Relu or Clip can follow it. */
static Value *quantize_product(Builder *builder, const Node *quantize, const Library *library) {
    Value *real = node_input(quantize, 0);
    const Node *relu = sole_source(real, "Relu"), *clip = relu ? relu : sole_source(real, "Clip");
    Value *codes =
        build_integer_product(builder, quantize, clip ? node_input(clip, 0) : real, library);
    if (!codes || !clip)
        return codes;
    Value *low = relu ? node_input(quantize, ZERO_POINT) : node_input(clip, 1),
          *high = node_input(clip, 2);
    if (relu && low->constant &&
        tensor_integer(low->constant, 0) == element_lowest(codes->type.element))
        return codes;
    return build(builder, "Clip",
                 VALUES(codes, low && !relu ? build_codes(builder, quantize, low) : low,
                        high ? build_codes(builder, quantize, high) : NULL));
}

void graph_use_integer_kernels(Graph *graph, const Library *library) {
    replace_quantizers(graph, quantize_product, library);
}
