/* The arithmetic of an element-wise or reducing operator, stated once as text:
 *
 *     "select(x < 0, alpha * x, x)"
 *
 * and parsed into a straight-line program, from which evaluation, fused vector code, symbolic
 * shape arithmetic and exported C all derive. The text has C's operators and precedence, numbers,
 * `inf`, calls of the opcodes below by their lower-case names, and names that a resolver binds. */
#pragma once

#include "base/list.h"

/* X(NAME, name, operand count). Comparisons and logic give 0 or 1, and take any non-zero as true.
 * MIN and MAX pass NaN on. ROUND takes halves to even. On integers DIVIDE truncates. REMAINDER
 * has the dividend's sign and MODULO the divisor's. */
#define FORMULA_OPCODES(X)                                                                         \
    X(INPUT, input, 0)                                                                             \
    X(CONSTANT, constant, 0)                                                                       \
    X(ADD, add, 2)                                                                                 \
    X(SUBTRACT, subtract, 2)                                                                       \
    X(MULTIPLY, multiply, 2)                                                                       \
    X(DIVIDE, divide, 2)                                                                           \
    X(REMAINDER, remainder, 2)                                                                     \
    X(MODULO, modulo, 2)                                                                           \
    X(POWER, power, 2)                                                                             \
    X(MIN, min, 2)                                                                                 \
    X(MAX, max, 2)                                                                                 \
    X(EQUAL, equal, 2)                                                                             \
    X(LESS, less, 2)                                                                               \
    X(LESS_EQUAL, less_equal, 2)                                                                   \
    X(AND, and, 2)                                                                                 \
    X(OR, or, 2)                                                                                   \
    X(NOT, not, 1)                                                                                 \
    X(SELECT, select, 3)                                                                           \
    X(BIT_AND, bit_and, 2)                                                                         \
    X(BIT_OR, bit_or, 2)                                                                           \
    X(BIT_XOR, bit_xor, 2)                                                                         \
    X(BIT_NOT, bit_not, 1)                                                                         \
    X(SHIFT_LEFT, shift_left, 2)                                                                   \
    X(SHIFT_RIGHT, shift_right, 2)                                                                 \
    X(NEGATE, negate, 1)                                                                           \
    X(ABS, abs, 1)                                                                                 \
    X(FLOOR, floor, 1)                                                                             \
    X(CEIL, ceil, 1)                                                                               \
    X(ROUND, round, 1)                                                                             \
    X(SQRT, sqrt, 1)                                                                               \
    X(EXP, exp, 1)                                                                                 \
    X(EXPM1, expm1, 1)                                                                             \
    X(LOG, log, 1)                                                                                 \
    X(LOG1P, log1p, 1)                                                                             \
    X(ERF, erf, 1)                                                                                 \
    X(SIGMOID, sigmoid, 1)                                                                         \
    X(SIN, sin, 1)                                                                                 \
    X(COS, cos, 1)                                                                                 \
    X(TAN, tan, 1)                                                                                 \
    X(ASIN, asin, 1)                                                                               \
    X(ACOS, acos, 1)                                                                               \
    X(ATAN, atan, 1)                                                                               \
    X(SINH, sinh, 1)                                                                               \
    X(COSH, cosh, 1)                                                                               \
    X(TANH, tanh, 1)                                                                               \
    X(ASINH, asinh, 1)                                                                             \
    X(ACOSH, acosh, 1)                                                                             \
    X(ATANH, atanh, 1)

#define FORMULA_ENUMERATOR(NAME, name, operand_count) FORMULA_##NAME,
typedef enum FormulaOpcode { FORMULA_OPCODES(FORMULA_ENUMERATOR) } FormulaOpcode;

typedef struct FormulaStep {
    FormulaOpcode opcode;
    int operands[3]; /* earlier steps */
    int input;       /* of FORMULA_INPUT */
    double constant; /* of FORMULA_CONSTANT */
} FormulaStep;

/* No two steps are the same, and none is unused. */
typedef struct Formula {
    LIST(FormulaStep) steps;
    int result; /* the step that gives the value */
} Formula;

/* Binds a name to an input or constant step; false if it knows no such name. */
typedef bool (*FormulaResolver)(void *user, const char *name, FormulaStep *step);

bool formula_parse(Formula *formula, const char *text, FormulaResolver resolve, void *user,
                   Arena *arena, Error *error);

/* Adds a step unless an equal one is there, and returns its number. */
int formula_add_step(Formula *formula, FormulaStep step, Arena *arena);

/* Adds the steps of `other`, whose input i is step `inputs[i]` of `formula`, and returns the step
 * that gives its value. This is how element-wise operators fuse. */
int formula_inline(Formula *formula, const Formula *other, const int *inputs, Arena *arena);

/* Drops the steps that the result does not need, after steps have been added or inlined. */
void formula_prune(Formula *formula, Arena *arena);

/* The step that reads this input, or -1. */
int formula_find_input(const Formula *formula, int input);

int formula_operand_count(FormulaOpcode opcode);
const char *formula_opcode_name(FormulaOpcode opcode);

/* One opcode on real numbers: the definition that every faster form is tested against. */
double formula_apply(FormulaOpcode opcode, double a, double b, double c);
