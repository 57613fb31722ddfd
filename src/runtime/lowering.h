/* Which kernel each operator gets. */
#pragma once

#include "runtime/planner.h"

/* Adds the node's steps, or makes its outputs pending. It falls back on the interpreter. */
void plan_node(Planner *planner, const Node *node);

/* Both take a node with symbolic shapes too. */
bool node_has_kernel(const Node *node);
bool node_is_worth_expanding(const Node *node);
