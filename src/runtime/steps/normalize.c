/* Softmax, LogSoftmax, LayerNormalization and RMSNormalization. */
#include "kernels/normalize.h"
#include "base/text.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

static bool run_normalize(const void *job, const Call *call) {
    Normalize normalize = *(const Normalize *)job;
    normalize.x = call->data[0];
    normalize.scale = call->data[1];
    normalize.bias = call->data[2];
    normalize.y = call->y;
    normalize_run(&normalize, &call->workers);
    return true;
}

static const void *cut_normalize(const void *job, const Band *band, Arena *arena) {
    Normalize *normalize = ARENA_COPY(arena, Normalize, job, 1);
    normalize->rows = band->rows;
    return normalize;
}

static const StepKind softmax_step = {
    .name = "softmax", .run = run_normalize, .cut = cut_normalize};
static const StepKind norm_step = {.name = "norm", .run = run_normalize, .cut = cut_normalize};

/* Whether a scale or bias has one contiguous value for each column, or is left out. */
static bool is_per_column(const View *view, const View *layout, int64_t columns) {
    View wide = view_broadcast(view, layout->dims, layout->rank);
    Matrix strides;
    return !view->buffer || (view_as_matrix(&wide, layout, columns, &strides) &&
                             strides.row_stride == 0 && strides.column_stride == 1);
}

/* Normalizes input 0 over the axes with a bit in `axes`, then applies a scale and a bias, which may
 * be left out. */
static void normalize_over(Planner *planner, const StepKind *kind, Normalize normalize,
                           unsigned axes, View scale, View bias) {
    View x = planner_input(planner, 0);
    View layout = layout_like(&x, x.dims, axes);
    normalize.columns = 1;
    for (int axis = 0; axis < x.rank; axis++)
        normalize.columns *= axes >> axis & 1 ? x.dims[axis] : 1;
    normalize.rows = view_count(&x) / normalize.columns;
    normalize.row_stride = planner_rows(planner, &x, &layout, normalize.columns).row_stride;
    bool in_kernel = is_per_column(&scale, &layout, normalize.columns) &&
                     is_per_column(&bias, &layout, normalize.columns);
    Producer producer = {step_create(planner, kind, &normalize, sizeof normalize),
                         normalize.columns, NULL};
    producer.step.rows = normalize.rows;
    step_add_rows(planner, &producer.step, &x, normalize.row_stride);
    View factors[] = {planner_aligned(planner, scale), planner_aligned(planner, bias)};
    for (int i = 0; i < COUNT_OF(factors); i++)
        step_add_operand(planner, &producer.step, in_kernel ? &factors[i] : &(View){0});
    producer.step.flops = 6.0 * (double)view_count(&x);
    Expression *result = expression_of_producer(planner, producer, &layout);
    if (!in_kernel && scale.buffer)
        result = expression_combine(planner, FORMULA_MULTIPLY, result,
                                    expression_of_view(planner, scale));
    if (!in_kernel && bias.buffer)
        result =
            expression_combine(planner, FORMULA_ADD, result, expression_of_view(planner, bias));
    planner_define_pending(planner, planner->node->outputs[0], result);
}

bool plan_softmax(Planner *planner, const Node *node) {
    if (plan_attention(planner, node))
        return true;
    int axis = node_axis(node, "axis", node_input_shape(node, 0)->rank);
    Normalize normalize = {.kind = node_is(node, "Softmax") ? NORMALIZE_SOFTMAX
                                                            : NORMALIZE_LOG_SOFTMAX};
    normalize_over(planner, &softmax_step, normalize, 1U << axis, (View){0}, (View){0});
    return true;
}

bool plan_norm(Planner *planner, const Node *node) {
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return false;
    for (int i = 1; i < node->input_count; i++)
        if (node_input(node, i) && node_input(node, i)->type.element != ELEMENT_FLOAT)
            return false;
    if (node_int(node, "stash_type") != ELEMENT_FLOAT)
        return false;
    int rank = node_input_shape(node, 0)->rank;
    unsigned axes = (1U << rank) - (1U << node_axis(node, "axis", rank));
    Normalize normalize = {.kind = string_equal(node->op_type, "LayerNormalization")
                                       ? NORMALIZE_STANDARD
                                       : NORMALIZE_MEAN_SQUARE,
                           .epsilon = (float)node_real(node, "epsilon")};
    View scale = planner_input(planner, 1);
    normalize_over(planner, &norm_step, normalize, axes, scale, planner_input(planner, 2));
    return true;
}
