/* What follows from an operator's scalar formulas. */
#pragma once

#include "graph/operator.h"

/* A node's arithmetic with its attributes bound. Input i of a formula is input i of the node.
 *
 * A reduction has a term at each point of its map where the domains of all accesses that the
 * formula reads hold. `count` counts those points, or, if the map has an INPUT_ZERO access, the
 * points in that one's domain: an average that includes its padding. */
typedef struct NodeFormulas {
    Formula formula;
    FormulaOpcode reducer;
    Formula finish; /* its `total` and `count` are the inputs FINISH_TOTAL and FINISH_COUNT */
} NodeFormulas;

enum { FINISH_TOTAL = 3, FINISH_COUNT = 4 };

/* Parses a formula in x, y, z, total, count and the attributes of `node`, which may be NULL. */
bool arithmetic_parse(Formula *formula, const char *text, const Node *node, Arena *arena,
                      Error *error);

/* False if the node has no formula. */
bool node_formulas(const Node *node, NodeFormulas *formulas, Arena *arena);

/* Evaluates an element-wise operator or a reduction from its map and formulas. */
bool arithmetic_evaluate(Evaluation *evaluation, const Node *node);

/* Gives the output of an element-wise node or reduction its symbolic contents, where the inputs
 * have theirs and the formula is exact on them. */
void arithmetic_infer_contents(Inference *inference, const Node *node);

/* Builds the nodes that compute a formula in x, y, z, such as "x * sigmoid(y + 1)". Numbers take
 * the element type of the first input that is not bool. `total` is another name for x. */
Value *build_formula(Builder *builder, const char *text, Value *x, Value *y, Value *z);

/* Builds an element-wise node's formula from primitive operators, for a target that lacks it. */
Value *build_node_formula(Builder *builder, const Node *node);
