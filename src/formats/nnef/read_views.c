/* The operations that only move elements. */
#include "formats/nnef/reader.h"

#include "base/integer.h"

/* tract lets a vector stand among single sizes. */
static Item read_spliced(const Call *call, const char *name) {
    Item given = call_list(call, name);
    LIST(Item) sizes = {0};
    for (int i = 0; i < given.count && !reader_failed(call->reader); i++) {
        Item part = item_list(call->reader, given.items[i]);
        for (int j = 0; j < part.count; j++)
            LIST_PUSH(call->reader->arena, &sizes, part.items[j]);
    }
    return (Item){ITEM_ARRAY, sizes.count, .items = sizes.items};
}

/* The sizes replace a run of axes. Among them 0 keeps a size and -1 takes what is left of the run,
 * which is computed here as another size may be 0. */
static Item read_reshape(Call *call) {
    Reader *reader = call->reader;
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    Item sizes = read_spliced(call, "shape");
    int rank = value_rank(input);
    int64_t start = call_integer(call, "axis_start");
    int64_t count = call_integer(call, "axis_count");
    if (start < 0 || start > rank || count < -1 || count > rank - start || sizes.count > MAX_RANK)
        return reader_fail(reader, "the axes to replace lie outside the rank %d", rank);
    int begin = (int)start;
    int end = count < 0 ? rank : begin + (int)count;
    Value *parts[MAX_RANK + 2] = {build_sizes(builder, input, 0, begin)};
    Value *product = build_vector_of(builder, 1);
    int open = 0;
    for (int i = 0; i < sizes.count; i++) {
        int64_t size = item_is_constant(sizes.items[i]) ? item_integer(reader, sizes.items[i]) : 1;
        if (size == -1 && !open) {
            open = i + 1;
            continue;
        }
        parts[i + 1] = !size && begin + i < rank
                           ? build_sizes(builder, input, begin + i, begin + i + 1)
                           : item_size(reader, sizes.items[i]);
        product = build(builder, "Mul", VALUES(product, parts[i + 1]));
    }
    if (open)
        parts[open] =
            build(builder, "Div", VALUES(build_size_product(builder, input, begin, end), product));
    parts[sizes.count + 1] = build_sizes(builder, input, end, rank);
    return item_of_tensor(build_reshape(builder, input, (Values){parts, sizes.count + 2}));
}

/* The axes may stop short of the rank. */
static Item read_transpose(Call *call) {
    Value *input = call_tensor(call, "input");
    Integers axes = call_integers(call, "axes");
    int64_t order[MAX_RANK];
    if (axes.count > value_rank(input))
        return reader_fail(call->reader, "%d axes are too many for the rank %d", axes.count,
                           value_rank(input));
    for (int axis = 0; axis < value_rank(input); axis++)
        order[axis] = axis < axes.count ? axes.items[axis] : axis;
    return item_of_tensor(build_transpose(call->builder, input, order, value_rank(input)));
}

static Item read_squeeze(Call *call) {
    Value *input = call_tensor(call, "input");
    unsigned mask = call_axes(call, "axes", value_rank(input));
    return item_of_tensor(
        mask ? build(call->builder, "Squeeze", VALUES(input, build_axes(call->builder, mask)))
             : input);
}

static Item read_unsqueeze(Call *call) {
    Value *input = call_tensor(call, "input");
    unsigned mask = call_axes(call, "axes", value_rank(input) + call_list(call, "axes").count);
    return item_of_tensor(build_unsqueeze(call->builder, input, mask));
}

static Item join(Call *call, bool on_new_axis) {
    Builder *builder = call->builder;
    Item list = call_list(call, "values");
    if (!list.count)
        return reader_fail(call->reader, "there is nothing to join");
    Value **parts = ARENA_ARRAY(call->reader->arena, Value *, list.count);
    int axis = 0;
    for (int i = 0; i < list.count && reader_spend(call->reader, 1); i++) {
        Value *part = item_tensor(call->reader, list.items[i], ELEMENT_UNKNOWN);
        axis = call_axis(call, "axis", value_rank(part) + on_new_axis);
        part = i ? build_cast(builder, part, parts[0]->type.element) : part;
        parts[i] = build_unsqueeze(builder, part, (unsigned)on_new_axis << axis);
    }
    return item_of_tensor(reader_concat(call->reader, (Values){parts, list.count}, axis));
}

static Item read_concat(Call *call) {
    return join(call, false);
}

static Item read_stack(Call *call) {
    return join(call, true);
}

/* Of an axis that is cut into parts. */
static int64_t constant_size(Reader *reader, const Value *value, int axis) {
    if (!reader_failed(reader) && !dim_is_constant(value->type.shape.dims[axis]))
        reader_fail(reader, "the size of axis %d must be constant", axis);
    return reader_failed(reader) ? 0 : value->type.shape.dims[axis].constant;
}

static Item read_split(Call *call) {
    Reader *reader = call->reader;
    Value *input = call_tensor(call, "value");
    int axis = call_axis(call, "axis", value_rank(input));
    int64_t size = constant_size(reader, input, axis);
    Integers ratios = call_integers(call, "ratios");
    int64_t total = 0;
    for (int i = 0; i < ratios.count; i++)
        total = integer_add(total, ratios.items[i] > 0 ? ratios.items[i] : INT64_MAX);
    if (!total || size % total || total == INT64_MAX || !reader_foresee(reader, ratios.count))
        return reader_fail(reader, "the ratios do not divide the size %lld", (long long)size);
    int64_t *sizes = ARENA_ARRAY(reader->arena, int64_t, ratios.count);
    for (int i = 0; i < ratios.count; i++)
        sizes[i] = size / total * ratios.items[i];
    Value **parts = build_outputs(call->builder, "Split",
                                  VALUES(input, build_integers(call->builder, sizes, ratios.count)),
                                  ATTRIBUTES(attribute_int("axis", axis)), ratios.count);
    return item_of_tensors(reader, ITEM_ARRAY, parts, ratios.count);
}

static Item read_unstack(Call *call) {
    Reader *reader = call->reader;
    Value *input = call_tensor(call, "value");
    int axis = call_axis(call, "axis", value_rank(input));
    int64_t size = constant_size(reader, input, axis);
    int count = reader_foresee(reader, 2 * size) ? (int)size : 0;
    Value **parts = ARENA_ARRAY(reader->arena, Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] =
            build_with(call->builder, "Gather", VALUES(input, build_integer(call->builder, i)),
                       ATTRIBUTES(attribute_int("axis", axis)));
    return item_of_tensors(reader, ITEM_ARRAY, parts, count);
}

static Value *build_stepped(Builder *builder, Value *value, int64_t axis, Value *begin, Value *end,
                            int64_t step) {
    return build(builder, "Slice",
                 VALUES(value, begin, end, build_vector_of(builder, axis),
                        step == 1 ? NULL : build_vector_of(builder, step)));
}

/* An end of 0 is the axis's own. tract steps backward through what lies between the bounds, where
 * the standard steps from the first bound down to the second. */
static Item read_slice(Call *call) {
    Reader *reader = call->reader;
    Builder *builder = call->builder;
    Value *value = call_tensor(call, "input");
    Integers axes = call_integers(call, "axes");
    Integers steps = call_integers(call, "stride");
    Item begins = call_list(call, "begin");
    Item ends = call_list(call, "end");
    if (begins.count != axes.count || ends.count != axes.count ||
        (steps.count && steps.count != axes.count))
        return reader_fail(reader, "each axis needs one begin, end and stride");
    for (int i = 0; i < axes.count && reader_spend(reader, 1); i++) {
        int64_t step = steps.count ? steps.items[i] : 1;
        bool in_two_parts = step < 0 && reader->document.is_tracts;
        bool to_end = (step > 0 || in_two_parts) && item_is_constant(ends.items[i]) &&
                      !item_integer(reader, ends.items[i]);
        value = build_stepped(builder, value, axes.items[i], item_size(reader, begins.items[i]),
                              to_end ? build_vector_of(builder, INT64_MAX)
                                     : item_size(reader, ends.items[i]),
                              in_two_parts ? 1 : step);
        if (in_two_parts)
            value = build_stepped(builder, value, axes.items[i], build_vector_of(builder, -1),
                                  build_vector_of(builder, INT64_MIN), step);
    }
    return item_of_tensor(value);
}

static Item read_tile(Call *call) {
    return item_of_tensor(build(call->builder, "Tile",
                                VALUES(call_tensor(call, "input"), call_sizes(call, "repeats"))));
}

static Item read_broadcast(Call *call) {
    return item_of_tensor(build(call->builder, "Expand",
                                VALUES(call_tensor(call, "input"), call_sizes(call, "shape"))));
}

const Operation operations_of_views[] = {
    {"reshape", "input, shape, axis_start = 0, axis_count = -1", .read = read_reshape},
    {"transpose", "input, axes", .read = read_transpose},
    {"squeeze", "input, axes", .read = read_squeeze},
    {"unsqueeze", "input, axes", .read = read_unsqueeze},
    {"concat", "values, axis", .read = read_concat},
    {"stack", "values, axis", .read = read_stack},
    {"split", "value, axis, ratios", .read = read_split},
    {"unstack", "value, axis", .read = read_unstack},
    {"slice", "input, axes, begin, end, stride = []", .read = read_slice},
    {"tile", "input, repeats", .read = read_tile},
    {"tract_core_broadcast", "input, shape", .read = read_broadcast},
    {0},
};
