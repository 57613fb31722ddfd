#include "ops/operands.h"

double input_real(const Node *node, int input, double absent) {
    const Tensor *tensor = node_tensor(node, input);
    return tensor ? tensor_real(tensor, 0) : absent;
}

int64_t input_integer(const Node *node, int input, int64_t absent) {
    const Tensor *tensor = node_tensor(node, input);
    return tensor ? tensor_integer(tensor, 0) : absent;
}

double *input_reals(const Node *node, int input, Arena *arena) {
    const Tensor *tensor = node_tensor(node, input);
    return tensor ? tensor_reals(tensor, arena) : NULL;
}

bool axes_from_list(const Attribute *listed, int rank, Axes *axes, Error *error) {
    if (listed && listed->count) {
        Tensor tensor = {.element = ELEMENT_INT64,
                         .rank = 1,
                         .dims = {listed->count},
                         .data = (void *)listed->integers};
        return axes_read(&tensor, rank, axes, error);
    }
    *axes = (Axes){.count = rank, .mask = (1U << rank) - 1};
    for (int axis = 0; axis < rank; axis++)
        axes->items[axis] = axis;
    return true;
}

bool axes_from_attribute(const Node *node, int rank, Axes *axes, Error *error) {
    return axes_from_list(node_attribute(node, "axes"), rank, axes, error);
}
