#include "schedule/shaping.h"

#include "base/integer.h"

#include <math.h>

Team team_of(const Problem *problem, int layer, int member) {
    const LayerRules *rules = problem->layers[layer].rules;
    const Site *sites = problem->hardware->sites.items;
    Team team = {0};
    LIST_EACH (site, &rules->cores) {
        if (team.count < MAX_SPLITS &&
            sites[*site].core->unit_count == sites[rules->cores.items[member]].core->unit_count)
            team.sites[team.count++] = *site;
    }
    return team;
}

void shaping_split(LayerPlan *plan, int axis, int count, const Team *team, int first) {
    for (int other = 0; other < MAX_RANK; other++)
        plan->cuts.splits[other] = other == axis ? count : 1;
    for (int split = 0; split < MAX_SPLITS; split++)
        plan->cores[split] = (int16_t)team->sites[(first + split) % team->count];
}

int shaping_carried_axis(const Feed *feed, int axis) {
    const Work *output = feed->layer->output;
    LIST_EACH (strand, &feed->strands) {
        unsigned axes = strand->source_axes >> axis & 1 ? strand->reader_axes : 0;
        /* Where several axes go together, one of the same place and size is likeliest the same. */
        if (axes >> axis & 1 && work_size(output, axis) == work_size(feed->source, axis))
            return axis;
        for (; axes; axes &= axes - 1)
            if (work_size(output, __builtin_ctz(axes)) > 1)
                return __builtin_ctz(axes);
    }
    return -1;
}

LayerPlan shaping_follow(const Feed *feed, const LayerPlan *source) {
    LayerPlan plan = *source;
    plan.cuts = layer_plan_whole().cuts;
    for (int axis = 0; axis < feed->source->shape.rank; axis++) {
        int carried = shaping_carried_axis(feed, axis);
        if (carried >= 0) {
            plan.cuts.steps[carried] *= source->cuts.steps[axis];
            plan.cuts.splits[carried] *= source->cuts.splits[axis];
        }
    }
    return plan;
}

/* The share of the fullest store that the largest tile takes. */
static double fullness(const Problem *problem, const Layer *layer, const LayerPlan *plan) {
    const Hardware *hardware = problem->hardware;
    const int *stores = hardware->sites.items[plan->cores[0]].stores;
    Grid grid = cuts_grid(&plan->cuts, layer);
    for (int axis = 0; axis < grid.rank; axis++)
        grid.sizes[axis] = integer_ceil_divide(grid.sizes[axis], grid.parts[axis]);
    Nest nest = layer_tile_nest(layer, grid.sizes);
    double counts[MAX_NEST_LOOPS];
    for (int loop = 0; loop < nest.count; loop++)
        counts[loop] = (double)nest.sizes[loop];
    double fullest = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        double bits = 0;
        for (int other = 0; other < OPERAND_COUNT; other++)
            if (stores[other] == stores[operand])
                bits += nest_footprint(&nest.operands[other], counts) * nest.operands[other].bits;
        fullest =
            fmax(fullest, bits / (double)hardware->stores.items[stores[operand]].memory->size);
    }
    return fullest;
}

void shaping_fit_steps(const Problem *problem, int layer, LayerPlan *plan, double share) {
    const Layer *shaped = problem->layers[layer].layer;
    Cuts *cuts = &plan->cuts;
    double full = fullness(problem, shaped, plan);
    while (full > share &&
           2 * cuts_count(cuts->steps) * cuts_count(cuts->splits) <= MAX_SEARCHED_TILES) {
        int best = -1;
        for (int axis = 0; axis < shaped->output->shape.rank; axis++) {
            if ((int64_t)2 * cuts->steps[axis] * cuts->splits[axis] >
                work_size(shaped->output, axis))
                continue;
            cuts->steps[axis] *= 2;
            double tried = fullness(problem, shaped, plan);
            cuts->steps[axis] /= 2;
            /* An outer axis wins unless an inner one is clearly better, so that neighbours agree.
             */
            if (tried < 0.9 * full) {
                best = axis;
                full = tried;
            }
        }
        if (best < 0)
            return;
        cuts->steps[best] *= 2;
    }
}

bool shaping_is_light(const Layer *layer) {
    return layer->style == NEST_STATISTICS ||
           (layer->style == NEST_EXACT &&
            nest_work(&layer->nest) == (double)work_count(layer->output));
}
