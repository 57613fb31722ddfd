/* Running a formula on a block of elements at a time, as doubles or as 64-bit integers.
 *
 * Integers wrap on overflow. A shift by a negative amount, or by 64 or more, shifts every bit out.
 * A negative integer power truncates as division does. */
#pragma once

#include "formula/formula.h"
#include "formula/number.h"

enum { BLOCK_SIZE = 256 };

typedef union Block {
    double reals[BLOCK_SIZE];
    int64_t integers[BLOCK_SIZE];
    Number numbers[BLOCK_SIZE];
} Block;

/* Whether integer inputs give integers at every step, so that it can run on them. */
bool formula_is_integral(const Formula *formula);

/* A block for each step, with the constants filled in. */
Block *formula_blocks(const Formula *formula, NumberKind kind, Arena *arena);

/* Computes the first `count` elements of every block from those of the input steps, which the
 * caller has filled. False if an integer is divided by zero. */
bool formula_run(const Formula *formula, NumberKind kind, Block *blocks, int count);

/* Combines terms[i] into totals[i * step] with ADD, MULTIPLY, MIN or MAX. */
void numbers_reduce(FormulaOpcode reducer, NumberKind kind, Number *totals, int64_t step,
                    const Number *terms, int count);
