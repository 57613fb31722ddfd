/* Between a node as a file of some opset spells it and the same node in the newest terms. */
#pragma once

#include "graph/operator.h"

/* Gives a node as read from a file its operator, checks its attributes, and turns those that have
 * since become inputs into constants. An operator that we do not know is no error. */
bool node_resolve(Node *node, const Opsets *opsets, Error *error);

typedef struct Spelling {
    LIST(Value *) inputs;
    LIST(Attribute) attributes;
} Spelling;

/* The node as a file of this version of its domain has it. False if that opset cannot say it. */
bool node_spell(const Node *node, int opset, Spelling *spelling, Arena *arena, Error *error);

/* Whether an inferred node is valid in this version of its domain, or in its model's own. */
bool node_fits_opset(const Node *node, int opset, Error *error);
bool node_fits_model(const Node *node);
