/* One small graph that a rule's pattern matches, made from a sequence of choices. */
#pragma once

#include "optimize/choices.h"
#include "optimize/user_rule.h"

typedef struct Instance {
    Graph *graph; /* the pattern's nodes, with its outputs */
    Bindings bindings;
} Instance;

/* False if the choices give no valid graph. Ranks go from 0 to 4 and sizes from 0 to 3. An input
 * that an operator takes as a parameter, such as a shape or axes, becomes a constant. */
bool instance_choose(const UserRule *rule, Choices *choices, Instance *instance, Arena *arena);
