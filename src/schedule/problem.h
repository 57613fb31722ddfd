/* All that a plan is judged by. Threads share it. */
#pragma once

#include "schedule/feed.h"
#include "schedule/rules.h"

/* One source of one input of a layer. */
typedef struct Supply {
    Feed feed;
    const Reading *reading;
} Supply;

typedef struct ProblemLayer {
    const Layer *layer;
    const LayerRules *rules;
    LIST(Supply) supplies;
    int last_reader; /* of its output, or the layer itself */
    int kind;        /* the first layer whose tiles cost the same as this one's */
} ProblemLayer;

typedef struct Problem {
    const Workload *workload;
    const Hardware *hardware;
    Objective objective;
    int layer_count;
    ProblemLayer *layers;
    struct CostCache *costs;

    Score bound;
    Score prices; /* of a cycle and of a pJ, where one must be traded for the other */
} Problem;

Problem *problem_create(const Workload *workload, const Hardware *hardware, const LayerRules *rules,
                        Objective objective, Arena *arena);

/* Makes one layer of the plan, or all, the nearest that the rules allow. */
void problem_conform_layer(const Problem *problem, LayerPlan *plan, int layer);
void problem_conform(const Problem *problem, LayerPlan *plan);

/* The layer after the last of the stack that holds this one. */
int problem_stack_end(const Problem *problem, const LayerPlan *plan, int layer);

/* The bits of a supply's source that a tile of these sizes takes, given the distinct elements that
 * it might read. Where data chooses the elements, as from a table, that is fewer. */
int64_t supply_bits(const Supply *supply, const int64_t *sizes, int64_t elements);

/* The bits of the inputs and weights, which lie in DRAM from start to end. */
int64_t problem_resting_bits(const Problem *problem, Arena *scratch);
