/* Cast, CastLike and BitCast. */
#include "base/decimal.h"
#include "graph/builder.h"
#include "graph/evaluation.h"
#include "ops/element_opsets.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* As many as onnxruntime prints; the standard leaves it open. */
enum { PRINTED_DIGITS = 8 };

static bool infer_cast_to(Inference *inference, const Node *node, ElementType to) {
    if (element_is(to, CLASS_COMPLEX) || element_is(node_element(node, 0), CLASS_COMPLEX))
        return infer_fail(inference, "complex numbers cannot be cast");
    return infer_output(inference, 0, to, node_input_shape(node, 0));
}

static bool infer_cast(Inference *inference, const Node *node) {
    ElementType to = ELEMENT_UNKNOWN;
    return infer_element(inference, "to", ELEMENT_UNKNOWN, CLASS_ANY, &to) &&
           infer_cast_to(inference, node, to);
}

static bool infer_cast_like(Inference *inference, const Node *node) {
    return infer_cast_to(inference, node, node_element(node, 1));
}

static const char *number_text(const Tensor *numbers, int64_t position, Arena *arena) {
    if (numbers->element == ELEMENT_UINT64)
        return string_format(arena, "%" PRIu64, (uint64_t)tensor_integer(numbers, position));
    if (!element_is(numbers->element, CLASS_REAL))
        return string_format(arena, "%" PRId64, tensor_integer(numbers, position));
    double real = tensor_real(numbers, position);
    if (!isfinite(real))
        return isnan(real) ? "NaN" : (real > 0 ? "INF" : "-INF");
    Text text = {.arena = arena};
    decimal_append_rounded(&text, real, PRINTED_DIGITS);
    return text_string(&text);
}

static void print_numbers(Tensor *strings, const Tensor *numbers, Arena *arena) {
    for (int64_t position = 0; position < tensor_count(numbers); position++) {
        const char *text = number_text(numbers, position, arena);
        ((Bytes *)strings->data)[position] = (Bytes){(const uint8_t *)text, strlen(text)};
    }
}

/* An integer is read as one, since a double cannot hold them all. */
static bool parse_number(Tensor *numbers, int64_t position, const char *text, Rounding rounding) {
    if (element_is(numbers->element, CLASS_INTEGER)) {
        char *end = NULL;
        int64_t integer = numbers->element == ELEMENT_UINT64 ? (int64_t)strtoull(text, &end, 10)
                                                             : strtoll(text, &end, 10);
        tensor_set_integer(numbers, position, integer);
        if (end != text && !*end)
            return true;
    }
    double real = 0;
    if (!decimal_parse(text, PRECISION_DOUBLE, &real))
        return false;
    tensor_store_rounded(numbers, position, 1, &real, rounding);
    return true;
}

static bool parse_numbers(Evaluation *evaluation, const Tensor *strings, Rounding rounding) {
    for (int64_t position = 0; position < tensor_count(strings); position++) {
        Bytes bytes = ((const Bytes *)strings->data)[position];
        const char *text = string_from_bytes(evaluation->scratch, bytes.data, bytes.size);
        if (!parse_number(evaluation->outputs[0], position, text, rounding))
            return evaluation_fail(evaluation, "%s is not a number",
                                   string_quote(evaluation->scratch, text));
    }
    return true;
}

static bool evaluate_cast(Evaluation *evaluation, const Node *node) {
    const Tensor *input = node_tensor(node, 0);
    Tensor *output = evaluation->outputs[0];
    Rounding rounding = {!node_int(node, "saturate"), node_choice(node, "round_mode")};
    if (input->element == output->element)
        tensor_move(output, 0, input, 0, tensor_count(input));
    else if (input->element == ELEMENT_STRING)
        return parse_numbers(evaluation, input, rounding);
    else if (output->element == ELEMENT_STRING)
        print_numbers(output, input, evaluation->scratch);
    else
        tensor_convert_into(output, input, rounding);
    return true;
}

static void expand_cast_like(Builder *builder, const Node *node, Value **outputs) {
    Attribute attributes[3] = {attribute_int("to", node_element(node, 1))};
    int count = 1;
    for (const AttributeSpec *spec = node->op->attributes; spec->name; spec++)
        if (node_attribute(node, spec->name))
            attributes[count++] = *node_attribute(node, spec->name);
    outputs[0] =
        build_with(builder, "Cast", VALUES(node_input(node, 0)), (Attributes){attributes, count});
}

static int oldest_cast(const Node *node) {
    return node_has_element(node, ELEMENT_STRING) ? 9 : 0;
}

static bool infer_bit_cast(Inference *inference, const Node *node) {
    ElementType from = node_element(node, 0), to = ELEMENT_UNKNOWN;
    if (!infer_element(inference, "to", ELEMENT_UNKNOWN, CLASS_ANY, &to))
        return false;
    if (to == ELEMENT_STRING || element_bits(to) != element_bits(from))
        return infer_fail(inference, "the bits of a %s do not make a %s", element_name(from),
                          element_name(to));
    return infer_output(inference, 0, to, node_input_shape(node, 0));
}

static bool evaluate_bit_cast(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    tensor_move(evaluation->outputs[0], 0, x, 0, tensor_count(x));
    return true;
}

/* CastLike takes all but the first. The modes come in the order of a Rounding's directions. */
static const AttributeSpec cast_attributes[] = {
    {"to", .type = ATTRIBUTE_INT, .required = true},
    {"saturate", .type = ATTRIBUTE_INT, .number = 1, .since = 19},
    {"round_mode", .type = ATTRIBUTE_STRING, .string = "up", .choices = "nearest|up|down",
     .since = 24},
    {0},
};

const Operator cast_operators[] = {
    {"Cast", .since = 6, .kind = OPERATOR_ELEMENTWISE,
     .flags = OPERATOR_NEEDS_FLOAT | OPERATOR_JUMPS | OPERATOR_UNRANKED, .inputs = "A",
     .attributes = cast_attributes, .infer = infer_cast, .arithmetic.formula = "x",
     .evaluate = evaluate_cast, .oldest_opset = oldest_cast},
    {"CastLike", .since = 15, .flags = OPERATOR_NEEDS_FLOAT | OPERATOR_JUMPS | OPERATOR_UNRANKED,
     .inputs = "AA", .attributes = cast_attributes + 1, .infer = infer_cast_like,
     .index = index_like_input, .evaluate = evaluate_cast, .expand = expand_cast_like,
     .oldest_opset = oldest_cast},
    {"BitCast", .since = 26, .flags = OPERATOR_NEEDS_FLOAT | OPERATOR_JUMPS, .inputs = "T",
     .classes = CLASS_ANY & ~CLASS_STRING,
     .attributes = SPECS({"to", .type = ATTRIBUTE_INT, .required = true}), .infer = infer_bit_cast,
     .index = index_like_input, .evaluate = evaluate_bit_cast},
    {0},
};
