#include "optimize/matching.h"

#include "graph/numbers.h"

#include <math.h>

Node *made_by(const Value *value, const char *name) {
    Node *node = value ? value->producer : NULL;
    return node_is(node, name) && node->is_inferred ? node : NULL;
}

Node *made_only_for_reader(const Value *value, const char *name) {
    return value && value_only_reader(value) ? made_by(value, name) : NULL;
}

bool is_empty(const Value *value) {
    return type_is_ranked(&value->type) && dim_is(shape_count(&value->type.shape), 0);
}

bool is_uniform(const Value *value, double *number) {
    const Tensor *tensor = value ? value->constant : NULL;
    if (!tensor || tensor->missing || tensor->container != CONTAINER_TENSOR ||
        !element_is(tensor->element, CLASS_NUMBER | CLASS_BOOL) || !tensor_count(tensor))
        return false;
    *number = tensor_real(tensor, 0);
    for (int64_t i = tensor_count(tensor) - 1; i > 0; i--)
        if (tensor_real(tensor, i) != *number)
            return false;
    /* A double tells larger integers apart no longer. */
    return element_is(tensor->element, CLASS_REAL) ? !isnan(*number) : fabs(*number) < 0x1p53;
}

bool is_all(const Value *value, double number) {
    double found = 0;
    return is_uniform(value, &found) && found == number;
}

Value *beside_uniform(const Node *node, double *number) {
    for (int side = 1; node && node->input_count == 2 && side >= 0; side--)
        if (is_uniform(node_input(node, side), number))
            return node_input(node, 1 - side);
    return NULL;
}

bool node_is_any_of(const Node *node, const char *const *names) {
    while (*names && !node_is(node, *names))
        names++;
    return *names;
}

Value *argument_of(const Value *value, const char *name) {
    return made_by(value, name) ? node_input(value->producer, 0) : NULL;
}
