#include "schedule/moves.h"

#include "base/integer.h"
#include "schedule/shaping.h"

#include <string.h>

typedef struct Mover {
    const Problem *problem;
    const LayerPlan *original;
    LayerPlan *plan;
    const MoveHints *hints;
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

/* The end of a run of layers, which is as likely to be twice as long as half. */
static int draw_end(const Mover *mover) {
    double length = pow(mover->problem->layer_count,
                        random_uniform(mover->random) * random_uniform(mover->random));
    return (int)integer_min(mover->layer + (int)(length + random_uniform(mover->random)),
                            mover->problem->layer_count);
}

static const Feed *first_computed_feed(const Mover *mover, int layer) {
    LIST_EACH (supply, &mover->problem->layers[layer].supplies) {
        if (supply->feed.source->layer)
            return &supply->feed;
    }
    return NULL;
}

static void follow(const Mover *mover, int layer, const Feed *feed) {
    if (feed) {
        LayerPlan carried = shaping_follow(feed, &mover->plan[feed->source->layer->number]);
        imitate(mover, layer, &carried);
    }
}

static void follow_producer(const Mover *mover) {
    follow(mover, mover->layer, first_computed_feed(mover, mover->layer));
}

/* Every layer of the stack takes twice the steps, or half, along the axis where it has most. */
static void rescale_stack(const Mover *mover) {
    int layer = mover->layer;
    bool is_finer = !draw(mover, 3);
    while (mover->plan[layer].is_fused)
        layer--;
    for (int end = problem_stack_end(mover->problem, mover->plan, layer); layer < end; layer++) {
        Cuts *cuts = &mover->plan[layer].cuts;
        int *most = cuts->steps;
        for (int axis = 1; axis < MAX_RANK; axis++)
            most = cuts->steps[axis] > *most ? &cuts->steps[axis] : most;
        if (!is_finer)
            *most = (*most + 1) / 2;
        else if (2 * cuts_count(cuts->steps) * cuts_count(cuts->splits) <= MAX_SEARCHED_TILES)
            *most *= 2;
    }
}

/* Fusing pays only if the layers take matching steps, so that is tried along with it. */
static void change_fusion(const Mover *mover) {
    int is_fused = !mover->plan[mover->layer].is_fused;
    bool shares_steps = is_fused && mover->layer && draw(mover, 2);
    for (int layer = mover->layer, end = draw_end(mover); layer < end; layer++) {
        mover->plan[layer].is_fused = is_fused;
        const Feed *feed = shares_steps ? first_computed_feed(mover, layer) : NULL;
        if (feed)
            memcpy(mover->plan[layer].cuts.steps,
                   shaping_follow(feed, &mover->plan[feed->source->layer->number]).cuts.steps,
                   sizeof mover->plan->cuts.steps);
    }
}

static bool planned_alike(const LayerPlan *a, const LayerPlan *b) {
    return !memcmp(a, b, offsetof(LayerPlan, is_fused));
}

/* A layer that was cut and placed like its producer goes on following it, or data would move. */
static void lead_followers(const Mover *mover, bool only_light) {
    for (int layer = 0; layer < mover->problem->layer_count; layer++) {
        const ProblemLayer *entry = &mover->problem->layers[layer];
        LIST_EACH (supply, &entry->supplies) {
            const Layer *producer = supply->feed.source->layer;
            if (!producer ||
                planned_alike(&mover->plan[producer->number], &mover->original[producer->number]) ||
                (only_light && !shaping_is_light(entry->layer)))
                continue;
            LayerPlan before = shaping_follow(&supply->feed, &mover->original[producer->number]);
            if (planned_alike(&mover->plan[layer], &before))
                follow(mover, layer, &supply->feed);
        }
    }
}

/* The change goes on to the next layers, or to all of the same kind. */
static void spread(const Mover *mover) {
    const ProblemLayer *layers = mover->problem->layers;
    int end = draw(mover, 4) ? mover->layer + 1 : draw_end(mover);
    bool reaches_twins = draw(mover, 3);
    for (int leader = mover->layer; leader < end; leader++) {
        if (leader > mover->layer)
            follow(mover, leader, first_computed_feed(mover, leader));
        for (int layer = 0; reaches_twins && layer < mover->problem->layer_count; layer++)
            if (layers[layer].kind == layers[leader].kind &&
                planned_alike(&mover->original[layer], &mover->original[leader]))
                imitate(mover, layer, &mover->plan[leader]);
    }
    if (draw(mover, 8))
        lead_followers(mover, draw(mover, 4));
}

static void borrow(const Mover *mover) {
    const LayerPlan *donor = mover->hints->donors[draw(mover, mover->hints->donor_count)];
    int first = draw(mover, 4) ? mover->layer : 0;
    memcpy(mover->plan + first, donor + first, sizeof *donor * (size_t)(draw_end(mover) - first));
}

static int draw_layer(const Mover *mover) {
    const double *burdens = mover->hints->burdens;
    int count = mover->problem->layer_count;
    double left = 0;
    for (int layer = 0; layer < count; layer++)
        left += burdens[layer];
    left *= random_uniform(mover->random);
    int layer = 0;
    for (; layer + 1 < count && left >= burdens[layer]; layer++)
        left -= burdens[layer];
    /* What a layer pays for may be its producer's doing. */
    const Feed *feed = draw(mover, 4) ? NULL : first_computed_feed(mover, layer);
    return !draw(mover, 5) ? draw(mover, count) : feed ? feed->source->layer->number : layer;
}

void moves_apply(const Problem *problem, const LayerPlan *original, LayerPlan *plan,
                 const MoveHints *hints, Random *random) {
    static const struct {
        void (*change)(const Mover *mover);
        bool spreads;
    } moves[] = {{change_split, true},    {change_split, true},   {change_split, true},
                 {change_split, true},    {change_steps, true},   {change_steps, true},
                 {change_steps, true},    {change_cores, true},   {imitate_neighbour, true},
                 {follow_producer, true}, {change_fusion, false}, {rescale_stack, false},
                 {borrow, false},         {borrow, false}};
    Mover mover = {problem, original, plan, hints, random, 0};
    mover.layer = draw_layer(&mover);
    int move = draw(&mover, COUNT_OF(moves));
    moves[move].change(&mover);
    if (moves[move].spreads)
        spread(&mover);
    problem_conform(problem, plan);
}
