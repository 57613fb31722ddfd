#include "schedule/plan.h"

#include "base/integer.h"

LayerPlan layer_plan_whole(void) {
    LayerPlan plan = {0};
    for (int axis = 0; axis < MAX_RANK; axis++)
        plan.cuts.steps[axis] = plan.cuts.splits[axis] = 1;
    return plan;
}

int64_t cuts_count(const int counts[MAX_RANK]) {
    int64_t count = 1;
    for (int axis = 0; axis < MAX_RANK; axis++)
        count = integer_multiply(count, counts[axis]);
    return count;
}

Grid cuts_grid(const Cuts *cuts, const Layer *layer) {
    Grid grid = grid_of_shape(&layer->output->shape);
    for (int axis = 0; axis < grid.rank; axis++)
        grid.parts[axis] = cuts->steps[axis] * cuts->splits[axis];
    return grid;
}
