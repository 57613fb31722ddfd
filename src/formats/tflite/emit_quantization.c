/* QuantizeLinear and DequantizeLinear. LiteRT's kernels want signed bytes, so unsigned ones are
 * moved down by 128 on the way in and up on the way out; where the two meet they cancel. */
#include "formats/tflite/emitter.h"
#include "formats/tflite/passes.h"
#include "graph/evaluation.h"
#include "ops/quantize.h"

static Quantization read_quantization(Emitter *emitter, const Node *node) {
    const Tensor *scales = node_tensor(node, 1), *zeros = node_tensor(node, 2);
    int count = (int)tensor_count(scales);
    return (Quantization){count, node_granularity(node).axis,
                          tensor_convert(emitter->arena, scales, ELEMENT_FLOAT)->data,
                          zeros ? tensor_integers(zeros, emitter->arena)
                                : ARENA_ARRAY(emitter->arena, int64_t, count)};
}

static Quantization shift_to_signed(Emitter *emitter, Quantization quantization) {
    int64_t *zeros = ARENA_COPY(emitter->arena, int64_t, quantization.zeros, quantization.count);
    for (int i = 0; i < quantization.count; i++)
        zeros[i] += INT8_MIN;
    quantization.zeros = zeros;
    return quantization;
}

Quantization emit_quantization_of(Emitter *emitter, const Value *value) {
    while (element_is(value->type.element, CLASS_INTEGER) && value->uses &&
           !use_position(value->uses)) {
        const Node *reader = value->uses->node;
        if (node_is(reader, "DequantizeLinear") && node_tensor(reader, 1))
            return read_quantization(emitter, reader);
        if (!node_has_kind(reader, OPERATOR_VIEW))
            break;
        value = reader->outputs[0];
    }
    return (Quantization){0};
}

LiteTensor *emit_relabel(Emitter *emitter, LiteTensor *tensor, Quantization quantization) {
    if (quantization_equal(&tensor->quantization, &quantization))
        return tensor;
    const char *name = tensor->name;
    tensor =
        tensor->data ? lite_constant(emitter->arena, tensor->data) : emit_copy(emitter, tensor);
    tensor->name = tensor->data ? name : NULL;
    tensor->quantization = quantization;
    return tensor;
}

static LiteTensor *emit_quantized(Emitter *emitter, LiteTensor *x, ElementType element,
                                  Quantization quantization) {
    LiteTensor *codes = emit_typed(emitter, LITE_QUANTIZE, TENSORS(x), NULL, element, &x->shape);
    codes->quantization = quantization;
    return codes;
}

static LiteTensor *emit_evaluated(Emitter *emitter, const Node *node, const Tensor *data) {
    const Tensor *inputs[] = {data, node_tensor(node, 1), node_tensor(node, 2)}, *result = NULL;
    if (!node_evaluate(node, inputs, &result, NULL, emitter->arena, emitter->error))
        return NULL;
    return lite_constant(emitter->arena, result);
}

static LiteTensor *emit_quantize(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    if (x->data)
        return emit_evaluated(emitter, node, x->data);
    Quantization quantization = read_quantization(emitter, node);
    ElementType element = node->outputs[0]->type.element;
    if (element == ELEMENT_UINT8)
        x = emit_quantized(emitter, x, ELEMENT_INT8, shift_to_signed(emitter, quantization));
    return emit_quantized(emitter, x, element, quantization);
}

static LiteTensor *emit_signed_weights(Emitter *emitter, LiteTensor *codes,
                                       Quantization quantization) {
    if (codes->element != ELEMENT_INT8) {
        Tensor *data = tensor_convert(emitter->arena, codes->data, ELEMENT_INT8);
        if (codes->element == ELEMENT_UINT8) {
            for (int64_t i = 0, count = tensor_count(data); i < count; i++)
                ((uint8_t *)data->data)[i] ^= 0x80;
            quantization = shift_to_signed(emitter, quantization);
        }
        codes = lite_constant(emitter->arena, data);
    }
    return emit_relabel(emitter, codes, quantization);
}

static LiteTensor *emit_dequantize(Emitter *emitter, const Node *node) {
    LiteTensor *codes = emit_operand(emitter, node, 0);
    bool is_short = codes->element == ELEMENT_INT16 && node_granularity(node).is_per_tensor &&
                    !input_integer(node, 2, 0);
    bool is_byte = element_is(codes->element, CLASS_INTEGER) && element_bits(codes->element) <= 8;
    if (codes->data && (!(is_byte || is_short) || node_granularity(node).block ||
                        node->outputs[0]->type.element != ELEMENT_FLOAT))
        return emit_evaluated(emitter, node, codes->data);
    Quantization quantization = read_quantization(emitter, node);
    if (codes->data && is_byte)
        codes = emit_signed_weights(emitter, codes, quantization);
    else
        codes = emit_relabel(emitter, codes, quantization);
    if (codes->element == ELEMENT_UINT8)
        codes =
            emit_quantized(emitter, codes, ELEMENT_INT8, shift_to_signed(emitter, quantization));
    return emit_result(emitter, node, LITE_DEQUANTIZE, TENSORS(codes), NULL);
}

const EmitRow quantization_emitters[] = {
    {"QuantizeLinear", emit_quantize},
    {"DequantizeLinear", emit_dequantize},
    {0},
};
