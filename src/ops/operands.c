#include "ops/operands.h"

#include <string.h>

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

bool axes_from_attribute(const Node *node, int rank, Axes *axes, Error *error) {
    const Attribute *listed = node_attribute(node, "axes");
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

void index_whole(IndexMap *map, const Node *node, int input) {
    index_across(map, node, input, ~0U, LOOP_WHOLE);
}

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

double round_saturating(double real, ElementType element) {
    bool is_signed = element_is(element, CLASS_SIGNED);
    double limit = ldexp(1, element_bits(element) - is_signed);
    return isnan(real) ? 0 : fmin(fmax(nearbyint(real), is_signed ? -limit : 0), limit - 1);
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
        keys[i] = isnan(real) ? UINT64_MAX : bits & sign ? ~bits : bits | sign;
    }
    return keys;
}

int bytes_compare(Bytes a, Bytes b) {
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

Shape shape_insert(const Shape *shape, int axis, Dim dim) {
    Shape result = {0};
    for (int i = 0; i <= shape->rank; i++)
        shape_append(&result, i == axis ? dim : shape->dims[i - (i > axis)]);
    return result;
}
