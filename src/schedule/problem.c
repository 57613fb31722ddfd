#include "schedule/problem.h"

#include "base/integer.h"
#include "schedule/bound.h"
#include "schedule/tile_cost.h"

#include <math.h>

/* Everything but a tile's sizes that its cost on a core depends on. */
static void append_kind(Text *key, const Layer *layer, const LayerRules *rules) {
    text_append_bytes(key, &layer->nest, sizeof layer->nest);
    text_format(key, "%d %d %p", layer->style, layer->output->shape.rank,
                (const void *)rules->entry);
    for (int loop = 0; loop < layer->nest.count; loop++)
        text_format(key, " %s %d", layer->loops[loop].name, layer->loops[loop].map_loop);
    LIST_EACH (reading, &layer->readings)
        text_format(key, " %d %d %d %u %a %s", reading->operand, reading->is_in_nest, reading->bits,
                    reading->axes, reading->per_point,
                    shape_text(&layer->output->inputs.items[reading->input]->shape, key->arena));
    text_append(key, rules->entry ? layer->op_type : "");
}

void problem_conform_layer(const Problem *problem, LayerPlan *plan, int layer) {
    bool is_alone =
        !plan[layer].is_fused && (layer + 1 == problem->layer_count || !plan[layer + 1].is_fused);
    rules_conform(problem->layers[layer].rules, problem->layers[layer].layer, is_alone,
                  &plan[layer]);
}

void problem_conform(const Problem *problem, LayerPlan *plan) {
    for (int layer = 0; layer < problem->layer_count; layer++)
        if (problem->layers[layer].rules->is_fused != TRUTH_UNKNOWN)
            plan[layer].is_fused = problem->layers[layer].rules->is_fused == TRUTH_YES;
    for (int layer = 0; layer < problem->layer_count; layer++)
        problem_conform_layer(problem, plan, layer);
}

int problem_stack_end(const Problem *problem, const LayerPlan *plan, int layer) {
    do
        layer++;
    while (layer < problem->layer_count && plan[layer].is_fused);
    return layer;
}

int64_t supply_bits(const Supply *supply, const int64_t *sizes, int64_t elements) {
    double most = reading_elements(supply->feed.layer, supply->reading, sizes);
    return integer_min(elements, (int64_t)most) * supply->reading->bits;
}

Problem *problem_create(const Workload *workload, const Hardware *hardware, const LayerRules *rules,
                        Objective objective, Arena *arena) {
    Problem *problem = ARENA_NEW(arena, Problem);
    *problem = (Problem){workload,
                         hardware,
                         objective,
                         workload->layers.count,
                         ARENA_ARRAY(arena, ProblemLayer, workload->layers.count),
                         .costs = cost_cache_create(arena)};
    Arena *scratch = arena_create(arena);
    Table kinds = {.arena = scratch};
    for (int number = 0; number < problem->layer_count; number++) {
        ProblemLayer *entry = &problem->layers[number];
        *entry = (ProblemLayer){.layer = workload->layers.items[number],
                                .rules = &rules[number],
                                .last_reader = number};
        LIST_EACH (reading, &entry->layer->readings) {
            Feeds feeds = feeds_find(entry->layer, reading->input, arena);
            LIST_EACH (feed, &feeds)
                LIST_PUSH(arena, &entry->supplies, (Supply){*feed, reading});
        }
        LIST_EACH (supply, &entry->supplies) {
            if (supply->feed.source->layer)
                problem->layers[supply->feed.source->layer->number].last_reader = number;
        }
        Text key = {.arena = scratch};
        append_kind(&key, entry->layer, entry->rules);
        void **first = table_slot(&kinds, key.data, key.size);
        *first = *first ? *first : entry;
        entry->kind = ((const ProblemLayer *)*first)->layer->number;
    }
    Bounds bounds = bounds_find(problem, scratch);
    problem->bound = bounds.mapped;
    /* A plan is a mapping too, and must be simulated at the prices under which it was found. */
    double emphasis = objective_emphasis(objective);
    problem->prices = (Score){emphasis / fmax(bounds.open.cycles, 1),
                              (1 - emphasis) / fmax(bounds.open.energy, 1)};
    arena_destroy(scratch);
    return problem;
}

int64_t problem_resting_bits(const Problem *problem, Arena *scratch) {
    bool *is_counted = ARENA_ARRAY(scratch, bool, problem->workload->works.count);
    int64_t bits = 0;
    for (int layer = 0; layer < problem->layer_count; layer++)
        LIST_EACH (supply, &problem->layers[layer].supplies) {
            const Work *source = supply->feed.source;
            if (!source->layer && !is_counted[source->number])
                bits = integer_add(bits, work_count(source) * supply->reading->bits);
            is_counted[source->number] = true;
        }
    return bits;
}
