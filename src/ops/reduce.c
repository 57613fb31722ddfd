/* The Reduce operators and the global pools. */
#include "ops/arithmetic_parts.h"
#include "ops/index_parts.h"

/* The axes that the node reduces; false if they are not known, or not valid. */
static bool reduced_axes(const Node *node, unsigned *mask, Error *error) {
    int rank = node_input_shape(node, 0)->rank;
    const Value *listed = node_input(node, 1);
    Axes axes = {0};
    if (listed && !dim_is(shape_count(&listed->type.shape), 0) &&
        (!node_tensor(node, 1) || !axes_read(node_tensor(node, 1), rank, &axes, error)))
        return false;
    *mask =
        axes.count || node_int(node, "noop_with_empty_axes") ? axes.mask : axes_between(0, rank);
    return true;
}

static bool infer_reduce(Inference *inference, const Node *node) {
    const Shape *input = node_input_shape(node, 0);
    bool keep = node_int(node, "keepdims");
    unsigned mask = 0;
    if (reduced_axes(node, &mask, inference->error)) {
        Shape shape = shape_reduce(input, mask, keep);
        return infer_output(inference, 0, node_element(node, 0), &shape);
    }
    if (node_tensor(node, 1))
        return false;
    Dim count = keep ? dim_of(0) : shape_count(node_input_shape(node, 1));
    if (!dim_is_constant(count) || count.constant > input->rank)
        return infer_output(inference, 0, node_element(node, 0), NULL);
    Shape shape = shape_fresh(inference->symbols, input->rank - (int)count.constant);
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool index_reduce(const Node *node, int output, IndexMap *map) {
    unsigned mask = 0;
    if (output != 0 || !reduced_axes(node, &mask, NULL))
        return false;
    index_across(map, node, 0, mask,
                 node_has_kind(node, OPERATOR_REDUCTION) ? LOOP_REDUCING : LOOP_WHOLE);
    return true;
}

/* The mean of no integers is 0, as they have no NaN. */
static Arithmetic choose_mean(const Node *node) {
    Arithmetic mean = node->op->arithmetic;
    if (element_is(node_element(node, 0), CLASS_INTEGER))
        mean.finish = "total / max(count, 1)";
    return mean;
}

/* Another reduction over the node's axes. */
static Value *reduce_alike(Builder *builder, const Node *node, const char *name, Value *value,
                           bool keep) {
    Attribute attributes[] = {attribute_int("keepdims", keep),
                              attribute_int("noop_with_empty_axes", 1)};
    Value *inputs[] = {value, node_input(node, 1)};
    return build_with(builder, name, (Values){inputs, inputs[1] ? 2 : 1},
                      (Attributes){attributes, node_int(node, "noop_with_empty_axes") ? 2 : 1});
}

/* A sum with a formula before or after it. */
static void expand_around_sum(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    Value *terms = build_formula(builder, node->op->arithmetic.formula, x, NULL, NULL);
    Value *total = reduce_alike(builder, node, "ReduceSum", terms, node_int(node, "keepdims"));
    if (node->op->arithmetic.finish && !element_is(total->type.element, CLASS_REAL))
        total = build_cast(builder, total, ELEMENT_DOUBLE);
    if (node->op->arithmetic.finish)
        total = build_formula(builder, node->op->arithmetic.finish, total, NULL, NULL);
    outputs[0] = build_cast(builder, total, node_element(node, 0));
}

/* The largest finite element is taken out first, so that no exponential overflows. */
static void expand_log_sum_exp(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_widened(builder, node_input(node, 0));
    bool keep = node_int(node, "keepdims");
    if (!element_is(x->type.element, CLASS_REAL))
        x = build_cast(builder, x, ELEMENT_DOUBLE);
    Value *peak = reduce_alike(builder, node, "ReduceMax", x, true);
    peak = build_formula(builder, "select(abs(x) < inf, x, 0)", peak, NULL, NULL);
    Value *terms = build_formula(builder, "exp(x - y)", x, peak, NULL);
    Value *total = reduce_alike(builder, node, "ReduceSum", terms, keep);
    if (!keep)
        peak = reduce_alike(builder, node, "ReduceSum", peak, false);
    outputs[0] = build_cast(builder, build_formula(builder, "log(x) + y", total, peak, NULL),
                            node_element(node, 0));
}

static unsigned spatial_axes(const Node *node) {
    return axes_between(2, node_input_shape(node, 0)->rank);
}

static bool infer_global_pool(Inference *inference, const Node *node) {
    Shape shape = shape_reduce(node_input_shape(node, 0), spatial_axes(node), true);
    return infer_rank(inference, 0, 2, MAX_RANK) &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool index_global_pool(const Node *node, int output, IndexMap *map) {
    index_across(map, node, 0, spatial_axes(node), LOOP_REDUCING);
    return output == 0;
}

static void expand_global_pool(Builder *builder, const Node *node, Value **outputs) {
    const char *name = node->op->arithmetic.reducer == FORMULA_MAX ? "ReduceMax" : "ReduceMean";
    outputs[0] = build_reduce(builder, name, node_input(node, 0), spatial_axes(node), true);
}

static void expand_global_lp_pool(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    Value *order = build_number_like(builder, x, (double)node_int(node, "p"));
    Value *terms = build_formula(builder, "power(abs(x), y)", x, order, NULL);
    Value *total = build_reduce(builder, "ReduceSum", terms, spatial_axes(node), true);
    outputs[0] = build_formula(builder, "power(x, 1 / y)", total, order, NULL);
}

/* The axes became an input in `opset`. */
#define REDUCE_RULES(opset)                                                                        \
    .since = 1, .inputs = "Ti", .infer = infer_reduce, .index = index_reduce,                      \
    .attributes = SPECS({"axes", .type = ATTRIBUTE_INTS, .input = 1, .until = (opset)},            \
                        {"keepdims", .type = ATTRIBUTE_INT, .number = 1},                          \
                        {"noop_with_empty_axes", .type = ATTRIBUTE_INT, .since = (opset)})
#define REDUCE(opset, ...)                                                                         \
    REDUCE_RULES(opset), .kind = OPERATOR_REDUCTION, .arithmetic = {__VA_ARGS__}
#define SUM_TYPES LATER_TYPES(.narrow_integers = NO_OPSET, .bfloat16 = 13)
#define ORDER_TYPES                                                                                \
    .classes = CLASS_NUMBER | CLASS_BOOL,                                                          \
    LATER_TYPES(.narrow_integers = 12, .bfloat16 = 13, .others = 20)
#define GLOBAL_POOL(...)                                                                           \
    .kind = OPERATOR_REDUCTION, .inputs = "T", .classes = CLASS_REAL, .infer = infer_global_pool,  \
    .index = index_global_pool, .arithmetic = {__VA_ARGS__}, LATER_TYPES(.bfloat16 = 22)

const Operator reduce_operators[] = {
    {"ReduceSum", REDUCE(13, "x", FORMULA_ADD, NULL), SUM_TYPES},
    {"ReduceMean", REDUCE(18, "x", FORMULA_ADD, "total / count"), SUM_TYPES,
     .choose_arithmetic = choose_mean},
    {"ReduceProd", .flags = OPERATOR_NEEDS_FLOAT, REDUCE(18, "x", FORMULA_MULTIPLY, NULL),
     SUM_TYPES},
    {"ReduceMin", REDUCE(18, "x", FORMULA_MIN, NULL), ORDER_TYPES},
    {"ReduceMax", REDUCE(18, "x", FORMULA_MAX, NULL), ORDER_TYPES},
    {"ReduceL1", REDUCE(18, "abs(x)", FORMULA_ADD, NULL), SUM_TYPES, .expand = expand_around_sum},
    {"ReduceL2", REDUCE(18, "x * x", FORMULA_ADD, "sqrt(total)"), SUM_TYPES,
     .expand = expand_around_sum},
    {"ReduceSumSquare", .flags = OPERATOR_NEEDS_FLOAT, REDUCE(18, "x * x", FORMULA_ADD, NULL),
     SUM_TYPES, .expand = expand_around_sum},
    {"ReduceLogSum", REDUCE(18, "x", FORMULA_ADD, "log(total)"), SUM_TYPES,
     .expand = expand_around_sum},
    {"ReduceLogSumExp", REDUCE_RULES(18), SUM_TYPES, .expand = expand_log_sum_exp},
    {"GlobalAveragePool", .since = 1, GLOBAL_POOL("x", FORMULA_ADD, "total / count"),
     .expand = expand_global_pool},
    {"GlobalMaxPool", .since = 1, GLOBAL_POOL("x", FORMULA_MAX, NULL),
     .expand = expand_global_pool},
    {"GlobalLpPool", .since = 2,
     GLOBAL_POOL("power(abs(x), p)", FORMULA_ADD, "power(total, 1 / p)"),
     .attributes = SPECS({"p", .type = ATTRIBUTE_INT, .number = 2}),
     .expand = expand_global_lp_pool},
    {0},
};
