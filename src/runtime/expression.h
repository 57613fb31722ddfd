/* Pending values: an element-wise formula over stored views and, at most, one kernel's results. */
#pragma once

#include "runtime/planner.h"

/* A kernel's step that has not yet been told where its rows of results go. */
typedef struct Producer {
    Step step; /* without its sink */
    int64_t columns;
    const struct Factors *factors; /* of a matrix product, for attention to take over; or NULL */
} Producer;

struct Expression {
    Formula formula; /* input i is leaf i */
    View shape;      /* its layout means nothing */
    /* All have the expression's shape. One without a buffer is the producer's: it gives where each
     * element would be if the rows were stored end to end. */
    LIST(View) leaves;
    const Producer *producer; /* or NULL */
    Nodes nodes;
};

/* The producer's results, in the order that `layout` gives them. */
Expression *expression_of_producer(Planner *planner, Producer producer, const View *layout);

Expression *expression_of_view(Planner *planner, View view);
Expression *expression_of_number(Planner *planner, double number);

/* A float or bool value, to be broadcast to `count` elements. If it is pending and would be
 * computed only once that way, it stays so. */
const Expression *expression_of_value(Planner *planner, const Value *value, int64_t count);

/* The formula of the operands, which are broadcast to `shape`; those that it does not read may be
 * NULL. NULL if the result has two producers or is too large for one step. */
Expression *expression_apply(Planner *planner, const Formula *formula,
                             const Expression *const *operands, int count, const View *shape);

/* One opcode on a small expression and a leaf or number that is broadcast to it. */
Expression *expression_combine(Planner *planner, FormulaOpcode opcode, const Expression *left,
                               const Expression *right);

/* A copy whose leaves and list of nodes can be changed. */
Expression *expression_copy(Planner *planner, const Expression *expression);

/* The position of the producer's leaf, or -1. */
int expression_producer_leaf(const Expression *expression);

/* The list only labels a step, so past a few dozen it stops growing. */
void nodes_include(Nodes *nodes, const Node *node, Arena *arena);

/* Adds the steps that compute the expression and returns where they put it: in the type of `value`
 * and where it is wanted, or as floats if that is NULL. */
View expression_store(Planner *planner, const Expression *expression, const Value *value);
