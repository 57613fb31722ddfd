/* Softmax, LogSoftmax and the norms. */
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
    Normalize normalize = {
        .kind = node_is(node, "Softmax") ? NORMALIZE_SOFTMAX : NORMALIZE_LOG_SOFTMAX,
        .zero_masked_rows = planner_state(planner, node->outputs[0])->zeroes_masked_rows};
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

static size_t moments_step_scratch_size(const void *job, const Call *call) {
    (void)call;
    return moments_scratch_size(job);
}

static bool run_moments(const void *job, const Call *call) {
    Moments moments = *(const Moments *)job;
    moments.x = call->data[0];
    moments.means = call->data[1];
    moments.factors = call->data[2];
    moments_run(&moments, &call->workers);
    return true;
}

static const StepKind moments_step = {
    .name = "moments", .run = run_moments, .scratch_size = moments_step_scratch_size};

bool plan_group_norm(Planner *planner, const Node *node) {
    View x = planner_input(planner, 0);
    View scale = view_per_channel(planner_input(planner, 1), x.rank);
    View bias = view_per_channel(planner_input(planner, 2), x.rank);
    bool has_groups = node_is(node, "GroupNormalization");
    float epsilon = (float)node_real(node, "epsilon");
    if (!has_groups && view_contiguous_axis(&x) > 1) {
        Normalize normalize = {NORMALIZE_STANDARD, .epsilon = epsilon};
        normalize_over(planner, &norm_step, normalize, (1U << x.rank) - (1U << 2), scale, bias);
        return true;
    }
    View layout = layout_channels_last(x.dims, x.rank), each = layout_ordered(x.dims, 2, NULL);
    Moments moments = {x.dims[0], view_count(&x) / view_count(&each), x.dims[1],
                       has_groups ? node_int(node, "num_groups") : x.dims[1], .epsilon = epsilon};
    moments.pixel_stride = planner_rows(planner, &x, &layout, x.dims[1]).row_stride;
    View means = view_per_channel(planner_allocate(planner, ELEMENT_FLOAT, &each), x.rank);
    View factors = view_per_channel(planner_allocate(planner, ELEMENT_FLOAT, &each), x.rank);
    Step step = step_create(planner, &moments_step, &moments, sizeof moments);
    step_add_operand(planner, &step, &x);
    step_add_operand(planner, &step, &means);
    step_add_operand(planner, &step, &factors);
    step.flops = 4.0 * (double)view_count(&x);
    planner_add_step(planner, step);
    factors = expression_store(planner,
                               expression_combine(planner, FORMULA_MULTIPLY,
                                                  expression_of_view(planner, factors),
                                                  expression_of_view(planner, scale)),
                               NULL);
    Expression *y = expression_of_view(planner, x);
    y = expression_combine(planner, FORMULA_SUBTRACT, y, expression_of_view(planner, means));
    y = expression_combine(planner, FORMULA_MULTIPLY, y, expression_of_view(planner, factors));
    planner_define_pending(
        planner, node->outputs[0],
        expression_combine(planner, FORMULA_ADD, y, expression_of_view(planner, bias)));
    return true;
}
