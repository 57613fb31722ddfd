#include "ops/element_opsets.h"

#include <string.h>

int oldest_for_element(const Node *node) {
    const ElementOpsets *opsets = node->op->data;
    const char *letter = strchr(node->op->inputs, 'T');
    const Value *input = node_input(node, letter ? (int)(letter - node->op->inputs) : 0);
    ElementType element = input ? input->type.element : ELEMENT_UNKNOWN;
    if (element == ELEMENT_BFLOAT16)
        return opsets->bfloat16;
    if (element == ELEMENT_FLOAT16 && opsets->float16)
        return opsets->float16;
    if (element == ELEMENT_DOUBLE && opsets->float64)
        return opsets->float64;
    if (element_is(element, CLASS_REAL))
        return element_bits(element) <= 8 ? opsets->small_reals : opsets->reals;
    if (element_is(element, CLASS_INTEGER))
        return element_bits(element) <= 16 && opsets->narrow_integers ? opsets->narrow_integers
                                                                      : opsets->integers;
    return element == ELEMENT_UNKNOWN ? 0 : opsets->others;
}

bool node_has_element(const Node *node, ElementType element) {
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) && node_input(node, i)->type.element == element)
            return true;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type.element == element)
            return true;
    return false;
}

int bfloat16_since_22(const Node *node) {
    return node_has_element(node, ELEMENT_BFLOAT16) ? 22 : 0;
}

int bfloat16_since_28(const Node *node) {
    return node_has_element(node, ELEMENT_BFLOAT16) ? 28 : 0;
}

int oldest_for_wide_elements(const Node *node) {
    return node_input(node, 0)->type.element > ELEMENT_BFLOAT16 ? NO_OPSET : 0;
}

int oldest_for_small_floats(const Node *node) {
    return node_input(node, 0)->type.element > ELEMENT_BFLOAT16 ? 21 : 0;
}
