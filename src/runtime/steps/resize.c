/* Resize, as one pass for each axis that changes. */
#include "ops/resize.h"

#include "kernels/reduce.h"
#include "runtime/steps/steps.h"

static bool run_resample(const void *job, const Call *call) {
    Resample resample = *(const Resample *)job;
    resample.y = call->data[0];
    resample.x = call->data[1];
    resample_run(&resample, &call->workers);
    return true;
}

static const StepKind resample_step = {.name = "resize", .run = run_resample};

/* `target` is dense, and `x` is given its order. */
static void resample_axis(Planner *planner, View x, int axis, const ResizeAxis *tables,
                          const View *target) {
    View layout = layout_like(target, x.dims, 0);
    x = planner_aligned(planner, planner_arrange(planner, x, &layout));
    int64_t count = tables->output_size * tables->taps;
    float *weights = ARENA_ARRAY(planner->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        weights[i] = (float)tables->weights[i];
    /* An axis that shrinks to size 1 is outermost in the order. */
    int64_t inner = target->strides[axis] ? target->strides[axis] : view_count(target);
    Resample resample = {view_count(target) / inner / tables->output_size,
                         tables->input_size,
                         tables->output_size,
                         inner,
                         tables->taps,
                         ARENA_COPY(planner->arena, int64_t, tables->sources, count),
                         .weights = weights};
    Step step = step_create(planner, &resample_step, &resample, sizeof resample);
    step_add_operand(planner, &step, target);
    step_add_operand(planner, &step, &x);
    step.flops = 2.0 * (double)view_count(target) * (double)tables->taps;
    planner_add_step(planner, step);
}

/* The last pass writes where the result is wanted, in that order: its input is cheaper to rearrange
 * than its output, if it enlarges. */
static View place_result(Planner *planner, const View *x, const View *layout) {
    const Value *output = planner->node->outputs[0];
    View wanted = planner_wanted(planner, output, layout);
    if (wanted.buffer && view_count(x) < view_count(layout)) {
        View dense = layout_like(&wanted, wanted.dims, 0);
        if (view_has_layout(&wanted, &dense))
            return wanted;
    }
    return planner_place(planner, output, layout);
}

bool plan_resize(Planner *planner, const Node *node) {
    ResizeAxis tables[MAX_RANK];
    int rank = node_input_shape(node, 0)->rank, last_changed = -1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (!resize_axis(node, axis, &tables[axis], planner->scratch) || tables[axis].outside)
            return false;
        last_changed = tables[axis].is_identity ? last_changed : axis;
    }
    View x = planner_input(planner, 0);
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (tables[axis].is_identity)
            continue;
        View shape = x;
        shape.dims[axis] = tables[axis].output_size;
        View layout = layout_like(&x, shape.dims, 0);
        View target = axis == last_changed ? place_result(planner, &x, &layout)
                                           : planner_allocate(planner, ELEMENT_FLOAT, &layout);
        resample_axis(planner, x, axis, &tables[axis], &target);
        x = target;
    }
    planner_define(planner, node->outputs[0], x);
    return true;
}
