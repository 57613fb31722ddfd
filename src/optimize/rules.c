/* The families of rules. Each file defines `const Rule NAME_rules[]`, closed by a zeroed entry. */
#include "optimize/optimize.h"
#include "optimize/sharing.h"

#define FAMILIES(X)                                                                                \
    X(folding)                                                                                     \
    X(shapes)                                                                                      \
    X(sequence)                                                                                    \
    X(views)                                                                                       \
    X(pieces)                                                                                      \
    X(scatter)                                                                                     \
    X(algebra)                                                                                     \
    X(recognition)                                                                                 \
    X(affine)                                                                                      \
    X(affine_ahead)                                                                                \
    X(layer)                                                                                       \
    X(absorbing)                                                                                   \
    X(journey)                                                                                     \
    X(rows)                                                                                        \
    X(sibling)                                                                                     \
    X(sharing)

#define DECLARE(family) extern const Rule family##_rules[];
FAMILIES(DECLARE)

#define LIST_FAMILY(family) family##_rules,
static const Rule *const families[] = {FAMILIES(LIST_FAMILY)};

Rules rules_standard(Arena *arena) {
    Rules rules = {0};
    LIST_PUSH(arena, &rules, &rule_share_constants);
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const Rule *rule = families[family]; rule->name; rule++)
            LIST_PUSH(arena, &rules, rule);
    return rules;
}
