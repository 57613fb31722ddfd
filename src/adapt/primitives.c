#include "adapt/primitives.h"

#include "graph/numbers.h"
#include "ops/moving_parts.h"
#include "ops/quantize.h"
#include "ops/resize.h"

enum { MAX_MATRIX_SIZE = 1 << 18 };

/* How often each element is repeated, if that is all that happens to the axis; else 0. */
static int64_t repetitions(const ResizeAxis *table) {
    if (table->taps != 1 || !table->input_size || table->output_size % table->input_size)
        return 0;
    int64_t times = table->output_size / table->input_size;
    for (int64_t position = 0; position < table->output_size; position++)
        if (table->sources[position] != position / times)
            return 0;
    return times;
}

static Value *build_repeated(Builder *builder, Value *value, int axis, int64_t times) {
    int rank = value_rank(value);
    int64_t repeats[MAX_RANK + 1];
    for (int i = 0; i <= rank; i++)
        repeats[i] = i == axis + 1 ? times : 1;
    Value *tiled = build(builder, "Tile",
                         VALUES(build_unsqueeze(builder, value, 2U << axis),
                                build_integers(builder, repeats, rank + 1)));
    return build_reshape(
        builder, tiled,
        VALUES(build_sizes(builder, value, 0, axis),
               build_vector_of(builder, value->type.shape.dims[axis].constant * times),
               build_sizes(builder, value, axis + 1, rank)));
}

static Value *build_gathered(Builder *builder, Value *value, int axis, const ResizeAxis *table) {
    Arena *arena = builder_arena(builder);
    Value *sum = NULL;
    for (int64_t tap = 0; tap < table->taps; tap++) {
        Tensor *sources = tensor_create(arena, ELEMENT_INT64, &table->output_size, 1);
        Tensor *weights = tensor_create(arena, value->type.element, &table->output_size, 1);
        for (int64_t position = 0; position < table->output_size; position++) {
            tensor_set_integer(sources, position, table->sources[position * table->taps + tap]);
            tensor_set_real(weights, position, table->weights[position * table->taps + tap]);
        }
        Value *term = build_gather(builder, value, build_constant(builder, sources), axis);
        if (table->taps > 1)
            term = build(builder, "Mul",
                         VALUES(term, build_along(builder, build_constant(builder, weights), axis,
                                                  value_rank(value))));
        sum = build_sum_if_given(builder, term, sum);
    }
    return sum;
}

static Value *build_multiplied(Builder *builder, Value *value, int axis, const ResizeAxis *table) {
    Tensor *matrix = tensor_create(builder_arena(builder), value->type.element,
                                   INTEGERS(table->input_size, table->output_size));
    for (int64_t entry = 0; entry < table->output_size * table->taps; entry++) {
        int64_t position = table->sources[entry] * table->output_size + entry / table->taps;
        tensor_set_real(matrix, position, tensor_real(matrix, position) + table->weights[entry]);
    }
    int last = value_rank(value) - 1;
    Value *moved = build_moved(builder, value, axis, last);
    return build_moved(builder,
                       build(builder, "MatMul", VALUES(moved, build_constant(builder, matrix))),
                       last, axis);
}

static Value *build_extrapolated(Builder *builder, const Node *node, Value *value, int axis,
                                 const ResizeAxis *table) {
    Tensor *outside =
        tensor_wrap(builder_arena(builder), ELEMENT_BOOL, &table->output_size, 1, table->outside);
    return build(
        builder, "Where",
        VALUES(build_along(builder, build_constant(builder, outside), axis, value_rank(value)),
               build_number_like(builder, value, node_real(node, "extrapolation_value")), value));
}

static bool build_resize(Builder *builder, const Node *node, bool prefers_products,
                         Value **outputs) {
    if (!node_is(node, "Resize") || !node_inputs_are_ranked(node))
        return false;
    Value *value = node_input(node, 0);
    int rank = value_rank(value);
    bool is_real = element_is(value->type.element, CLASS_REAL);
    ResizeAxis tables[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        if (!resize_short_axis(node, axis, &tables[axis], builder_arena(builder)) ||
            (!tables[axis].is_identity && tables[axis].taps != 1 && !is_real))
            return false;
    for (int axis = 0; axis < rank && !builder->error->failed; axis++) {
        const ResizeAxis *table = &tables[axis];
        if (table->is_identity)
            continue;
        if (prefers_products && repetitions(table))
            value = build_repeated(builder, value, axis, repetitions(table));
        else if (prefers_products && table->taps > 1 &&
                 table->input_size * table->output_size <= MAX_MATRIX_SIZE)
            value = build_multiplied(builder, value, axis, table);
        else
            value = build_gathered(builder, value, axis, table);
    }
    for (int axis = 0; axis < rank; axis++)
        if (!tables[axis].is_identity && tables[axis].outside)
            value = build_extrapolated(builder, node, value, axis, &tables[axis]);
    outputs[0] = value;
    return true;
}

bool lower_resize(Builder *builder, const Node *node, Value **outputs) {
    return build_resize(builder, node, false, outputs);
}

bool lower_resize_to_products(Builder *builder, const Node *node, Value **outputs) {
    return build_resize(builder, node, true, outputs);
}

/* A scale or zero point as it broadcasts against the data. */
static Value *build_spread_over(Builder *builder, Value *numbers, Value *data,
                                Granularity granularity) {
    if (granularity.is_per_tensor)
        return build_reshape(builder, numbers, (Values){0});
    if (!granularity.block)
        return build_along(builder, numbers, granularity.axis, value_rank(data));
    Value *blocks = build(builder, "Div",
                          VALUES(build_positions(builder, data, granularity.axis),
                                 build_integer(builder, granularity.block)));
    return build_gather(builder, numbers, blocks, granularity.axis);
}

bool lower_quantizing(Builder *builder, const Node *node, Value **outputs) {
    bool quantizes = node_is(node, "QuantizeLinear");
    if ((!quantizes && !node_is(node, "DequantizeLinear")) || !node_inputs_are_ranked(node))
        return false;
    Granularity granularity = node_granularity(node);
    ElementType element = node->outputs[0]->type.element;
    if (quantizes && !element_is(element, CLASS_INTEGER))
        return false;
    Value *reals[3];
    for (int i = 0; i < 3; i++) {
        reals[i] = node_input(node, i) ? build_cast(builder, node_input(node, i), ELEMENT_FLOAT)
                                       : build_scalar(builder, ELEMENT_FLOAT, 0);
        if (i && node_input(node, i))
            reals[i] = build_spread_over(builder, reals[i], reals[0], granularity);
    }
    Value *result = build_formula(builder, quantizes ? "round(x / y) + z" : "(x - z) * y", reals[0],
                                  reals[1], reals[2]);
    if (quantizes)
        result = build(
            builder, "Clip",
            VALUES(result, build_scalar(builder, ELEMENT_FLOAT, (double)element_lowest(element)),
                   build_scalar(builder, ELEMENT_FLOAT, (double)element_highest(element))));
    outputs[0] = build_cast(builder, result, element);
    return true;
}
