/* Element-wise operations, reductions, products and the rest of tract's own. */
#include "formats/nnef/reader.h"

#include "base/integer.h"
#include "graph/signature.h"

#include <math.h>
#include <string.h>

enum { MAX_PARAMETERS = 6 };

static int highest_rank(Value *const *operands, int count) {
    int rank = 0;
    for (int i = 0; i < count; i++)
        rank = (int)integer_max(rank, value_rank(operands[i]));
    return rank;
}

void align_ranks(Builder *builder, Value **operands, int count) {
    int rank = highest_rank(operands, count);
    for (int i = 0; i < count; i++)
        if (value_rank(operands[i]))
            operands[i] =
                build_unsqueeze(builder, operands[i], axes_between(value_rank(operands[i]), rank));
}

/* How much say an operand has in the type of the result: tract does not trust that of a constant.
 */
static int authority(const Value *value) {
    ElementType element = value->type.element;
    int width = element == ELEMENT_BOOL ? 0 : element_bits(element);
    int standing = !value->constant ? 2 : tensor_count(value->constant) != 1;
    return standing << 8 | element_is(element, CLASS_REAL) << 7 | width;
}

/* Tensors of one type. Literals take that of the others. */
static void read_alike(Reader *reader, const Item *items, int count, Value **operands) {
    const Value *leader = NULL;
    bool has_real = false;
    for (int i = 0; i < count; i++) {
        operands[i] = item_tensor(reader, items[i], ELEMENT_UNKNOWN);
        has_real |= element_is(operands[i]->type.element, CLASS_REAL);
        if (items[i].kind == ITEM_TENSOR && (!leader || authority(operands[i]) > authority(leader)))
            leader = operands[i];
    }
    ElementType element = leader     ? leader->type.element
                          : has_real ? ELEMENT_FLOAT
                                     : operands[0]->type.element;
    for (int i = 0; i < count; i++)
        operands[i] = build_cast(reader->builder, item_tensor(reader, items[i], element), element);
}

static Attribute read_attribute(const Call *call, const AttributeSpec *spec) {
    if (spec->type == ATTRIBUTE_STRING)
        return attribute_string(spec->name, call_string(call, spec->name));
    return spec->type == ATTRIBUTE_REAL ? attribute_real(spec->name, call_real(call, spec->name))
                                        : attribute_int(spec->name, call_integer(call, spec->name));
}

/* tract divides symbolic sizes rounding down, and other integers toward zero. */
static bool divides_sizes(const Operator *op, Value *const *inputs) {
    return string_equal(op->name, "Div") && inputs[0]->contents && !inputs[0]->constant;
}

Item read_plain(Call *call) {
    Builder *builder = call->builder;
    const Operator *op =
        vocabulary_find(builder->graph->model->vocabulary, "", call->operation->onnx, 0);
    Attribute attributes[MAX_PARAMETERS];
    Item items[MAX_PARAMETERS] = {0};
    Value *inputs[MAX_PARAMETERS] = {0};
    int attribute_count = 0;
    int count = 0;
    LIST_EACH (parameter, call->parameters) {
        const AttributeSpec *spec = operator_find_spec(op, parameter->name);
        if (spec)
            attributes[attribute_count++] = read_attribute(call, spec);
        else
            items[count++] = call_item(call, parameter->name);
    }
    bool is_elementwise = op->kind == OPERATOR_ELEMENTWISE;
    int unlike = is_elementwise ? string_equal(op->name, "Where") : count;
    for (int i = 0; i < unlike; i++) {
        inputs[i] = item_tensor(call->reader, items[i], ELEMENT_UNKNOWN);
        /* tract takes reals for indices. */
        if (operator_input_classes(op, i) == CLASS_INTEGER &&
            element_is(inputs[i]->type.element, CLASS_REAL))
            inputs[i] = build_cast(builder, inputs[i], ELEMENT_INT64);
    }
    if (is_elementwise) {
        read_alike(call->reader, items + unlike, count - unlike, inputs + unlike);
        align_ranks(builder, inputs, count);
    }
    if (string_position_among(op->name, "Floor|Ceil") >= 0 &&
        element_is(inputs[0]->type.element, CLASS_INTEGER))
        return item_of_tensor(inputs[0]);
    if (divides_sizes(op, inputs))
        inputs[0] =
            build(builder, "Sub", VALUES(inputs[0], build(builder, "Mod", (Values){inputs, 2})));
    return item_of_tensor(build_with(builder, op->name, (Values){inputs, count},
                                     (Attributes){attributes, attribute_count}));
}

/* Without a type, graph.quant gives it. A quantized tensor's integers are its own in tract. */
static Item read_cast(Call *call) {
    if (!call_has(call, "to") || *call_string(call, "to") == 'Q')
        return item_of_tensor(call_tensor(call, "input"));
    ElementType element = call_element(call, "to");
    Value *input = item_tensor(call->reader, call_item(call, "input"), element);
    Value *integers = quantized_storage(input);
    return item_of_tensor(
        integers->type.element == element ? integers : build_cast(call->builder, input, element));
}

static Item read_standard_cast(Call *call) {
    return item_of_tensor(
        build_cast(call->builder, call_tensor(call, "input"), call_generic(call)));
}

/* ONNX reduces bools only from opset 20, and onnxruntime not in every release since. */
static Item read_reduce(Call *call) {
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    unsigned mask = call_axes(call, "axes", value_rank(input));
    const char *name = call_integer(call, "normalize") ? "ReduceMean" : call->operation->onnx;
    ElementType element = input->type.element;
    input = element == ELEMENT_BOOL ? build_cast(builder, input, ELEMENT_INT32) : input;
    return item_of_tensor(
        build_cast(builder, build_reduce(builder, name, input, mask, true), element));
}

/* Runs a one-axis operator over the axes in `mask` as one, in row-major order. */
static Value *build_across(Builder *builder, const char *name, Value *input, unsigned mask,
                           Attributes others, bool reduces) {
    int rank = value_rank(input);
    int kept = rank - __builtin_popcount(mask);
    bool is_single = kept == rank - 1;
    Attribute attributes[2] = {attribute_int("axis", is_single ? __builtin_ctz(mask) : -1)};
    if (others.count)
        attributes[1] = others.items[0];
    if (is_single || builder->error->failed)
        return build_with(builder, name, VALUES(input), (Attributes){attributes, 1 + others.count});
    int64_t order[MAX_RANK];
    int64_t inverse[MAX_RANK];
    for (int axis = 0, front = 0, back = kept; axis < rank; axis++) {
        inverse[axis] = mask >> axis & 1 ? back++ : front++;
        order[inverse[axis]] = axis;
    }
    Value *moved = build_transpose(builder, input, order, rank);
    Value *leading = build_sizes(builder, moved, 0, kept);
    Value *flat = build_reshape(builder, moved,
                                VALUES(leading, build_size_product(builder, moved, kept, rank)));
    Value *result =
        build_with(builder, name, VALUES(flat), (Attributes){attributes, 1 + others.count});
    if (reduces)
        return build_unsqueeze(builder, build_reshape(builder, result, VALUES(leading)), mask);
    result = build_reshape_like(builder, result, moved);
    return builder->error->failed ? result : build_transpose(builder, result, inverse, rank);
}

static Item read_argument(Call *call) {
    Value *input = call_tensor(call, "input");
    bool is_last = string_has_suffix(call->operation->name, "_last");
    return item_of_tensor(build_across(
        call->builder, call->operation->onnx, input, call_axes(call, "axes", value_rank(input)),
        ATTRIBUTES(attribute_int("select_last_index", is_last)), true));
}

static Item read_softmax(Call *call) {
    Value *input = call_tensor(call, "x");
    return item_of_tensor(build_across(call->builder, call->operation->onnx, input,
                                       call_axes(call, "axes", value_rank(input)), NO_ATTRIBUTES,
                                       false));
}

static Value *build_oriented(Builder *builder, Value *matrix, bool is_transposed) {
    if (!build_check_rank(builder, matrix, 2, MAX_RANK, "a matrix"))
        return matrix;
    return is_transposed ? build_matrix_transpose(builder, matrix) : matrix;
}

static Item read_matmul(Call *call) {
    Builder *builder = call->builder;
    Value *operands[2];
    read_alike(call->reader, (Item[]){call_item(call, "A"), call_item(call, "B")}, 2, operands);
    return item_of_tensor(
        build(builder, "MatMul",
              VALUES(build_oriented(builder, operands[0], call_integer(call, "transposeA")),
                     build_oriented(builder, operands[1], call_integer(call, "transposeB")))));
}

/* In tract's equations the output may have axes of size 1 that no input has. */
static Value *build_einsum(Builder *builder, const char *equation, Values inputs) {
    const char *arrow = strstr(equation, "->");
    Text text = {.arena = builder_arena(builder)};
    unsigned added = 0;
    if (!arrow || strlen(arrow + 2) > MAX_RANK)
        return builder_fail(builder, "the equation must name up to %d axes of the output",
                            MAX_RANK);
    text_append_bytes(&text, equation, (size_t)(arrow + 2 - equation));
    for (int axis = 0; arrow[2 + axis]; axis++)
        if (strchr(equation, arrow[2 + axis]) < arrow)
            text_append_bytes(&text, arrow + 2 + axis, 1);
        else
            added |= 1U << axis;
    Value *result = build_with(builder, "Einsum", inputs,
                               ATTRIBUTES(attribute_string("equation", text_string(&text))));
    return build_unsqueeze(builder, result, added);
}

static Item read_einsum(Call *call) {
    Item list = call_list(call, "inputs");
    Value **inputs = ARENA_ARRAY(call->reader->arena, Value *, list.count);
    ElementType element = call_element(call, "acc");
    for (int i = 0; i < list.count && reader_spend(call->reader, 1); i++)
        inputs[i] =
            build_cast(call->builder, item_tensor(call->reader, list.items[i], element), element);
    return item_of_tensor(
        build_einsum(call->builder, call_string(call, "expr"), (Values){inputs, list.count}));
}

/* The equation has a term for the bias and for each zero point and scale, after the factors'. */
static Item read_quantized_einsum(Call *call) {
    enum { FACTOR_A, FACTOR_B, BIAS, ZERO_A, SCALE_A, ZERO_B, SCALE_B, TERM_COUNT = 9 };
    Reader *reader = call->reader;
    Builder *builder = call->builder;
    Item list = call_list(call, "inputs");
    char *rest = string_copy(reader->arena, call_string(call, "expr"));
    const char *terms[TERM_COUNT];
    for (int i = 0; i < TERM_COUNT; i++)
        terms[i] = rest ? strsep(&rest, ",-") : "";
    if (list.count != 2 || !rest || *rest++ != '>')
        return reader_fail(reader, "it needs two inputs and an equation of %d terms", TERM_COUNT);
    Value *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] =
            read_centered(call, item_tensor(reader, list.items[i], ELEMENT_UNKNOWN),
                          i ? "b0" : "a0", (int)strcspn(terms[i], terms[i ? ZERO_B : ZERO_A]));
    Value *sum = build_einsum(
        builder, string_format(reader->arena, "%s,%s->%s", terms[FACTOR_A], terms[FACTOR_B], rest),
        (Values){factors, 2});
    Value *bias =
        build_einsum(builder, string_format(reader->arena, "%s->%s", terms[BIAS], rest),
                     VALUES(build_cast(builder, call_tensor(call, "bias"), ELEMENT_FLOAT)));
    int axis = (int)strcspn(rest, *terms[SCALE_A] ? terms[SCALE_A] : terms[SCALE_B]);
    return item_of_tensor(
        read_requantized(call, build(builder, "Add", VALUES(sum, bias)), axis, "output"));
}

static Item read_range(Call *call) {
    Value *bounds[3];
    read_alike(call->reader,
               (Item[]){call_item(call, "start"), call_item(call, "end"), call_item(call, "step")},
               3, bounds);
    for (int i = 0; i < 3; i++)
        bounds[i] = value_rank(bounds[i]) ? build_reshape(call->builder, bounds[i], (Values){0})
                                          : bounds[i];
    return item_of_tensor(build(call->builder, "Range", (Values){bounds, 3}));
}

static Item read_top(Call *call) {
    Value **outputs = build_outputs(
        call->builder, "TopK",
        VALUES(call_tensor(call, "input"), item_size(call->reader, call_item(call, "k"))),
        ATTRIBUTES(attribute_int("axis", call_integer(call, "axis")),
                   attribute_int("largest", call_integer(call, "largest"))),
        2);
    return item_of_tensors(call->reader, ITEM_TUPLE, outputs, 2);
}

static Item read_one_hot(Call *call) {
    Reader *reader = call->reader;
    Item values[] = {call_item(call, "value_off"), call_item(call, "value_on")};
    return item_of_tensor(build_with(
        call->builder, "OneHot",
        VALUES(call_tensor(call, "input"), item_size(reader, call_item(call, "dim")),
               item_tensor(reader, (Item){ITEM_ARRAY, 2, .items = values}, ELEMENT_FLOAT)),
        ATTRIBUTES(attribute_int("axis", call_integer(call, "axis")))));
}

static Item read_nonzero(Call *call) {
    Value *positions = build(call->builder, "NonZero", VALUES(call_tensor(call, "input")));
    if (call_has(call, "count_symbol"))
        *table_name_slot(&call->reader->sizes, call_string(call, "count_symbol")) =
            build_size_scalar(call->builder, positions, 1);
    return item_of_tensor(positions);
}

/* tract does not divide an inverse by the length, and ONNX does. */
static Item read_fourier(Call *call) {
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    int axis = call_axis(call, "axis", value_rank(input));
    bool is_inverse = call_integer(call, "inverse");
    Value *result = build_with(builder, "DFT", VALUES(input, NULL, build_integer(builder, axis)),
                               ATTRIBUTES(attribute_int("inverse", is_inverse)));
    if (is_inverse)
        result = build(builder, "Mul",
                       VALUES(result, build_cast(builder, build_size_scalar(builder, input, axis),
                                                 input->type.element)));
    return item_of_tensor(result);
}

/* The frames are gathered along any axis. A short window lies in the middle of the frame. */
static Item read_short_fourier(Call *call) {
    Builder *builder = call->builder;
    Value *input = call_tensor(call, "input");
    int rank = value_rank(input);
    int axis = call_axis(call, "axis", rank - 1);
    int64_t length = integer_clamp(call_integer(call, "frame"), 0, INT32_MAX);
    Value *zero = build_integer(builder, 0);
    Value *end =
        build(builder, "Sub",
              VALUES(build_size_scalar(builder, input, axis), build_integer(builder, length - 1)));
    Value *starts = build(builder, "Range",
                          VALUES(zero, end, build_integer(builder, call_integer(call, "stride"))));
    Value *taps = build(builder, "Range",
                        VALUES(zero, build_integer(builder, length), build_integer(builder, 1)));
    Value *positions = build(builder, "Add", VALUES(build_unsqueeze(builder, starts, 2), taps));
    Value *frames = build_with(builder, "Gather", VALUES(input, positions),
                               ATTRIBUTES(attribute_int("axis", axis)));
    if (call_has(call, "window")) {
        Value *window = build_cast(builder, call_tensor(call, "window"), input->type.element);
        int64_t spare = length - shape_count(&window->type.shape).constant;
        window =
            build(builder, "Pad",
                  VALUES(window, build_integers(builder, INTEGERS(spare / 2, spare - spare / 2))));
        frames =
            build(builder, "Mul",
                  VALUES(frames, build_unsqueeze(builder, window, axes_between(1, rank - axis))));
    }
    return item_of_tensor(
        build(builder, "DFT", VALUES(frames, NULL, build_integer(builder, axis + 1))));
}

/* Each head of keys or values serves a run of the query's heads. */
static Value *build_shared_heads(Builder *builder, Value *value, Value *query) {
    const Dim *heads = &value->type.shape.dims[1];
    if (value_rank(value) != 4 || dim_equal(*heads, query->type.shape.dims[1]) || dim_is(*heads, 1))
        return value;
    Value *run =
        build(builder, "Div",
              VALUES(build_size_scalar(builder, query, 1), build_size_scalar(builder, value, 1)));
    Value *sources = build(builder, "Div", VALUES(build_positions(builder, query, 1), run));
    return build_with(builder, "Gather", VALUES(value, sources),
                      ATTRIBUTES(attribute_int("axis", 1)));
}

static Value *build_masked(Builder *builder, Value *scores, Value *mask) {
    if (mask->type.element != ELEMENT_BOOL)
        return build(builder, "Add",
                     VALUES(scores, build_cast(builder, mask, scores->type.element)));
    return build(builder, "Where",
                 VALUES(mask, scores, build_number_like(builder, scores, -INFINITY)));
}

static Item read_attention(Call *call) {
    Builder *builder = call->builder;
    ElementType element = call_element(call, "acc_datum_type");
    Value *query = build_cast(builder, call_tensor(call, "q"), element);
    int rank = value_rank(query);
    if (!build_check_rank(builder, query, 3, 4, "the query"))
        return (Item){0};
    Value *keys =
        build_shared_heads(builder, build_cast(builder, call_tensor(call, "k"), element), query);
    Value *values =
        build_shared_heads(builder, build_cast(builder, call_tensor(call, "v"), element), query);
    Value *scores = build(builder, "MatMul", VALUES(query, build_oriented(builder, keys, true)));
    if (call_has(call, "scale"))
        scores = build(builder, "Mul",
                       VALUES(scores, build_scalar(builder, element, call_real(call, "scale"))));
    else
        scores = build_formula(
            builder, "x / sqrt(y)", scores,
            build_cast(builder, build_size_scalar(builder, query, rank - 1), element), NULL);
    if (call_integer(call, "is_causal")) {
        Value *rows = build_unsqueeze(builder, build_positions(builder, query, rank - 2), 2);
        scores = build_masked(
            builder, scores,
            build(builder, "LessOrEqual", VALUES(build_positions(builder, keys, rank - 2), rows)));
    } else if (call_has(call, "mask")) {
        scores = build_masked(builder, scores, call_tensor(call, "mask"));
    }
    Value *result =
        build(builder, "MatMul", VALUES(build(builder, "Softmax", VALUES(scores)), values));
    return item_of_tensor(build_cast(builder, result, call_element(call, "datum_type")));
}

const Operation operations_of_arithmetic[] = {
    {"cast", "input", .read = read_standard_cast},
    {"tract_core_cast", "input, to = false", .read = read_cast},
    {"sum_reduce", "input, axes, normalize = false", "ReduceSum", .read = read_reduce},
    {"mean_reduce", "input, axes", "ReduceMean", .read = read_reduce},
    {"max_reduce", "input, axes", "ReduceMax", .read = read_reduce},
    {"min_reduce", "input, axes", "ReduceMin", .read = read_reduce},
    {"any_reduce", "input, axes", "ReduceMax", .read = read_reduce},
    {"all_reduce", "input, axes", "ReduceMin", .read = read_reduce},
    {"tract_core_product_reduce", "input, axes", "ReduceProd", .read = read_reduce},
    {"argmax_reduce", "input, axes", "ArgMax", .read = read_argument},
    {"argmin_reduce", "input, axes", "ArgMin", .read = read_argument},
    {"tract_core_argmax_reduce_last", "input, axes", "ArgMax", .read = read_argument},
    {"tract_core_argmin_reduce_last", "input, axes", "ArgMin", .read = read_argument},
    {"softmax", "x, axes = [1]", "Softmax", .read = read_softmax},
    {"tract_core_softmax", "x, axes, exp = ''", "Softmax", .read = read_softmax},
    {"tract_core_log_softmax", "x, axes", "LogSoftmax", .read = read_softmax},
    {"matmul", "A, B, transposeA = false, transposeB = false", .read = read_matmul},
    {"tract_core_einsum", "inputs, expr, acc, output = ''", .read = read_einsum},
    {"tract_core_einsum_q", "inputs, expr, acc, output = '', bias = 0, " REQUANTIZING,
     .read = read_quantized_einsum},
    {"tract_core_range", "start, end, step", .read = read_range},
    {"tract_core_topk", "input, k, axis, largest", .read = read_top},
    {"tract_core_one_hot", "input, axis, dim, value_off = 0.0, value_on = 1.0",
     .read = read_one_hot},
    {"tract_onnx_non_zero", "input, count_symbol = false", .read = read_nonzero},
    {"tract_core_fft", "input, axis, inverse", .read = read_fourier},
    {"tract_core_stft", "input, axis, frame, stride, window = false", .read = read_short_fourier},
    {"tract_transformers_sdpa",
     "q, k, v, mask = false, scale = false, datum_type, acc_datum_type, is_causal",
     .read = read_attention},
    {0},
};
