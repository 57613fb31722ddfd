#include "runtime/lowering.h"

#include "base/text.h"
#include "graph/evaluation.h"
#include "runtime/steps/quantized.h"
#include "runtime/steps/steps.h"
#include "runtime/widen.h"

/* Without these, a row is for the newest meaning of an operator, on floats. */
enum { ANY_OPSET = 1, ANY_TYPE = 2 };

typedef struct Lowering {
    const char *name;
    bool (*plan)(Planner *planner, const Node *node);
    unsigned scope;
} Lowering;

/* Views, element-wise operators and reductions need no row: their maps and formulas say all. */
static const Lowering lowerings[] = {
    {"ArgMax", plan_arg_extreme, 0},
    {"ArgMin", plan_arg_extreme, 0},
    {"AveragePool", plan_pool, 0},
    {"Cast", plan_cast, ANY_TYPE},
    {"CastLike", plan_cast, ANY_TYPE},
    {"Conv", plan_convolution, 0},
    {"ConvTranspose", plan_convolution, 0},
    {"GRU", plan_recurrent, 0},
    {"Gather", plan_gather, ANY_TYPE},
    {"GatherElements", plan_gather_elements, 0},
    {"Gemm", plan_gemm, 0},
    {"GridSample", plan_grid_sample, 0},
    {"GroupNormalization", plan_group_norm, 0},
    {"InstanceNormalization", plan_group_norm, 0},
    {"LSTM", plan_recurrent, 0},
    {"LayerNormalization", plan_norm, ANY_OPSET},
    {"LogSoftmax", plan_softmax, 0},
    {"MatMul", plan_matrix_product, 0},
    {"MaxPool", plan_pool, 0},
    {"RMSNormalization", plan_norm, ANY_OPSET},
    {"RNN", plan_recurrent, 0},
    {"Resize", plan_resize, ANY_OPSET},
    {"SimplifiedLayerNormalization", plan_norm, ANY_OPSET},
    {"Softmax", plan_softmax, 0},
    {"TopK", plan_top, 0},
    {"Upsample", plan_resize, ANY_OPSET},
};

static const Lowering *find_lowering(const Node *node) {
    for (int i = 0; i < COUNT_OF(lowerings) && !node->op->domain; i++)
        if (string_equal(node->op->name, lowerings[i].name))
            return !node->op->until || lowerings[i].scope & ANY_OPSET ? &lowerings[i] : NULL;
    return NULL;
}

bool node_has_kernel(const Node *node) {
    if (find_lowering(node) || node_has_quantized_kernel(node))
        return true;
    if (node_has_kind(node, OPERATOR_REDUCTION))
        return node_reduces_whole_axes(node);
    return node->op->kind != OPERATOR_OTHER && !operator_runs_expanded(node->op);
}

bool node_is_worth_expanding(const Node *node) {
    if (!node->op->expand || node_has_kernel(node))
        return false;
    ElementType element = node_input(node, 0) ? node_input(node, 0)->type.element : ELEMENT_UNKNOWN;
    return operator_runs_expanded(node->op) || element == ELEMENT_FLOAT || element_is_half(element);
}

static bool is_empty(const Value *value) {
    return value && !value->is_omitted && dim_is(shape_count(&value->type.shape), 0);
}

static bool has_empty_operand(const Node *node) {
    /* An empty tensor is how Resize has a parameter left out. */
    int data_inputs = string_equal(node->op_type, "Resize") ? 1 : node->input_count;
    bool found = false;
    for (int i = 0; i < data_inputs; i++)
        found |= is_empty(node_input(node, i));
    for (int i = 0; i < node->output_count; i++)
        found |= is_empty(node->outputs[i]);
    return found;
}

static bool plan_kernel(Planner *planner, const Node *node) {
    if (node_has_kind(node, OPERATOR_VIEW))
        return plan_view(planner, node);
    if (!node_input(node, 0) || has_empty_operand(node))
        return false;
    if (node_is_float_arithmetic(node))
        return plan_arithmetic(planner, node);
    if (plan_quantized(planner, node))
        return true;
    bool on_floats = node_input(node, 0)->type.element == ELEMENT_FLOAT;
    const Lowering *lowering = find_lowering(node);
    if (lowering)
        return (on_floats || lowering->scope & ANY_TYPE) && lowering->plan(planner, node);
    return on_floats && node_has_kind(node, OPERATOR_REDUCTION) && plan_reduction(planner, node);
}

void plan_node(Planner *planner, const Node *node) {
    if (!plan_kernel(planner, node))
        plan_interpreted(planner, node);
}
