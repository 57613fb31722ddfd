/* Replacing the nodes that a target lacks by simpler ones, in one sweep over all graphs. */
#pragma once

#include "graph/builder.h"

/* Both are printable, and lie in the model's arena. */
typedef struct Refusal {
    const char *node, *why;
} Refusal;

typedef LIST(Refusal) Refusals;

/* How many of them an error has room for. */
enum { REFUSALS_LISTED = 20 };

typedef struct Target {
    /* Whether the target has the node as it is; if not, `why` says what is in the way. */
    bool (*accepts)(const struct Target *target, const Node *node, Error *why);

    /* Optional: builds the node another way, ahead of its operator's expansion or formula. False
     * if it knows none. */
    bool (*respell)(const struct Target *target, Builder *builder, const Node *node,
                    Value **outputs);
    const char *name; /* for messages, such as "opset 11" */
    const void *user;
    Refusals *refusals; /* optional: receives every node that cannot be expressed */
} Target;

/* The model must be inferred, and stays so. Fails with a list of all nodes that can be spelled in
 * no way that the target has. */
bool model_decompose(Model *model, const Target *target, Error *error);

/* Hands a node's readers and names to `outputs`, and removes it. */
void node_hand_over(Node *node, Value *const *outputs, int first_new_value);
