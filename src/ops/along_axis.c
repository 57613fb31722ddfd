/* Operators that work along one axis: Softmax and its kin, ArgMax and the running totals. */
#include "graph/evaluation.h"
#include "ops/arithmetic_parts.h"
#include "ops/index_parts.h"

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
    Value *best = build_with(builder, "ArgMax", VALUES(x), ATTRIBUTES(attribute_int("axis", axis)));
    Value *positions = build_unsqueeze(builder, build_positions(builder, x, axis),
                                       axes_between(1, value_rank(x) - axis));
    outputs[0] =
        build_cast(builder, build(builder, "Equal", VALUES(best, positions)), x->type.element);
}

/* The rows of a tensor along one axis. */
typedef struct Lanes {
    int64_t count, length, stride;
} Lanes;

static Lanes lanes_along(const Tensor *tensor, int axis) {
    int64_t length = tensor->dims[axis];
    return (Lanes){length ? tensor_count(tensor) / length : 0, length,
                   tensor_product(tensor, axis + 1, tensor->rank)};
}

static int64_t lane_position(const Lanes *lanes, int64_t lane, int64_t step) {
    return (lane / lanes->stride * lanes->length + step) * lanes->stride + lane % lanes->stride;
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

/* Negative, zero or positive as `a` is below, equal to or above `b`; 0 if either is NaN. */
static int compare_elements(const Tensor *tensor, int64_t a, int64_t b) {
    if (element_is(tensor->element, CLASS_REAL)) {
        double first = tensor_real(tensor, a), second = tensor_real(tensor, b);
        return (first > second) - (first < second);
    }
    uint64_t flip = tensor->element == ELEMENT_UINT64 ? 0 : UINT64_C(1) << 63;
    uint64_t first = (uint64_t)tensor_integer(tensor, a) ^ flip;
    uint64_t second = (uint64_t)tensor_integer(tensor, b) ^ flip;
    return (first > second) - (first < second);
}

static bool evaluate_arg_extreme(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Lanes lanes = lanes_along(x, own_axis(node));
    int direction = node_is(node, "ArgMax") ? 1 : -1;
    int needed = node_int(node, "select_last_index") ? 0 : 1;
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        int64_t start = lane_position(&lanes, lane, 0), best = 0;
        for (int64_t step = 1; step < lanes.length; step++)
            if (direction *
                    compare_elements(x, start + step * lanes.stride, start + best * lanes.stride) >=
                needed)
                best = step;
        tensor_set_integer(evaluation->outputs[0], lane, best);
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

typedef struct Accumulator {
    double identity;
    double (*add_real)(double total, double term);
    bool multiplies; /* on integers */
} Accumulator;

static double add(double total, double term) {
    return total + term;
}

static double multiply(double total, double term) {
    return total * term;
}

static double add_logarithms(double total, double term) {
    if (total == term) /* infinities too */
        return total + M_LN2;
    return fmax(total, term) + log1p(exp(-fabs(total - term)));
}

static bool accumulate(Evaluation *evaluation, const Node *node, Accumulator accumulator) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    Running running = running_of(node);
    Lanes lanes = lanes_along(x, running.axis);
    bool is_real = element_is(x->element, CLASS_REAL);
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        int64_t position = lane_position(&lanes, lane, running.reverse ? lanes.length - 1 : 0);
        double real = accumulator.identity;
        uint64_t integer = accumulator.multiplies;
        for (int64_t step = 0; step < lanes.length; step++) {
            if (is_real) {
                double next = accumulator.add_real(real, tensor_real(x, position));
                tensor_set_real(y, position, running.exclusive ? real : next);
                real = next;
            } else {
                uint64_t term = (uint64_t)tensor_integer(x, position);
                uint64_t next = accumulator.multiplies ? integer * term : integer + term;
                tensor_set_integer(y, position, (int64_t)(running.exclusive ? integer : next));
                integer = next;
            }
            position += running.reverse ? -lanes.stride : lanes.stride;
        }
    }
    return true;
}

static bool evaluate_cum_sum(Evaluation *evaluation, const Node *node) {
    return accumulate(evaluation, node, (Accumulator){0, add, false});
}

static bool evaluate_cum_prod(Evaluation *evaluation, const Node *node) {
    return accumulate(evaluation, node, (Accumulator){1, multiply, true});
}

static bool evaluate_log_cum_sum_exp(Evaluation *evaluation, const Node *node) {
    return accumulate(evaluation, node, (Accumulator){-INFINITY, add_logarithms, false});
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
     .evaluate = evaluate_cum_sum, LATER_TYPES(.float16 = 14, .bfloat16 = 14)},
    {"CumProd", .since = 26, RUNNING, .arithmetic = {"x", FORMULA_MULTIPLY, NULL},
     .evaluate = evaluate_cum_prod},
    {"LogCumSumExp", .since = 29, ALONG_AXIS(0), .index = index_running,
     .evaluate = evaluate_log_cum_sum_exp},
    {0},
};
