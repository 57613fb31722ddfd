/* ArgMax, ArgMin, TopK, GatherElements and GridSample. */
#include "kernels/lookup.h"

#include "graph/evaluation.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

static bool run_ranking(const void *job, const Call *call) {
    Ranking ranking = *(const Ranking *)job;
    ranking.x.data = call->data[0];
    ranking.positions = call->data[1];
    ranking.values = call->data[2];
    ranking_run(&ranking, &call->workers);
    return true;
}

static const StepKind ranking_step = {.name = "ranking", .run = run_ranking};

/* Returns the positions, with `ranking.count` of them along the axis. `values` may be NULL. */
static View rank_along(Planner *planner, int axis, Ranking ranking, View *values) {
    View x = planner_aligned(planner, planner_input(planner, 0));
    View layout = layout_like(&x, x.dims, 1U << axis), shape = x;
    ranking.columns = x.dims[axis];
    ranking.rows = view_count(&x) / ranking.columns;
    if (!ranking_takes_any_strides(&ranking) ||
        !view_as_matrix(&x, &layout, ranking.columns, &ranking.x))
        ranking.x = planner_rows(planner, &x, &layout, ranking.columns);
    shape.dims[axis] = ranking.count;
    layout = layout_like(&layout, shape.dims, 1U << axis);
    View positions = planner_allocate(planner, ELEMENT_INT64, &layout);
    if (values)
        *values = planner_allocate(planner, ELEMENT_FLOAT, &layout);
    Step step = step_create(planner, &ranking_step, &ranking, sizeof ranking);
    step_add_operand(planner, &step, &x);
    step_add_operand(planner, &step, &positions);
    step_add_operand(planner, &step, values ? values : &(View){0});
    planner_add_step(planner, step);
    return positions;
}

bool plan_arg_extreme(Planner *planner, const Node *node) {
    if (node_int(node, "select_last_index"))
        return false;
    int axis = node_axis(node, "axis", node_input_shape(node, 0)->rank);
    View positions =
        rank_along(planner, axis, (Ranking){.count = 1, .smallest = node_is(node, "ArgMin")}, NULL);
    planner_define(planner, node->outputs[0],
                   node_int(node, "keepdims") ? positions : view_select(&positions, axis, 0));
    return true;
}

bool plan_top(Planner *planner, const Node *node) {
    int axis = node_axis(node, "axis", node_input_shape(node, 0)->rank);
    Ranking ranking = {.count = layout_of(node->outputs[0]).dims[axis],
                       .smallest = !node_int(node, "largest")};
    if (ranking.count > RANKING_MOST_KEPT)
        return false;
    View values, positions = rank_along(planner, axis, ranking, &values);
    for (int i = 0; i < node->output_count; i++)
        planner_define(planner, node->outputs[i], i == 0 ? values : positions);
    return true;
}

typedef struct Picking {
    Nest nest; /* over the result, the data without its axis, and the indices */
    const Node *node;
    int64_t size, stride; /* of the axis */
} Picking;

static bool run_picking(const void *job, const Call *call) {
    const Picking *picking = job;
    NestLoop inner = *nest_inner(&picking->nest, 0);
    int64_t size = picking->size, stride = picking->stride;
    for (int64_t row = 0, rows = nest_size(&picking->nest) / inner.size; row < rows; row++) {
        int64_t offsets[NEST_OPERANDS] = {0};
        nest_locate_row(&picking->nest, row, offsets);
        float *y = (float *)call->data[0] + offsets[0];
        const float *x = (const float *)call->data[1] + offsets[1];
        const int64_t *indices = (const int64_t *)call->data[2] + offsets[2];
        for (int64_t i = 0; i < inner.size; i++) {
            int64_t index = indices[i * inner.strides[2]],
                    position = index < 0 ? index + size : index;
            if (position < 0 || position >= size) {
                evaluation_index(&(Evaluation){.error = call->error}, index, size, &index);
                return node_locate(picking->node, call->error);
            }
            y[i] = x[i * inner.strides[1] + position * stride];
        }
    }
    return true;
}

static const StepKind picking_step = {.name = "gather", .run = run_picking};

bool plan_gather_elements(Planner *planner, const Node *node) {
    View data = planner_aligned(planner, planner_input(planner, 0)),
         layout = layout_of(node->outputs[0]);
    View indices = plan_conversion(planner, planner_input(planner, 1), ELEMENT_INT64, NULL);
    int axis = node_axis(node, "axis", data.rank);
    for (int other = 0; other < data.rank; other++)
        if (other != axis && layout.dims[other] > data.dims[other])
            return false;
    Picking picking = {.node = node, .size = data.dims[axis], .stride = data.strides[axis]};
    data.strides[axis] = 0;
    View views[] = {planner_place(planner, node->outputs[0], &layout), data,
                    planner_aligned(planner, indices)};
    picking.nest = views_nest(views, COUNT_OF(views), layout.rank, planner->arena);
    Step step = step_create(planner, &picking_step, &picking, sizeof picking);
    for (int i = 0; i < COUNT_OF(views); i++)
        step_add_operand(planner, &step, &views[i]);
    planner_add_step(planner, step);
    planner_define(planner, node->outputs[0], views[0]);
    return true;
}

static bool run_warp(const void *job, const Call *call) {
    Warp warp = *(const Warp *)job;
    warp.x = call->data[0];
    warp.grid = call->data[1];
    warp.y = call->y;
    warp_run(&warp, &call->workers);
    return true;
}

static const StepKind warp_step = {.name = "warp", .run = run_warp};

bool plan_grid_sample(Planner *planner, const Node *node) {
    View shape = layout_of(node->outputs[0]);
    if (shape.rank != 4 || !node_string_is(node, "mode", "linear") ||
        node_string_is(node, "padding_mode", "reflection") ||
        node_input(node, 1)->type.element != ELEMENT_FLOAT)
        return false;
    View x = planner_input(planner, 0), layout = layout_channels_last(x.dims, x.rank);
    x = planner_aligned(planner, planner_arrange(planner, x, &layout));
    View grid = planner_aligned(planner, planner_row_major(planner, planner_input(planner, 1)));
    Warp warp = {x.dims[0],
                 x.dims[1],
                 x.dims[2],
                 x.dims[3],
                 shape.dims[2] * shape.dims[3],
                 node_int(node, "align_corners"),
                 .repeats_border = node_string_is(node, "padding_mode", "border")};
    Producer producer = {step_create(planner, &warp_step, &warp, sizeof warp), warp.channels, NULL};
    step_add_operand(planner, &producer.step, &x);
    step_add_operand(planner, &producer.step, &grid);
    producer.step.flops = 8.0 * (double)view_count(&shape);
    layout = layout_channels_last(shape.dims, shape.rank);
    planner_define_pending(planner, node->outputs[0],
                           expression_of_producer(planner, producer, &layout));
    return true;
}
