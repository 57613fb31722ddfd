#include "ops/arithmetic_parts.h"

Shape shape_reduce(const Shape *shape, unsigned mask, bool keep) {
    Shape reduced = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(mask >> axis & 1))
            shape_append(&reduced, shape->dims[axis]);
        else if (keep)
            shape_append(&reduced, dim_of(1));
    }
    return reduced;
}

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

Access *index_across(IndexMap *map, const Node *node, int input, unsigned mask, LoopKind kind) {
    if (!node_input(node, input))
        return NULL;
    const Shape *shape = node_input_shape(node, input);
    Access *access = index_map_add_access(map, input, shape);
    for (int axis = 0, loop = 0; axis < shape->rank; axis++) {
        bool spanned = mask >> axis & 1;
        access->index[axis] = spanned ? index_map_add_loop(map, kind, shape->dims[axis])
                                      : index_map_variable(map, loop);
        loop += !spanned || map->rank == shape->rank;
    }
    return access;
}

void index_per_channel(IndexMap *map, const Node *node, int input) {
    if (!node_input(node, input))
        return;
    Access *access = index_map_add_access(map, input, node_input_shape(node, input));
    for (int axis = 0; axis < access->shape.rank && axis + 1 < map->rank; axis++)
        access->index[axis] = index_map_variable(map, axis + 1);
}

void index_if_given(IndexMap *map, const Node *node, int input) {
    if (node_input(node, input))
        index_map_add_broadcast(map, input, node_input_shape(node, input));
}

bool index_like_input(const Node *node, int output, IndexMap *map) {
    index_if_given(map, node, 0);
    return output == 0;
}

bool build_check_rank(Builder *builder, const Value *value, int lowest, int highest,
                      const char *what) {
    if (!value)
        builder_fail(builder, "%s is missing", what);
    else if (value_rank(value) < lowest || value_rank(value) > highest)
        builder_fail(builder, "%s cannot have the shape %s", what,
                     shape_text(&value->type.shape, builder_arena(builder)));
    return !builder->error->failed;
}

Value *build_widened(Builder *builder, Value *value) {
    ElementType element = value->type.element;
    bool is_narrow = element_is(element, CLASS_REAL) && element_bits(element) < 32;
    return is_narrow ? build_cast(builder, value, ELEMENT_FLOAT) : value;
}

Value *build_number_like(Builder *builder, const Value *pattern, double number) {
    return build_scalar(builder, pattern->type.element, number);
}

Value *build_axes(Builder *builder, unsigned mask) {
    int64_t axes[32];
    int count = 0;
    for (int axis = 0; axis < COUNT_OF(axes); axis++)
        if (mask >> axis & 1)
            axes[count++] = axis;
    return build_integers(builder, axes, count);
}

Value *build_reduce(Builder *builder, const char *name, Value *value, unsigned mask, bool keep) {
    return mask ? build_with(builder, name, VALUES(value, build_axes(builder, mask)),
                             ATTRIBUTES(attribute_int("keepdims", keep)))
                : value;
}

Value *build_unsqueeze(Builder *builder, Value *value, unsigned mask) {
    return mask ? build(builder, "Unsqueeze", VALUES(value, build_axes(builder, mask))) : value;
}

Value *build_per_channel(Builder *builder, Value *value, int rank) {
    return build_unsqueeze(builder, value, axes_between(value_rank(value), rank - 1));
}

Value *build_vector_of(Builder *builder, int64_t number) {
    return build_integers(builder, &number, 1);
}

Value *build_size_product(Builder *builder, Value *value, int begin, int end) {
    if (builder->error->failed)
        return value;
    Dim product = shape_product(&value->type.shape, begin, end);
    if (dim_is_constant(product))
        return build_vector_of(builder, product.constant);
    return build_reduce(builder, "ReduceProd", build_sizes(builder, value, begin, end),
                        end - begin > 1, true);
}

Value *build_size_scalar(Builder *builder, Value *value, int axis) {
    return build(builder, "Squeeze",
                 VALUES(build_sizes(builder, value, axis, axis + 1), build_vector_of(builder, 0)));
}

Value *build_positions(Builder *builder, Value *value, int axis) {
    return build(builder, "Range",
                 VALUES(build_integer(builder, 0), build_size_scalar(builder, value, axis),
                        build_integer(builder, 1)));
}

Value *build_reshape_like(Builder *builder, Value *value, Value *pattern) {
    return build_reshape(builder, value,
                         VALUES(build_sizes(builder, pattern, 0, value_rank(pattern))));
}

Value *build_zeros(Builder *builder, ElementType element, Values sizes) {
    return build(builder, "Expand",
                 VALUES(build_scalar(builder, element, 0), build_concat(builder, sizes, 0)));
}

Value *build_sum_if_given(Builder *builder, Value *value, Value *addend) {
    return addend ? build(builder, "Add", VALUES(value, addend)) : value;
}

Value *build_matrix_transpose(Builder *builder, Value *value) {
    int64_t order[MAX_RANK];
    int rank = value_rank(value);
    if (rank < 2)
        return value;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return build_transpose(builder, value, order, rank);
}
