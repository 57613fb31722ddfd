/* Reading the nodes behind a value, for rules. */
#pragma once

#include "optimize/patch.h"

/* The inferred node that makes the value if it is this operator, else NULL. `value` may be NULL. */
Node *made_by(const Value *value, const char *name);
/* Input 0 of that node, or NULL. */
Value *argument_of(const Value *value, const char *name);

/* The same, if moreover nothing but one input of one node reads the value. */
Node *made_only_for_reader(const Value *value, const char *name);

/* Whether it is certain to have no element. Engines refuse such input for some operators. */
bool is_empty(const Value *value);

/* Whether the value is a constant whose elements all equal one number, which is then stored. */
bool is_uniform(const Value *value, double *number);

/* Whether it is a constant that holds nothing but this number. */
bool is_all(const Value *value, double number);

/* Of a node with two inputs, one of which is uniform: the other one. Else NULL. */
Value *beside_uniform(const Node *node, double *number);

/* Whether the node is one of the named operators, in a list that NULL closes. */
bool node_is_any_of(const Node *node, const char *const *names);
#define IS_ANY_OF(node, ...) node_is_any_of(node, (const char *const[]){__VA_ARGS__, NULL})
