#include "schedule/moves.h"

#include "base/integer.h"
#include "schedule/shaping.h"

#include <string.h>

enum { LONGEST_RUN = 12 };

typedef struct Mover {
    const Problem *problem;
    const LayerPlan *original;
    LayerPlan *plan;
    Random *random;
    int layer;
} Mover;

static int draw(const Mover *mover, int count) {
    return (int)random_between(mover->random, 0, count - 1);
}

static const Layer *layer_at(const Mover *mover, int layer) {
    return mover->problem->layers[layer].layer;
}

/* One of the allowed axes that are longer than 1, or axis 0. */
static int draw_axis(const Mover *mover, unsigned allowed) {
    const Work *output = layer_at(mover, mover->layer)->output;
    int axes[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < output->shape.rank; axis++)
        if (allowed >> axis & 1 && work_size(output, axis) > 1)
            axes[count++] = axis;
    return axes[count ? draw(mover, count) : 0];
}

static void change_split(const Mover *mover) {
    const LayerRules *rules = mover->problem->layers[mover->layer].rules;
    LayerPlan *plan = &mover->plan[mover->layer];
    Team team = team_of(mover->problem, mover->layer, draw(mover, rules->cores.count));
    int count = draw(mover, 4)
                    ? (int)integer_max(team.count >> (draw(mover, 5) / 2 * draw(mover, 2)), 1)
                    : 1 + draw(mover, team.count);
    int axis = draw_axis(mover, rules->open_axes);
    shaping_split(plan, axis, count, &team, count < team.count ? draw(mover, team.count) : 0);
    if (count % 2 == 0 && !draw(mover, 4)) {
        plan->cuts.splits[axis] /= 2;
        plan->cuts.splits[draw_axis(mover, rules->open_axes)] *= 2;
    }
    if (draw(mover, 2))
        return;
    memcpy(plan->cuts.steps, layer_plan_whole().cuts.steps, sizeof plan->cuts.steps);
    problem_conform_layer(mover->problem, mover->plan, mover->layer);
    shaping_fit_steps(mover->problem, mover->layer, plan, 0.9 / (1 << draw(mover, 4)));
}

static void change_steps(const Mover *mover) {
    Cuts *cuts = &mover->plan[mover->layer].cuts;
    int axis = draw_axis(mover, ~0U);
    int total = (int)cuts_count(cuts->steps);
    int kind = draw(mover, 5);
    if (kind < 2) { /* all steps move to this axis, or go */
        memcpy(cuts->steps, layer_plan_whole().cuts.steps, sizeof cuts->steps);
        cuts->steps[axis] = kind ? total : 1;
    } else if (kind == 2 && cuts->steps[axis] > 1) {
        cuts->steps[axis] /= 2;
    } else if (2 * total * cuts_count(cuts->splits) <= MAX_SEARCHED_TILES) {
        cuts->steps[axis] += kind == 3 ? 1 : cuts->steps[axis];
    }
}

static void change_cores(const Mover *mover) {
    const LayerRules *rules = mover->problem->layers[mover->layer].rules;
    LayerPlan *plan = &mover->plan[mover->layer];
    int count = (int)cuts_count(plan->cuts.splits);
    int16_t *chosen = &plan->cores[draw(mover, count)];
    int16_t site = (int16_t)rules->cores.items[draw(mover, rules->cores.count)];
    for (int split = 0; split < count; split++)
        if (plan->cores[split] == site)
            plan->cores[split] = *chosen;
    *chosen = site;
}

/* The other layer is cut and placed like `source`, and stays in its stack. */
static void imitate(const Mover *mover, int layer, const LayerPlan *source) {
    int is_fused = mover->plan[layer].is_fused;
    mover->plan[layer] = *source;
    mover->plan[layer].is_fused = is_fused;
}

static void imitate_neighbour(const Mover *mover) {
    int other = mover->layer + (draw(mover, 2) ? 1 : -1) * (1 + draw(mover, 3));
    imitate(mover, mover->layer,
            &mover->original[integer_clamp(other, 0, mover->problem->layer_count - 1)]);
}

static int draw_end(const Mover *mover) {
    return (int)integer_min(mover->layer + 1 + draw(mover, 1 + draw(mover, LONGEST_RUN)),
                            mover->problem->layer_count);
}

/* Fusing pays only if the layers take matching steps, so that is tried along with it. */
static void change_fusion(const Mover *mover) {
    int is_fused = !mover->plan[mover->layer].is_fused;
    bool shares_steps = is_fused && mover->layer && draw(mover, 2);
    for (int layer = mover->layer, end = draw_end(mover); layer < end; layer++) {
        mover->plan[layer].is_fused = is_fused;
        if (shares_steps)
            memcpy(mover->plan[layer].cuts.steps, mover->plan[layer - 1].cuts.steps,
                   sizeof mover->plan->cuts.steps);
    }
}

static bool planned_alike(const LayerPlan *a, const LayerPlan *b) {
    return !memcmp(a, b, offsetof(LayerPlan, is_fused));
}

/* A light layer that was cut and placed like its producer follows it, or data would have to move.
 */
static void lead_followers(const Mover *mover) {
    for (int layer = 0; layer < mover->problem->layer_count; layer++) {
        const ProblemLayer *entry = &mover->problem->layers[layer];
        LIST_EACH (supply, &entry->supplies) {
            const Layer *producer = supply->feed.source->layer;
            if (producer &&
                !planned_alike(&mover->plan[producer->number],
                               &mover->original[producer->number]) &&
                planned_alike(&mover->plan[layer], &mover->original[producer->number]) &&
                shaping_is_light(entry->layer))
                imitate(mover, layer, &mover->plan[producer->number]);
        }
    }
}

/* The change goes on to the next layers, or to all of the same kind. */
static void spread(const Mover *mover) {
    const ProblemLayer *layers = mover->problem->layers;
    const LayerPlan *changed = &mover->plan[mover->layer];
    int kind = draw(mover, 8);
    int end = kind < 2 ? draw_end(mover) : mover->layer + 1;
    for (int leader = mover->layer; leader < end; leader++) {
        if (layer_at(mover, leader)->output->shape.rank !=
            layer_at(mover, mover->layer)->output->shape.rank)
            continue;
        imitate(mover, leader, changed);
        for (int layer = 0; kind % 2 && layer < mover->problem->layer_count; layer++)
            if (layers[layer].kind == layers[leader].kind &&
                planned_alike(&mover->original[layer], &mover->original[leader]))
                imitate(mover, layer, changed);
    }
    if (draw(mover, 8))
        lead_followers(mover);
}

/* Of two layers drawn, the one with more work. */
static int draw_layer(const Mover *mover) {
    int first = draw(mover, mover->problem->layer_count);
    int second = draw(mover, mover->problem->layer_count);
    return nest_work(&layer_at(mover, first)->nest) >= nest_work(&layer_at(mover, second)->nest)
               ? first
               : second;
}

void moves_apply(const Problem *problem, const LayerPlan *original, LayerPlan *plan,
                 LayerPlan *const *donors, int donor_count, Random *random) {
    static void (*const changes[])(const Mover *) = {
        change_split, change_split, change_split,      change_steps,     change_steps,
        change_steps, change_cores, imitate_neighbour, imitate_neighbour};
    Mover mover = {problem, original, plan, random, 0};
    mover.layer = draw_layer(&mover);
    int change = draw(&mover, COUNT_OF(changes) + 2);
    if (change < COUNT_OF(changes)) {
        changes[change](&mover);
        spread(&mover);
    } else if (change == COUNT_OF(changes)) {
        change_fusion(&mover);
    } else {
        const LayerPlan *donor = donors[draw(&mover, donor_count)];
        memcpy(plan + mover.layer, donor + mover.layer,
               sizeof *plan * (size_t)(draw_end(&mover) - mover.layer));
    }
    problem_conform(problem, plan);
}
