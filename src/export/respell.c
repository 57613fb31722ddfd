#include "export/respell.h"

#include "base/text.h"
#include "ops/moving_parts.h"
#include "ops/resize.h"

enum { MOST_COMPARISONS = 1 << 25 };

/* The positions along one axis, shaped to broadcast along it. */
static Value *build_axis_positions(Builder *builder, Value *value, int axis) {
    return build_along(builder, build_positions(builder, value, axis), axis, value_rank(value));
}

static Value *build_table(Builder *builder, ElementType element, const void *entries,
                          const int64_t *dims, int rank) {
    return build_constant(builder,
                          tensor_wrap(builder_arena(builder), element, dims, rank, entries));
}

/* The first or last position that holds the extreme. A NaN may make that none, and so an end. */
static bool respell_arg_extreme(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = node_axis(node, "axis", value_rank(x));
    bool is_last = node_int(node, "select_last_index");
    Value *extreme = build_reduce(builder, node_is(node, "ArgMax") ? "ReduceMax" : "ReduceMin", x,
                                  1U << axis, true);
    Value *elsewhere = build_integer(builder, is_last ? 0 : input_dim(node, 0, axis).constant - 1);
    Value *found = build(builder, "Where",
                         VALUES(build(builder, "Equal", VALUES(x, extreme)),
                                build_axis_positions(builder, x, axis), elsewhere));
    outputs[0] = build_reduce(builder, is_last ? "ReduceMax" : "ReduceMin", found, 1U << axis,
                              node_int(node, "keepdims"));
    return true;
}

static Value *build_resized_axis(Builder *builder, Value *x, int axis, const ResizeAxis *table) {
    int64_t dims[MAX_RANK] = {table->output_size, table->taps};
    Value *sources =
        build_table(builder, ELEMENT_INT64, table->sources, dims, 1 + (table->taps > 1));
    Value *taps = build_gather(builder, x, sources, axis);
    if (table->taps == 1)
        return taps;
    Value *weights =
        build_unsqueeze(builder, build_table(builder, ELEMENT_DOUBLE, table->weights, dims, 2),
                        axes_between(2, value_rank(taps) - axis));
    Value *terms =
        build(builder, "Mul", VALUES(taps, build_cast(builder, weights, x->type.element)));
    return build_reduce(builder, "ReduceSum", terms, 2U << axis, false);
}

/* An axis at a time, from the tables that every mode comes down to. */
static bool respell_resize(Builder *builder, const Node *node, Value **outputs) {
    Value *y = node_input(node, 0);
    int rank = value_rank(y);
    ResizeAxis tables[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        if (!resize_axis(node, axis, &tables[axis], builder_arena(builder)) ||
            (tables[axis].taps > 1 && !element_is(y->type.element, CLASS_REAL)))
            return false;
    for (int axis = rank - 1; axis >= 0; axis--)
        if (!tables[axis].is_identity)
            y = build_resized_axis(builder, y, axis, &tables[axis]);
    for (int axis = 0; axis < rank; axis++) {
        if (!tables[axis].outside)
            continue;
        Value *outside =
            build_table(builder, ELEMENT_BOOL, tables[axis].outside, &tables[axis].output_size, 1);
        y = build(builder, "Where",
                  VALUES(build_along(builder, outside, axis, rank),
                         build_number_like(builder, y, node_real(node, "extrapolation_value")), y));
    }
    outputs[0] = y;
    return true;
}

static bool respell_triangle(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0), *diagonal = node_input(node, 1);
    Value *kept = build_formula(builder, node_int(node, "upper") ? "x + z <= y" : "y <= x + z",
                                build_axis_positions(builder, x, value_rank(x) - 2),
                                build_axis_positions(builder, x, value_rank(x) - 1),
                                diagonal ? diagonal : build_integer(builder, 0));
    outputs[0] = build(builder, "Where", VALUES(kept, x, build_number_like(builder, x, 0)));
    return true;
}

static bool respell_one_hot(Builder *builder, const Node *node, Value **outputs) {
    const Shape *shape = &node->outputs[0]->type.shape;
    int axis = node_axis(node, "axis", shape->rank);
    Value *depth = build_integer(builder, shape->dims[axis].constant);
    Value *chosen = build_unsqueeze(
        builder, build_cast(builder, node_input(node, 0), ELEMENT_INT64), 1U << axis);
    Value *positions = build_along(builder, build_counting(builder, depth), axis, shape->rank);
    Value *is_on = build_formula(builder, "x == y || x + z == y", chosen, positions, depth);
    outputs[0] = build(builder, "Where",
                       VALUES(is_on, build_slice(builder, node_input(node, 2), 0, 1, 2),
                              build_slice(builder, node_input(node, 2), 0, 0, 1)));
    return true;
}

/* An element's place is the count of those that go before it. That takes n^2 steps but, as the
 * comparisons fuse into the sums, no memory. */
static bool respell_top(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = node_axis(node, "axis", value_rank(x));
    if (shape_count(&x->type.shape).constant * input_dim(node, 0, axis).constant > MOST_COMPARISONS)
        return false;
    Value *own = build_unsqueeze(builder, x, 2U << axis),
          *other = build_unsqueeze(builder, x, 1U << axis);
    Value *own_position = build_axis_positions(builder, own, axis);
    Value *other_position = build_axis_positions(builder, other, axis + 1);
    Value *ties = build(builder, "And",
                        VALUES(build(builder, "Equal", VALUES(own, other)),
                               build(builder, "Less", VALUES(other_position, own_position))));
    Value *beats =
        build(builder, node_int(node, "largest") ? "Less" : "Greater", VALUES(own, other));
    Value *before = build_cast(builder, build(builder, "Or", VALUES(beats, ties)), ELEMENT_INT64);
    Value *places = build_reduce(builder, "ReduceSum", before, 2U << axis, true);
    Value *wanted = build_slice(builder, other_position, 0, 0,
                                node->outputs[0]->type.shape.dims[axis].constant);
    Value *found = build(builder, "Where",
                         VALUES(build(builder, "Equal", VALUES(places, wanted)), own_position,
                                build_integer(builder, 0)));
    outputs[1] = build_reduce(builder, "ReduceMax", found, 1U << axis, false);
    outputs[0] = build_with(builder, "GatherElements", VALUES(x, outputs[1]),
                            ATTRIBUTES(attribute_int("axis", axis)));
    return true;
}

bool respell_for_c(Builder *builder, const Node *node, Value **outputs) {
    static const struct {
        const char *name;
        bool (*respell)(Builder *builder, const Node *node, Value **outputs);
    } ways[] = {{"ArgMax", respell_arg_extreme},
                {"ArgMin", respell_arg_extreme},
                {"Resize", respell_resize},
                {"Upsample", respell_resize},
                {"Trilu", respell_triangle},
                {"OneHot", respell_one_hot},
                {"TopK", respell_top}};
    for (int i = 0; i < COUNT_OF(ways); i++)
        if (!node->op->domain && string_equal(node->op->name, ways[i].name))
            return ways[i].respell(builder, node, outputs);
    return false;
}
