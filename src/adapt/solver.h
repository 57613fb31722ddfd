/* Chooses one of a few values for each variable so that a sum of costs, each of one variable or of
 * a pair, is least. It knows no graph. */
#pragma once

#include "base/list.h"

/* Variables are eliminated exactly while no table has more entries than this. */
enum { MAX_ELIMINATION_TABLE = 1 << 16, MAX_CHOICES = 255 };

/* The cost of what must not be chosen; sums stop growing here. */
#define COST_FORBIDDEN (INT64_MAX / 4)

typedef struct Choice {
    int count;
    int64_t *costs;
} Choice;

typedef struct PairCosts {
    int first, second;
    int64_t *costs;
} PairCosts;

typedef struct ChoiceProblem {
    Arena *arena; /* `(ChoiceProblem){.arena = arena}` is empty */
    LIST(Choice) variables;
    LIST(PairCosts) pairs;
} ChoiceProblem;

/* Adds a variable with from 1 to MAX_CHOICES values, which cost nothing yet; returns its number. */
int choice_add_variable(ChoiceProblem *problem, int count);

/* A zeroed table for the caller to fill: entry [a * second's count + b] is the cost of choosing a
 * and b. No cost is negative. The two may be the same variable. */
int64_t *choice_add_pair(ChoiceProblem *problem, int first, int second);

typedef struct Choices {
    int *chosen; /* for each variable; ties go to the lower value */
    int64_t cost;
    bool is_least; /* else it is the best that a local search found */
} Choices;

/* The same problem gives the same choices, which lie in its arena. */
Choices choice_solve(const ChoiceProblem *problem);
