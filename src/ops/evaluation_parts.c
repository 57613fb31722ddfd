#include "ops/evaluation_parts.h"

#include <math.h>
#include <string.h>

Tensor *evaluation_output(const Evaluation *evaluation, const Node *node, int output) {
    return output < node->output_count ? evaluation->outputs[output] : NULL;
}

bool evaluation_store(Evaluation *evaluation, const Node *node, int output, const double *reals) {
    Tensor *tensor = evaluation_output(evaluation, node, output);
    if (tensor)
        tensor_store_reals(tensor, 0, tensor_count(tensor), reals);
    return true;
}

Tensor *evaluation_allocate_shape(Evaluation *evaluation, int output, ElementType element,
                                  const Shape *shape) {
    if (shape->rank > MAX_RANK) {
        evaluation_fail(evaluation, "a result has more than %d axes", MAX_RANK);
        return NULL;
    }
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        dims[axis] = shape->dims[axis].constant;
    return evaluation_allocate(evaluation, output, element, dims, shape->rank);
}

void tensor_fill(Tensor *target, const Tensor *source) {
    int64_t count = tensor_count(target);
    tensor_move(target, 0, source, 0, count > 0);
    for (int64_t filled = 1; filled < count; filled *= 2)
        tensor_move(target, filled, target, 0, integer_min(filled, count - filled));
}

bool position_next(int64_t *position, const int64_t *dims, int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++position[axis] < dims[axis])
            return true;
        position[axis] = 0;
    }
    return false;
}

Slices slices_along(const Tensor *tensor, int axis) {
    return (Slices){tensor_product(tensor, 0, axis),
                    tensor_product(tensor, axis + 1, tensor->rank)};
}

void slices_move(Slices slices, Tensor *target, int64_t to, const Tensor *source, int64_t from,
                 int64_t count) {
    if (!slices.outer || !slices.inner || !count)
        return;
    int64_t target_step = tensor_count(target) / slices.outer;
    int64_t source_step = tensor_count(source) / slices.outer;
    for (int64_t i = 0; i < slices.outer; i++)
        tensor_move(target, i * target_step + to * slices.inner, source,
                    i * source_step + from * slices.inner, count * slices.inner);
}

uint64_t *tensor_order_keys(const Tensor *tensor, Arena *arena) {
    const uint64_t sign = UINT64_C(1) << 63;
    int64_t count = tensor_count(tensor);
    if (!element_is(tensor->element, CLASS_REAL)) {
        uint64_t *keys = (uint64_t *)tensor_integers(tensor, arena);
        if (element_is(tensor->element, CLASS_SIGNED))
            for (int64_t i = 0; i < count; i++)
                keys[i] ^= sign;
        return keys;
    }
    const double *reals = tensor_reals(tensor, arena);
    uint64_t *keys = arena_reserve(arena, count, sizeof *keys);
    for (int64_t i = 0; i < count; i++) {
        double real = reals[i] == 0 ? 0 : reals[i]; /* -0 equals 0 */
        uint64_t bits = 0;
        memcpy(&bits, &real, sizeof bits);
        keys[i] = isnan(real) ? NAN_ORDER_KEY : bits & sign ? ~bits : bits | sign;
    }
    return keys;
}
