/* Trying a rule with no model at hand. */
#pragma once

#include "optimize/user_rule.h"

typedef struct Counterexample {
    const char *fault;           /* the way in which the rule goes wrong */
    bool is_empty;               /* it needs a size of 0 */
    LIST(const char *) bindings; /* such as "a is float[2,1]" or "alpha = 0.5" */
    const char *detail;
} Counterexample;

typedef struct RuleCheck {
    int64_t listed, drawn; /* valid cases tried in order of size, and larger ones at random */
    LIST(Counterexample) counterexamples; /* the smallest found for each way, smallest first */
} RuleCheck;

/* Plays `attempts` cases, half of them in order of size and half at random. False only if it is
 * interrupted. */
bool rule_check(const UserRule *rule, int64_t attempts, uint64_t seed, const Monitor *monitor,
                RuleCheck *check, Arena *arena, Error *error);
