/* A rewrite is a patch: new nodes, and values that they replace.
 *
 *     Value *sum = build(&patch->builder, "Add", VALUES(x, bias));
 *     patch_replace(patch, node->outputs[0], sum);
 *
 * The driver applies it only if each replacement has the type and symbolic shape of the original,
 * the new nodes can be spelled in the model's opset, the file does not grow much, and the new nodes
 * cost less than those that no longer have a reader. So a rule need not look for second readers,
 * nor mind where its nodes go. New nodes on constants are folded and cost nothing. */
#pragma once

#include "graph/builder.h"
#include "optimize/optimize.h"

/* What lasts from patch to patch. */
typedef struct Optimizer {
    Model *model;
    const OptimizeOptions *options;
    Arena *arena;
    int64_t growth_left;  /* how many bytes the constants may still grow by */
    int64_t folded_bytes; /* of large results that are in memory */
    Table stale;          /* nodes whose inputs are now better known */
    Table memory;         /* see patch_memory */
} Optimizer;

typedef struct Replacement {
    Value *original, *value;
} Replacement;

struct Patch {
    Builder builder; /* adds before the node that the rule looks at */
    Optimizer *optimizer;
    const Rule *rule;
    Arena *scratch; /* freed with the patch */
    LIST(Replacement) replacements;
    int first_value, first_initializer; /* those from here on are the patch's own */
    const char *summary; /* what an applied patch did, if explanations are asked for */
};

/* All readers of `original`, a node's output in the patch's graph, are to read `value`. */
void patch_replace(Patch *patch, Value *original, Value *value);

/* The same for each output of the node. */
void patch_replace_node(Patch *patch, Node *node, Value *const *values);

/* Gives up on a near match, saying why for those who ask. */
PRINTF_LIKE(2) void patch_decline(Patch *patch, const char *format, ...);

/* Drops all that has been built and replaced so far, so that a rule can try another way. */
void patch_restart(Patch *patch);

/* Whether the driver would apply the patch as it stands; if not, the patch is declined. */
bool patch_check(Patch *patch);

/* A table that the rule keeps for itself from node to node, through one sweep over the model. */
Table *patch_memory(Patch *patch);

/* Whether the model's opset, or the runtime, has the operator with its newest meaning. */
bool patch_can_use(const Patch *patch, const char *name);

/* For the driver: checks and applies the patch. If not, undoes it and says why in its error. */
bool patch_apply(Patch *patch);

/* Has the readers of a value inferred again before rules next see them. */
void optimizer_mark_readers(Optimizer *optimizer, const Value *value);
