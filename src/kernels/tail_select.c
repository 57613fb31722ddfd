/* Covers a formula with instructions, from its result backwards, largest pattern first. */
#include "kernels/tail_program.h"

#include <math.h>

typedef struct Selector {
    const FormulaStep *steps;
    const TailInput *inputs;
    int *places; /* of each step; -1 until it is selected */
    int *uses;
    TailProgram program;
    Arena *arena;
} Selector;

/* scale * base + offset */
typedef struct Affine {
    int base;
    double scale, offset;
} Affine;

typedef struct Clamp {
    int base;
    double low, high;
} Clamp;

/* constant * factors[0] * factors[1]; `count` goes on past two. */
typedef struct Factors {
    double constant;
    int count, factors[2];
} Factors;

static bool is_constant(const FormulaStep *steps, int step) {
    return steps[step].opcode == FORMULA_CONSTANT;
}

/* Exporters round constants such as sqrt 2 to float. */
static bool is_close(double a, double b) {
    return fabs(a - b) <= 2e-7 * fabs(b);
}

/* Whether one operand of a binary step is a constant, which may be the first only if `commutes`. */
static bool split_constant(const FormulaStep *steps, int step, bool commutes, int *other,
                           double *constant) {
    const int *operands = steps[step].operands;
    int side = is_constant(steps, operands[1]) ? 1 : 0;
    if (!is_constant(steps, operands[side]) || (side == 0 && !commutes))
        return false;
    *other = operands[1 - side];
    *constant = steps[operands[side]].constant;
    return true;
}

/* A division becomes a product only if that is exact or the caller approximates anyway: a rounding
 * or a comparison may follow it. */
static bool split_scale(const FormulaStep *steps, int step, bool approximate, int *base,
                        double *scale) {
    if (steps[step].opcode == FORMULA_MULTIPLY)
        return split_constant(steps, step, true, base, scale);
    double divisor = 0;
    int exponent = 0;
    if (steps[step].opcode != FORMULA_DIVIDE || !split_constant(steps, step, false, base, &divisor))
        return false;
    *scale = 1 / divisor;
    return isnormal((float)*scale) && (approximate || fabs(frexp(divisor, &exponent)) == 0.5);
}

/* An offset of -0 leaves every number as it is. */
static Affine match_affine(const FormulaStep *steps, int step, bool approximate) {
    Affine affine = {step, 1, -0.0};
    FormulaOpcode opcode = steps[step].opcode;
    int base = 0;
    double constant = 0;
    if ((opcode == FORMULA_ADD || opcode == FORMULA_SUBTRACT) &&
        split_constant(steps, step, opcode == FORMULA_ADD, &base, &constant))
        affine = (Affine){base, 1, opcode == FORMULA_ADD ? constant : -constant};
    if (split_scale(steps, affine.base, approximate, &base, &constant))
        affine = (Affine){base, constant, affine.offset};
    return affine;
}

static bool split_bound(const FormulaStep *steps, int *step, FormulaOpcode opcode, double *bound) {
    int base = 0;
    double constant = 0;
    if (steps[*step].opcode != opcode || !split_constant(steps, *step, true, &base, &constant) ||
        isnan(constant))
        return false;
    *step = base;
    *bound = constant;
    return true;
}

/* A clamp raises to `low` first, so that `high` wins where the two cross. */
static Clamp match_clamp(const FormulaStep *steps, int step) {
    Clamp clamp = {step, -INFINITY, INFINITY};
    bool capped = split_bound(steps, &clamp.base, FORMULA_MIN, &clamp.high);
    split_bound(steps, &clamp.base, FORMULA_MAX, &clamp.low);
    if (!capped && split_bound(steps, &clamp.base, FORMULA_MIN, &clamp.high))
        clamp.high = fmax(clamp.high, clamp.low);
    return clamp;
}

/* Stops at `depth` and at a third factor, as no pattern has more. */
static void collect_factors(const FormulaStep *steps, int step, int depth, Factors *product) {
    int base = 0;
    double scale = 0;
    if (depth > 0 && split_scale(steps, step, true, &base, &scale)) {
        product->constant *= scale;
        collect_factors(steps, base, depth - 1, product);
    } else if (depth > 0 && steps[step].opcode == FORMULA_MULTIPLY && product->count++ == 0) {
        collect_factors(steps, steps[step].operands[0], depth - 1, product);
        collect_factors(steps, steps[step].operands[1], depth - 1, product);
    } else {
        product->factors[product->factors[0] >= 0] = step;
    }
}

/* Whether `constant` * x * gate is an activation of x. */
static bool match_gate(const FormulaStep *steps, int x, int gate, double constant,
                       TailInstruction *instruction) {
    if (steps[gate].opcode == FORMULA_SIGMOID && steps[gate].operands[0] == x && constant == 1) {
        *instruction =
            (TailInstruction){TAIL_SILU, .operand_count = 2, .operands = {x, x}, .constants = {1}};
        return true;
    }
    Affine outer = match_affine(steps, gate, true);
    bool halves = outer.scale * constant == 0.5 && outer.offset * constant == 0.5;
    if (halves && steps[outer.base].opcode == FORMULA_TANH) { /* (1 + tanh u) / 2 = sigmoid(2 u) */
        int u = steps[outer.base].operands[0];
        double scale = 1;
        Affine inner = match_affine(steps, u, true);
        if (inner.offset == 0 && fabs(inner.scale) <= 1) {
            u = inner.base;
            scale = inner.scale;
        }
        *instruction = (TailInstruction){TAIL_SILU, .operand_count = 2, .operands = {x, u},
                                         .constants = {(float)(2 * scale)}};
        return true;
    }
    if (halves && steps[outer.base].opcode == FORMULA_ERF) {
        Affine inner = match_affine(steps, steps[outer.base].operands[0], true);
        *instruction = (TailInstruction){TAIL_GELU, .operand_count = 1, .operands = {x}};
        return inner.base == x && inner.offset == 0 && is_close(inner.scale, M_SQRT1_2);
    }
    Clamp clamp = match_clamp(steps, gate);
    Affine inner = match_affine(steps, clamp.base, true);
    *instruction = (TailInstruction){
        TAIL_HARD_SWISH, .operand_count = 1, .operands = {x},
        .constants = {(float)(inner.scale * constant), (float)(inner.offset * constant),
                      (float)(clamp.low * constant), (float)(clamp.high * constant)}};
    return clamp.base != gate && inner.base == x && constant > 0 && isnormal((float)constant);
}

static bool match_gated(const FormulaStep *steps, int step, TailInstruction *instruction) {
    Factors product = {1, 0, {-1, -1}};
    collect_factors(steps, step, 3, &product);
    const int *factors = product.factors;
    return product.count == 1 &&
           (match_gate(steps, factors[0], factors[1], product.constant, instruction) ||
            match_gate(steps, factors[1], factors[0], product.constant, instruction));
}

/* select(x < 0, slope * x, x), or with the comparison the other way round. */
static bool match_leaky(const FormulaStep *steps, int step, TailInstruction *instruction) {
    if (steps[step].opcode != FORMULA_SELECT)
        return false;
    const FormulaStep *test = &steps[steps[step].operands[0]];
    if (test->opcode != FORMULA_LESS && test->opcode != FORMULA_LESS_EQUAL)
        return false;
    int side = is_constant(steps, test->operands[0]) ? 1 : 0;
    int x = test->operands[side], zero = test->operands[1 - side];
    const FormulaStep *leak = &steps[steps[step].operands[1 + side]];
    if (!is_constant(steps, zero) || steps[zero].constant != 0 ||
        steps[step].operands[2 - side] != x || leak->opcode != FORMULA_MULTIPLY ||
        (leak->operands[0] != x && leak->operands[1] != x))
        return false;
    *instruction = (TailInstruction){TAIL_LEAKY, .operand_count = 2,
                                     .operands = {x, leak->operands[leak->operands[0] == x]}};
    return true;
}

static bool match_multiply_add(const Selector *selector, int step, TailInstruction *instruction) {
    const FormulaStep *steps = selector->steps;
    for (int side = 0; side < 2 && steps[step].opcode == FORMULA_ADD; side++) {
        int term = steps[step].operands[side];
        if (steps[term].opcode != FORMULA_MULTIPLY || selector->uses[term] > 1 ||
            match_gated(steps, term, instruction))
            continue;
        *instruction =
            (TailInstruction){TAIL_MULTIPLY_ADD, .operand_count = 3,
                              .operands = {steps[term].operands[0], steps[term].operands[1],
                                           steps[step].operands[1 - side]}};
        return true;
    }
    return false;
}

static TailInstruction with_constants(TailOperation operation, int x, double a, double b) {
    return (TailInstruction){operation, .operand_count = 1, .operands = {x},
                             .constants = {(float)a, (float)b}};
}

/* The instruction that gives `step`, with steps for operands. */
static TailInstruction match(const Selector *selector, int step) {
    const FormulaStep *steps = selector->steps, *own = &steps[step];
    const int *operands = own->operands;
    TailInstruction instruction;
    if (own->opcode == FORMULA_CONSTANT)
        return (TailInstruction){TAIL_CONSTANT, .constants = {(float)own->constant}};
    if (match_gated(steps, step, &instruction) || match_leaky(steps, step, &instruction))
        return instruction;
    if (own->opcode == FORMULA_POWER && is_constant(steps, operands[1])) {
        double exponent = steps[operands[1]].constant;
        if (exponent == 2 || exponent == 3 || exponent == 4)
            return with_constants(TAIL_POWER, operands[0], exponent, 0);
        if (fabs(exponent) < 2 && (float)exponent != rintf((float)exponent))
            return with_constants(TAIL_ROOT, operands[0], exponent, 0);
    }
    Clamp clamp = match_clamp(steps, step);
    if (clamp.base != step)
        return with_constants(TAIL_CLAMP, clamp.base, clamp.low, clamp.high);
    Affine affine = match_affine(steps, step, false);
    if (affine.base != step)
        return with_constants(TAIL_AFFINE, affine.base, affine.scale, affine.offset);
    if (match_multiply_add(selector, step, &instruction))
        return instruction;
    return (TailInstruction){TAIL_OPCODE, own->opcode, formula_operand_count(own->opcode),
                             .operands = {operands[0], operands[1], operands[2]}};
}

static int append(Selector *selector, TailInstruction instruction) {
    instruction.target = TAIL_FIRST_TEMPORARY + selector->program.count;
    LIST_PUSH(selector->arena, &selector->program, instruction);
    return instruction.target;
}

static int input_place(Selector *selector, int input) {
    if (selector->inputs[input] == TAIL_ANY)
        return append(selector, (TailInstruction){TAIL_LOAD, .operands = {input}});
    return selector->inputs[input] == TAIL_ACCUMULATOR ? TAIL_OUTPUT_PLACE : input;
}

/* Returns the place of the step's value. */
static int select_step(Selector *selector, int step) {
    if (selector->places[step] >= 0)
        return selector->places[step];
    if (selector->steps[step].opcode == FORMULA_INPUT)
        return selector->places[step] = input_place(selector, selector->steps[step].input);
    TailInstruction instruction = match(selector, step);
    for (int i = 0; i < instruction.operand_count; i++)
        instruction.operands[i] = select_step(selector, instruction.operands[i]);
    int place = append(selector, instruction);
    /* A constant costs one store, so each use has its own and none holds a place for long. */
    if (instruction.operation != TAIL_CONSTANT)
        selector->places[step] = place;
    return place;
}

TailProgram tail_select(const Formula *formula, const TailInput *inputs, Arena *arena) {
    int count = formula->steps.count;
    Selector selector = {formula->steps.items, inputs, ARENA_ARRAY(arena, int, count),
                         ARENA_ARRAY(arena, int, count), .arena = arena};
    for (int step = 0; step < count; step++) {
        selector.places[step] = -1;
        for (int i = 0; i < formula_operand_count(selector.steps[step].opcode); i++)
            selector.uses[selector.steps[step].operands[i]]++;
    }
    int result = select_step(&selector, formula->result);
    FormulaOpcode opcode = selector.steps[formula->result].opcode;
    if (opcode == FORMULA_INPUT || opcode == FORMULA_CONSTANT)
        append(&selector, (TailInstruction){TAIL_COPY, .operand_count = 1, .operands = {result}});
    return selector.program;
}
