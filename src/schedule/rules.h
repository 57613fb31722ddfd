/* What the mapping file and the options leave open for each layer. */
#pragma once

#include "base/text.h"
#include "schedule/core_search.h"
#include "schedule/mapping.h"
#include "schedule/plan.h"

typedef enum Mode { MODE_FUSED, MODE_LAYER_BY_LAYER } Mode;

/* Stream's ids of the first and last layer of a stack. */
typedef struct Stack {
    int first, last;
} Stack;

typedef struct Fusion {
    Mode mode;
    bool has_stacks;
    LIST(Stack) stacks;
} Fusion;

typedef enum StepRule {
    STEPS_OPEN,
    STEPS_OPEN_IF_FUSED, /* as in Stream, a layer on its own takes one step */
    STEPS_GIVEN_IF_FUSED,
    STEPS_GIVEN,
} StepRule;

typedef struct LayerRules {
    const MappingEntry *entry; /* or NULL */
    LIST(int) cores;
    bool has_fixed_cores; /* split i runs on core i of those, in a cycle */
    Cuts cuts;            /* as far as they are given */
    unsigned open_axes;   /* along which the number of splits is free */
    StepRule step_rule;
    Truth is_fused;
} LayerRules;

/* One for each layer, or NULL on failure. `mapping` may be NULL. What it asks and Gimbal leaves to
 * the cores is noted in `warnings`, one on each line. */
LayerRules *rules_create(Workload *workload, const Hardware *hardware, const Mapping *mapping,
                         const Fusion *fusion, Text *warnings, Error *error);

/* Those of a layer that no mapping names. It may be that no core runs it. */
LayerRules rules_open(const Hardware *hardware, const Layer *layer, Arena *arena);

bool rules_leave_choice(const LayerRules *rules);

/* Makes one entry of a plan the nearest that the rules allow, given its own `is_fused` and the next
 * layer's. */
void rules_conform(const LayerRules *rules, const Layer *layer, bool is_alone, LayerPlan *plan);

/* What the core's dataflow and the mapping settle about the layer's nest. */
CoreRules rules_for_core(const LayerRules *rules, const Layer *layer, const Core *core,
                         bool prefers_mapping);
