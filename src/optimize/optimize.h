/* Rewrites a model into a cheaper one that computes the same. */
#pragma once

#include "base/monitor.h"
#include "graph/model.h"

typedef struct Patch Patch;

typedef enum RuleFlag {
    RULE_UNRANKED = 1, /* also sees nodes whose inputs or outputs are of unknown rank */
    RULE_REFINES = 2,  /* its result equals the original by construction, so sizes need no proof */
    RULE_ANY_COST = 4, /* applies whatever it costs; it must come to an end for its own reasons */
    RULE_MOVES_VIEWS = 8, /* may not add to the Transposes, which engines other than ours copy */
    RULE_ON_REQUEST = 16, /* helps only on some engines, so it must be named */
} RuleFlag;

typedef struct Rule {
    const char *name; /* as "collapse-views" */
    const char *description;
    /* Looks at one node, whose operator is known, and proposes a rewrite through the patch. It
     * changes nothing itself, and just returns if it has none. */
    void (*propose)(Patch *patch, Node *node);
    unsigned flags;
    const void *data;
} Rule;

typedef LIST(const Rule *) Rules;

/* Gimbal's own rules, in the order in which a node meets them. */
Rules rules_standard(Arena *arena);

typedef struct OptimizeOptions {
    const char *const *skip; /* names of rules, closed by NULL; or NULL */
    const char *const *only, *const *also;
    Rules extra;  /* the user's own, which go first, in one sweep */
    int opset;    /* to move the model to, or 0 */
    bool in_half; /* compute in float16 */
    bool has_limit;
    int64_t stop_after; /* that many rewrites, if there is a limit */
    bool explain;
    /* For a model that is to be run here and not written: any opset's operators may be used, and
     * views of large weights stay views, as kernels pack through them. */
    bool for_runtime;
    /* For a model that is only to be written as binary ONNX: see optimize/recipe.h. */
    bool defers_weights;
    const struct Target *target; /* if set, a rule may build only nodes that it accepts */
    const Monitor *monitor;
} OptimizeOptions;

typedef struct RuleCount {
    const Rule *rule;
    int64_t applied;
} RuleCount;

/* What a rule did at a node, or why it declined a near match. */
typedef struct Explanation {
    const char *rule, *node, *text;
    bool applied;
} Explanation;

typedef struct OptimizeReport {
    LIST(RuleCount) counts; /* for each rule that was enabled */
    LIST(Explanation) explanations;
} OptimizeReport;

/* The model must have been inferred, and stays so. The report, which may be NULL, lies in the
 * model's arena. Fails on an unknown rule name or an interruption. */
bool optimize_model(Model *model, const OptimizeOptions *options, OptimizeReport *report,
                    Error *error);
