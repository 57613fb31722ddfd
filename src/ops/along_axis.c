/* Operators that work along one axis: Softmax and its kin, ArgMax and the running totals. */
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/moving_parts.h"

#include <math.h>

static int own_axis(const Node *node) {
    return node_axis(node, "axis", node_input_shape(node, 0)->rank);
}

static bool infer_along_axis(Inference *inference, const Node *node) {
    int axis = 0;
    return infer_axis(inference, node_int(node, "axis"), node_input_shape(node, 0)->rank, &axis) &&
           infer_like_input(inference, node);
}

/* Before opset 13 Softmax and its kin took all axes from theirs on as one. */
static bool index_along_axis(const Node *node, int output, IndexMap *map) {
    int end = node->op->until ? map->rank : own_axis(node) + 1;
    index_across(map, node, 0, axes_between(own_axis(node), end), LOOP_WHOLE);
    return output == 0;
}

static void expand_flattened(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = own_axis(node);
    if (dim_is(shape_product(&x->type.shape, axis + 1, value_rank(x)), 1)) {
        outputs[0] =
            build_with(builder, node->op->name, VALUES(x), ATTRIBUTES(attribute_int("axis", axis)));
        return;
    }
    Value *rows =
        build_with(builder, "Flatten", VALUES(x), ATTRIBUTES(attribute_int("axis", axis)));
    outputs[0] = build_reshape_like(builder, build(builder, node->op->name, VALUES(rows)), x);
}

/* `formula` gives the result from the shifted input, its exponential and the sum of those. */
static Value *build_softmax(Builder *builder, const Node *node, const char *formula) {
    Value *x = build_widened(builder, node_input(node, 0));
    unsigned mask = 1U << own_axis(node);
    Value *shifted =
        build(builder, "Sub", VALUES(x, build_reduce(builder, "ReduceMax", x, mask, true)));
    Value *powers = build(builder, "Exp", VALUES(shifted));
    Value *total = build_reduce(builder, "ReduceSum", powers, mask, true);
    return build_cast(builder, build_formula(builder, formula, shifted, powers, total),
                      node_element(node, 0));
}

static void expand_softmax(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = build_softmax(builder, node, "y / z");
}

static void expand_log_softmax(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = build_softmax(builder, node, "x - log(z)");
}

static void expand_hardmax(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = own_axis(node);
    if (dim_is(shape_count(&x->type.shape), 0)) {
        outputs[0] = build(builder, "Identity", VALUES(x));
        return;
    }
    /* ArgMax refuses an axis that turns out to be empty. */
    Value *padded =
        dim_lowest(x->type.shape.dims[axis]) > 0
            ? x
            : build_pad_axis(builder, x, axis, 0, 1, build_number_like(builder, x, -INFINITY));
    Value *best =
        build_with(builder, "ArgMax", VALUES(padded), ATTRIBUTES(attribute_int("axis", axis)));
    Value *positions = build_unsqueeze(builder, build_positions(builder, x, axis),
                                       axes_between(1, value_rank(x) - axis));
    outputs[0] =
        build_cast(builder, build(builder, "Equal", VALUES(best, positions)), x->type.element);
}

static bool infer_arg_extreme(Inference *inference, const Node *node) {
    const Shape *input = node_input_shape(node, 0);
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), input->rank, &axis))
        return false;
    Shape shape = shape_reduce(input, 1U << axis, node_int(node, "keepdims"));
    if (dim_is(input->dims[axis], 0) && dim_lowest(shape_count(&shape)) > 0)
        return infer_fail(inference, "axis %d is empty, so no element is the extreme one", axis);
    return infer_output(inference, 0, ELEMENT_INT64, &shape);
}

/* As in onnxruntime, a NaN neither replaces the best so far nor is replaced. */
static bool evaluate_arg_extreme(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Slices slices = slices_along(x, own_axis(node));
    int64_t length = x->dims[own_axis(node)], inner = slices.inner;
    const uint64_t *keys = tensor_order_keys(x, evaluation->scratch);
    uint64_t flip = node_is(node, "ArgMax") ? 0 : UINT64_MAX;
    bool is_real = element_is(x->element, CLASS_REAL),
         takes_last = node_int(node, "select_last_index");
    for (int64_t line = 0; line < slices.outer * inner; line++) {
        const uint64_t *row = keys + line / inner * length * inner + line % inner;
        int64_t best = 0;
        for (int64_t step = 1; step < length; step++) {
            uint64_t key = row[step * inner], held = row[best * inner];
            bool has_nan = is_real && (key == NAN_ORDER_KEY || held == NAN_ORDER_KEY);
            if (!has_nan && ((key ^ flip) > (held ^ flip) || (takes_last && key == held)))
                best = step;
        }
        tensor_set_integer(evaluation->outputs[0], line, best);
    }
    return true;
}

static bool infer_running(Inference *inference, const Node *node) {
    const Tensor *given = node_tensor(node, 1);
    int axis = 0;
    return infer_count(inference, 1, dim_of(1)) &&
           (!given || infer_axis(inference, tensor_integer(given, 0),
                                 node_input_shape(node, 0)->rank, &axis)) &&
           infer_like_input(inference, node);
}

typedef struct Running {
    int axis;
    bool exclusive, reverse;
} Running;

static Running running_of(const Node *node) {
    if (!node_input(node, 1))
        return (Running){.axis = own_axis(node)};
    int axis = (int)tensor_integer(node_tensor(node, 1), 0);
    return (Running){axis < 0 ? axis + node_input_shape(node, 0)->rank : axis,
                     node_int(node, "exclusive"), node_int(node, "reverse")};
}

/* y[i] needs x[j] for j up to i. */
static bool index_running(const Node *node, int output, IndexMap *map) {
    if (node_input(node, 1) && !node_tensor(node, 1))
        return false;
    Running running = running_of(node);
    Access *access = index_across(map, node, 0, 1U << running.axis, LOOP_WHOLE);
    Dim lead = dim_subtract(index_map_variable(map, running.axis), access->index[running.axis]);
    access_require(map, access,
                   dim_offset(dim_scale(lead, running.reverse ? -1 : 1), -running.exclusive),
                   access->shape.dims[running.axis]);
    return output == 0;
}

/* log(exp(a) + exp(b)) */
static double add_logarithms(double a, double b) {
    if (a == b) /* infinities too */
        return a + M_LN2;
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* Makes each of `length` numbers, `step` apart, the total up to it. No reducer means logarithms. */
static void accumulate(FormulaOpcode reducer, NumberKind kind, bool exclusive, Number *numbers,
                       int64_t step, int64_t length) {
    bool multiplies = reducer == FORMULA_MULTIPLY;
    double real = reducer ? (double)multiplies : -INFINITY;
    uint64_t integer = multiplies;
    for (int64_t i = 0; i < length; i++) {
        Number *number = &numbers[i * step];
        if (kind == NUMBERS_REAL) {
            double next = !reducer     ? add_logarithms(real, number->real)
                          : multiplies ? real * number->real
                                       : real + number->real;
            number->real = exclusive ? real : next;
            real = next;
        } else {
            uint64_t term = (uint64_t)number->integer;
            uint64_t next = multiplies ? integer * term : integer + term;
            number->integer = (int64_t)(exclusive ? integer : next);
            integer = next;
        }
    }
}

static bool evaluate_running(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Running running = running_of(node);
    NumberKind kind = element_number_kind(x->element);
    int64_t inner = slices_along(x, running.axis).inner, length = x->dims[running.axis];
    int64_t count = tensor_count(x), slab = length * inner;
    Number *numbers = arena_reserve(evaluation->scratch, count ? slab : 0, sizeof *numbers);
    for (int64_t start = 0; start < count; start += slab) {
        tensor_load_numbers(x, kind, start, 1, slab, numbers);
        Number *first = running.reverse ? numbers + slab - inner : numbers;
        for (int64_t i = 0; i < inner; i++)
            accumulate(node->op->arithmetic.reducer, kind, running.exclusive, first + i,
                       running.reverse ? -inner : inner, length);
        tensor_store_numbers(evaluation->outputs[0], kind, start, slab, numbers);
    }
    return true;
}

#define ALONG_AXIS(fallback)                                                                       \
    .inputs = "T", .classes = CLASS_REAL, .infer = infer_along_axis,                               \
    .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = (fallback)})
#define SOFTMAX .since = 13, ALONG_AXIS(-1), .index = index_along_axis
#define OLD_SOFTMAX                                                                                \
    .since = 1, .until = 13, ALONG_AXIS(1), .index = index_along_axis, .expand = expand_flattened
#define ARG_EXTREME                                                                                \
    .since = 1, .flags = OPERATOR_JUMPS | OPERATOR_ALONG_AXIS, .inputs = "T",                      \
    .infer = infer_arg_extreme, .index = index_along_axis, .evaluate = evaluate_arg_extreme,       \
    LATER_TYPES(.bfloat16 = 13),                                                                   \
    .attributes =                                                                                  \
        SPECS({"axis", .type = ATTRIBUTE_INT}, {"keepdims", .type = ATTRIBUTE_INT, .number = 1},   \
              {"select_last_index", .type = ATTRIBUTE_INT, .since = 12})
#define RUNNING                                                                                    \
    .flags = OPERATOR_NEEDS_FLOAT, .inputs = "TI", .infer = infer_running, .index = index_running, \
    .evaluate = evaluate_running,                                                                  \
    .attributes = SPECS({"exclusive", .type = ATTRIBUTE_INT}, {"reverse", .type = ATTRIBUTE_INT})

const Operator along_axis_operators[] = {
    {"Softmax", SOFTMAX, .flags = OPERATOR_ALONG_AXIS, .expand = expand_softmax},
    {"LogSoftmax", SOFTMAX, .flags = OPERATOR_ALONG_AXIS, .expand = expand_log_softmax},
    {"Hardmax", SOFTMAX, .flags = OPERATOR_JUMPS | OPERATOR_ALONG_AXIS, .expand = expand_hardmax},
    {"Softmax", OLD_SOFTMAX},
    {"LogSoftmax", OLD_SOFTMAX},
    {"Hardmax", OLD_SOFTMAX, .flags = OPERATOR_JUMPS},
    {"ArgMax", ARG_EXTREME},
    {"ArgMin", ARG_EXTREME},
    {"CumSum", .since = 11, RUNNING, .arithmetic = {"x", FORMULA_ADD, NULL},
     LATER_TYPES(.float16 = 14, .bfloat16 = 14)},
    {"CumProd", .since = 26, RUNNING, .arithmetic = {"x", FORMULA_MULTIPLY, NULL}},
    {"LogCumSumExp", .since = 29, ALONG_AXIS(0), .index = index_running,
     .evaluate = evaluate_running},
    {0},
};
