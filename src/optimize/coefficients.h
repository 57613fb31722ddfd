/* Constant factors and addends, and carrying them from a result back to an operand. */
#pragma once

#include "graph/builder.h"

/* The numbers that scale or shift a value: of its rank, and of size 1 where they do not vary. */
typedef struct Coefficients {
    int rank;
    int64_t dims[MAX_RANK];
    int64_t count;
    double *numbers;
} Coefficients;

Coefficients coefficients_fill(int rank, const int64_t *dims, double number, Arena *arena);

/* A constant as it broadcasts against a shape of this rank; false if it is large. */
bool coefficients_read(const Value *constant, int rank, Coefficients *coefficients, Arena *arena);

/* Whether each is 0 or has a magnitude in [lowest, highest]. */
bool coefficients_within(const Coefficients *coefficients, double lowest, double highest);

/* The coefficients for the operand of `access` by which each element gets that of every output
 * element that reads it, and `neutral` if none does. False if two readers disagree. They vary along
 * the operand's axes in the mask `varied` even if they need not, so that what is unread is kept. */
bool coefficients_carry(const Coefficients *output, const IndexMap *map, const Access *access,
                        unsigned varied, double neutral, Coefficients *operand);

/* A constant without leading axes of size 1. */
Value *build_coefficients(Builder *builder, const Coefficients *coefficients, ElementType element);
