#include "graph/signature.h"

#include <ctype.h>
#include <string.h>

typedef struct Letter {
    char letter;
    unsigned classes;
    const char *description;
} Letter;

static const Letter letters[] = {
    {'I', CLASS_INTEGER, "an integer tensor"},
    {'R', CLASS_REAL, "a floating-point tensor"},
    {'B', CLASS_BOOL, "a bool tensor"},
    {'N', CLASS_NUMBER | CLASS_BOOL, "a numeric tensor"},
    {'S', CLASS_STRING, "a string tensor"},
    {'A', CLASS_ANY, "a tensor"},
    {'Q', 0, "a sequence"},
    {'T', 0, "a tensor of a type that the operator takes"},
};

/* The letter of an input, or 0 past the last. */
static char letter_at(const Operator *op, int position) {
    const char *inputs = op->inputs ? op->inputs : "";
    int count = (int)strcspn(inputs, "*");
    if (position >= count && !inputs[count])
        return 0;
    return inputs[position < count ? position : count - 1];
}

ElementType node_main_element(const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (input && toupper(letter_at(node->op, i)) == 'T' && input->type.element)
            return input->type.element;
    }
    return node_input(node, 0) ? node_input(node, 0)->type.element : ELEMENT_UNKNOWN;
}

static unsigned letter_classes(const Operator *op, const Letter *letter) {
    return letter->letter != 'T' ? letter->classes : op->classes ? op->classes : CLASS_NUMBER;
}

unsigned operator_input_classes(const Operator *op, int position) {
    for (const Letter *letter = letters; letter < letters + COUNT_OF(letters); letter++)
        if (letter->letter == toupper(letter_at(op, position)))
            return letter_classes(op, letter);
    return 0;
}

static bool accepts(const Operator *op, const Letter *letter, const Type *type) {
    if (type->container == CONTAINER_UNKNOWN)
        return true;
    if (letter->letter == 'Q')
        return type->container == CONTAINER_SEQUENCE;
    return type->container == CONTAINER_TENSOR &&
           (!type->element || element_is(type->element, letter_classes(op, letter)));
}

static bool check_input(const Node *node, int position, ElementType main, Arena *arena,
                        Error *error) {
    char code = letter_at(node->op, position);
    const Value *input = node_input(node, position);
    if (!input)
        return !isupper(code) || error_set(error, "input %d is missing", position);
    if (!code)
        return error_set(error, "%s has no input %d", node->op->name, position);
    for (const Letter *letter = letters; letter < letters + COUNT_OF(letters); letter++)
        if (letter->letter == toupper(code) && !accepts(node->op, letter, &input->type))
            return error_set(error, "input %d, %s, is %s but must be %s", position,
                             value_label(input, arena), type_text(&input->type, arena),
                             letter->description);
    if (toupper(code) == 'T' && input->type.element && input->type.element != main)
        return error_set(error, "input %d, %s, is %s but the inputs before it are %s", position,
                         value_label(input, arena), element_name(input->type.element),
                         element_name(main));
    return true;
}

bool node_check_signature(const Node *node, Arena *arena, Error *error) {
    const Operator *op = node->op;
    int most = op->max_outputs ? op->max_outputs : 1;
    if (node->output_count > most || (!node->output_count && most != ANY_OUTPUTS))
        return error_set(error, "%s cannot have %d outputs", op->name, node->output_count);
    int declared = op->inputs ? (int)strcspn(op->inputs, "*") : 0;
    ElementType main = node_main_element(node);
    for (int i = 0; i < declared || i < node->input_count; i++)
        if (!check_input(node, i, main, arena, error))
            return false;
    return true;
}
