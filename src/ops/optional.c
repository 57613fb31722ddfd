/* Optionals. One that holds something is, at run time, just that thing. */
#include "graph/evaluation.h"
#include "ops/operands.h"

static bool optional_infer(Inference *inference, const Node *node) {
    const Attribute *type = node_attribute(node, "type");
    if (!node_input(node, 0) && !type)
        return infer_fail(inference, "needs an input or a type");
    Type item = node_input(node, 0) ? input_type(node, 0) : *type->value_type;
    return infer_type(inference, 0, type_holding(CONTAINER_OPTIONAL, item, inference->arena));
}

static bool optional_evaluate(Evaluation *evaluation, const Node *node) {
    static const Tensor nothing = {.container = CONTAINER_OPTIONAL};
    return evaluation_share(evaluation, node, 0,
                            node_tensor(node, 0) ? node_tensor(node, 0) : &nothing);
}

static bool holds_element(const Node *node) {
    return node_tensor(node, 0) && node_tensor(node, 0)->container != CONTAINER_OPTIONAL;
}

static bool has_element_infer(Inference *inference, const Node *node) {
    (void)node;
    return infer_output(inference, 0, ELEMENT_BOOL, &(Shape){0});
}

static bool has_element_evaluate(Evaluation *evaluation, const Node *node) {
    tensor_set_integer(evaluation->outputs[0], 0, holds_element(node));
    return true;
}

static bool get_element_infer(Inference *inference, const Node *node) {
    Type type = input_type(node, 0);
    if (type.container == CONTAINER_OPTIONAL)
        type = type.item ? *type.item : type_unknown();
    return infer_type(inference, 0, type);
}

static bool get_element_evaluate(Evaluation *evaluation, const Node *node) {
    return holds_element(node) ? evaluation_share(evaluation, node, 0, node_tensor(node, 0))
                               : evaluation_fail(evaluation, "the optional is empty");
}

static int optional_oldest_opset(const Node *node) {
    Type type = input_type(node, 0);
    bool is_plain = type.container == CONTAINER_TENSOR || type.container == CONTAINER_SEQUENCE;
    return is_plain || !node_input(node, 0) ? 18 : 0;
}

const Operator optional_operators[] = {
    {.name = "Optional",
     .since = 15,
     .flags = OPERATOR_UNRANKED | OPERATOR_SHARES,
     .inputs = "v",
     .attributes = SPECS({"type", .type = ATTRIBUTE_TYPE}),
     .infer = optional_infer,
     .evaluate = optional_evaluate},
    {.name = "OptionalHasElement",
     .since = 15,
     .flags = OPERATOR_UNRANKED,
     .inputs = "v",
     .infer = has_element_infer,
     .evaluate = has_element_evaluate,
     .oldest_opset = optional_oldest_opset},
    {.name = "OptionalGetElement",
     .since = 15,
     .flags = OPERATOR_UNRANKED | OPERATOR_SHARES,
     .inputs = "V",
     .infer = get_element_infer,
     .evaluate = get_element_evaluate,
     .oldest_opset = optional_oldest_opset},
    {0},
};
