#include "formula/block.h"

#include <math.h>

static double real_modulo(double a, double b) {
    double remainder = fmod(a, b);
    if (remainder == 0)
        return copysign(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double (*const real_functions[])(double) = {
    [FORMULA_FLOOR] = floor,     [FORMULA_CEIL] = ceil,   [FORMULA_ROUND] = rint,
    [FORMULA_SQRT] = sqrt,       [FORMULA_EXP] = exp,     [FORMULA_EXPM1] = expm1,
    [FORMULA_LOG] = log,         [FORMULA_LOG1P] = log1p, [FORMULA_ERF] = erf,
    [FORMULA_SIGMOID] = sigmoid, [FORMULA_SIN] = sin,     [FORMULA_COS] = cos,
    [FORMULA_TAN] = tan,         [FORMULA_ASIN] = asin,   [FORMULA_ACOS] = acos,
    [FORMULA_ATAN] = atan,       [FORMULA_SINH] = sinh,   [FORMULA_COSH] = cosh,
    [FORMULA_TANH] = tanh,       [FORMULA_ASINH] = asinh, [FORMULA_ACOSH] = acosh,
    [FORMULA_ATANH] = atanh,
};

/* Inlined with a constant opcode, this and the two loops below become one tight loop each. */
__attribute__((always_inline)) static inline double apply_real(FormulaOpcode opcode, double a,
                                                               double b, double c) {
    switch (opcode) {
    case FORMULA_ADD:
        return a + b;
    case FORMULA_SUBTRACT:
        return a - b;
    case FORMULA_MULTIPLY:
        return a * b;
    case FORMULA_DIVIDE:
        return a / b;
    case FORMULA_REMAINDER:
        return fmod(a, b);
    case FORMULA_MODULO:
        return real_modulo(a, b);
    case FORMULA_POWER:
        return b == 2 ? a * a : pow(a, b);
    case FORMULA_MIN:
        return isnan(b) ? b : (b < a ? b : a);
    case FORMULA_MAX:
        return isnan(b) ? b : (b > a ? b : a);
    case FORMULA_EQUAL:
        return a == b;
    case FORMULA_LESS:
        return a < b;
    case FORMULA_LESS_EQUAL:
        return a <= b;
    case FORMULA_AND:
        return a != 0 && b != 0;
    case FORMULA_OR:
        return a != 0 || b != 0;
    case FORMULA_NOT:
        return a == 0;
    case FORMULA_SELECT:
        return a != 0 ? b : c;
    case FORMULA_NEGATE:
        return -a;
    case FORMULA_ABS:
        return fabs(a);
    default: /* a real has no bits to work on */
        return real_functions[opcode] ? real_functions[opcode](a) : NAN;
    }
}

double formula_apply(FormulaOpcode opcode, double a, double b, double c) {
    return apply_real(opcode, a, b, c);
}

__attribute__((always_inline)) static inline void
map_reals(FormulaOpcode opcode, double *restrict result, const Block *const *operands, int count) {
    const double *a = operands[0]->reals, *b = operands[1]->reals, *c = operands[2]->reals;
    for (int i = 0; i < count; i++)
        result[i] = apply_real(opcode, a[i], b[i], c[i]);
}

static void run_reals(FormulaOpcode opcode, double *result, const Block *const *operands,
                      int count) {
    if (opcode == FORMULA_ADD)
        map_reals(FORMULA_ADD, result, operands, count);
    else if (opcode == FORMULA_SUBTRACT)
        map_reals(FORMULA_SUBTRACT, result, operands, count);
    else if (opcode == FORMULA_MULTIPLY)
        map_reals(FORMULA_MULTIPLY, result, operands, count);
    else if (opcode == FORMULA_DIVIDE)
        map_reals(FORMULA_DIVIDE, result, operands, count);
    else
        map_reals(opcode, result, operands, count);
}

static bool is_less(int64_t a, int64_t b, bool is_signed) {
    return is_signed ? a < b : (uint64_t)a < (uint64_t)b;
}

static int64_t negate(int64_t a) {
    return (int64_t)(0 - (uint64_t)a);
}

static int64_t divide(FormulaOpcode opcode, int64_t a, int64_t b, bool is_signed) {
    if (b == 0)
        return 0;
    if (!is_signed)
        return (int64_t)(opcode == FORMULA_DIVIDE ? (uint64_t)a / (uint64_t)b
                                                  : (uint64_t)a % (uint64_t)b);
    if (opcode == FORMULA_DIVIDE)
        return b == -1 ? negate(a) : a / b;
    int64_t remainder = b == -1 ? 0 : a % b;
    bool moves = opcode == FORMULA_MODULO && remainder != 0 && (remainder < 0) != (b < 0);
    return moves ? remainder + b : remainder;
}

static int64_t power(int64_t base, int64_t exponent, bool is_signed) {
    if (is_signed && exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)
        result *= rest & 1 ? square : 1;
    return (int64_t)result;
}

static int64_t shift_right(int64_t a, int64_t amount, bool is_signed) {
    uint64_t fill = is_signed && a < 0 ? UINT64_MAX : 0;
    return (int64_t)((uint64_t)amount < 64 ? ((uint64_t)a ^ fill) >> amount ^ fill : fill);
}

__attribute__((always_inline)) static inline int64_t
apply_integer(FormulaOpcode opcode, int64_t a, int64_t b, int64_t c, bool is_signed) {
    switch (opcode) {
    case FORMULA_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case FORMULA_SUBTRACT:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case FORMULA_MULTIPLY:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case FORMULA_DIVIDE:
    case FORMULA_REMAINDER:
    case FORMULA_MODULO:
        return divide(opcode, a, b, is_signed);
    case FORMULA_POWER:
        return power(a, b, is_signed);
    case FORMULA_MIN:
        return is_less(b, a, is_signed) ? b : a;
    case FORMULA_MAX:
        return is_less(a, b, is_signed) ? b : a;
    case FORMULA_EQUAL:
        return a == b;
    case FORMULA_LESS:
        return is_less(a, b, is_signed);
    case FORMULA_LESS_EQUAL:
        return !is_less(b, a, is_signed);
    case FORMULA_AND:
        return a && b;
    case FORMULA_OR:
        return a || b;
    case FORMULA_NOT:
        return !a;
    case FORMULA_SELECT:
        return a ? b : c;
    case FORMULA_BIT_AND:
        return a & b;
    case FORMULA_BIT_OR:
        return a | b;
    case FORMULA_BIT_XOR:
        return a ^ b;
    case FORMULA_BIT_NOT:
        return ~a;
    case FORMULA_SHIFT_LEFT:
        return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
    case FORMULA_SHIFT_RIGHT:
        return shift_right(a, b, is_signed);
    case FORMULA_NEGATE:
        return negate(a);
    case FORMULA_ABS:
        return is_less(a, 0, is_signed) ? negate(a) : a;
    default: /* the roundings */
        return a;
    }
}

__attribute__((always_inline)) static inline void map_integers(FormulaOpcode opcode,
                                                               int64_t *restrict result,
                                                               const Block *const *operands,
                                                               int count, bool is_signed) {
    const int64_t *a = operands[0]->integers, *b = operands[1]->integers;
    const int64_t *c = operands[2]->integers;
    for (int i = 0; i < count; i++)
        result[i] = apply_integer(opcode, a[i], b[i], c[i], is_signed);
}

static bool run_integers(FormulaOpcode opcode, int64_t *result, const Block *const *operands,
                         int count, bool is_signed) {
    if (opcode == FORMULA_DIVIDE || opcode == FORMULA_REMAINDER || opcode == FORMULA_MODULO)
        for (int i = 0; i < count; i++)
            if (operands[1]->integers[i] == 0)
                return false;
    if (opcode == FORMULA_MULTIPLY)
        map_integers(FORMULA_MULTIPLY, result, operands, count, is_signed);
    else
        map_integers(opcode, result, operands, count, is_signed);
    return true;
}

bool formula_is_integral(const Formula *formula) {
    LIST_EACH (step, &formula->steps) {
        if (step->opcode >= FORMULA_SQRT)
            return false;
        if (step->opcode == FORMULA_CONSTANT &&
            (step->constant != trunc(step->constant) || fabs(step->constant) >= 0x1p63))
            return false;
    }
    return true;
}

Block *formula_blocks(const Formula *formula, NumberKind kind, Arena *arena) {
    Block *blocks = arena_reserve(arena, (size_t)formula->steps.count, sizeof(Block));
    for (int number = 0; number < formula->steps.count; number++) {
        const FormulaStep *step = &formula->steps.items[number];
        if (step->opcode != FORMULA_CONSTANT)
            continue;
        Number constant = kind == NUMBERS_REAL ? (Number){.real = step->constant}
                                               : (Number){.integer = (int64_t)step->constant};
        for (int i = 0; i < BLOCK_SIZE; i++)
            blocks[number].numbers[i] = constant;
    }
    return blocks;
}

bool formula_run(const Formula *formula, NumberKind kind, Block *blocks, int count) {
    for (int number = 0; number < formula->steps.count; number++) {
        const FormulaStep *step = &formula->steps.items[number];
        int operand_count = formula_operand_count(step->opcode);
        if (operand_count == 0)
            continue;
        const Block *operands[3];
        for (int i = 0; i < 3; i++)
            operands[i] = &blocks[step->operands[i < operand_count ? i : 0]];
        if (kind == NUMBERS_REAL)
            run_reals(step->opcode, blocks[number].reals, operands, count);
        else if (!run_integers(step->opcode, blocks[number].integers, operands, count,
                               kind == NUMBERS_SIGNED))
            return false;
    }
    return true;
}

void numbers_reduce(FormulaOpcode reducer, NumberKind kind, Number *restrict totals, int64_t step,
                    const Number *restrict terms, int count) {
    if (kind != NUMBERS_REAL) {
        for (int i = 0; i < count; i++)
            totals[i * step].integer = apply_integer(reducer, totals[i * step].integer,
                                                     terms[i].integer, 0, kind == NUMBERS_SIGNED);
    } else if (reducer != FORMULA_ADD) {
        for (int i = 0; i < count; i++)
            totals[i * step].real = apply_real(reducer, totals[i * step].real, terms[i].real, 0);
    } else if (step == 0) {
        double total = totals->real;
        for (int i = 0; i < count; i++)
            total += terms[i].real;
        totals->real = total;
    } else {
        for (int i = 0; i < count; i++)
            totals[i * step].real += terms[i].real;
    }
}
