#include "ops/inference_parts.h"

bool infer_fits(Inference *inference, int input, const Shape *shape) {
    if (!node_input(inference->node, input))
        return true;
    const Shape *own = node_input_shape(inference->node, input);
    bool fits = own->rank <= shape->rank;
    for (int axis = 0; fits && axis < own->rank; axis++) {
        Dim size = own->dims[axis], wanted = shape->dims[axis + shape->rank - own->rank];
        fits = dim_compare_equal(size, dim_of(1)) != TRUTH_NO ||
               dim_compare_equal(size, wanted) != TRUTH_NO;
    }
    return fits ||
           infer_fail(inference, "input %d of shape %s does not broadcast to %s", input,
                      shape_text(own, inference->arena), shape_text(shape, inference->arena));
}

bool infer_element(Inference *inference, const char *attribute, ElementType absent,
                   unsigned classes, ElementType *element) {
    long long number = node_int(inference->node, attribute);
    *element = number ? element_from_number(number) : absent;
    if (*element == ELEMENT_UNKNOWN)
        return infer_fail(inference, "%s is %lld, which names no element type", attribute, number);
    return element_is(*element, classes) || infer_fail(inference, "%s cannot be %s (%lld)",
                                                       attribute, element_name(*element), number);
}

bool infer_input_shape(Inference *inference, int input, const Shape *shape, const char *name) {
    if (!node_input(inference->node, input))
        return true;
    const Shape *given = node_input_shape(inference->node, input);
    bool possible = given->rank == shape->rank;
    for (int axis = 0; possible && axis < shape->rank; axis++)
        possible = dim_compare_equal(given->dims[axis], shape->dims[axis]) != TRUTH_NO;
    return possible ||
           infer_fail(inference, "%s has shape %s, not %s", name,
                      shape_text(given, inference->arena), shape_text(shape, inference->arena));
}

bool infer_scalar_size(Inference *inference, int input, Dim *size) {
    const Node *node = inference->node;
    if (!infer_count(inference, input, dim_of(1)))
        return false;
    if (node_tensor(node, input)) {
        *size = dim_of(input_integer(node, input, 0));
        return size->constant >= 0 ||
               infer_fail(inference, "input %d is %lld, but a size cannot be negative", input,
                          (long long)size->constant);
    }
    Value *value = node_input(node, input);
    *size = value_has_contents(value) ? infer_size(inference, value_contents(value).items[0])
                                      : dim_fresh_size(inference->symbols);
    return true;
}
