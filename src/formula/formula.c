#include "formula/formula.h"

#include <math.h>

#define OPCODE_ROW(NAME, name, operand_count) {#name, operand_count},
static const struct {
    const char *name;
    int operand_count;
} opcodes[] = {FORMULA_OPCODES(OPCODE_ROW)};

int formula_operand_count(FormulaOpcode opcode) {
    return opcodes[opcode].operand_count;
}

const char *formula_opcode_name(FormulaOpcode opcode) {
    return opcodes[opcode].name;
}

static bool same_step(const FormulaStep *a, const FormulaStep *b) {
    if (a->opcode != b->opcode)
        return false;
    if (a->opcode == FORMULA_INPUT)
        return a->input == b->input;
    if (a->opcode == FORMULA_CONSTANT)
        return a->constant == b->constant && !signbit(a->constant) == !signbit(b->constant);
    for (int i = 0; i < formula_operand_count(a->opcode); i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return true;
}

int formula_add_step(Formula *formula, FormulaStep step, Arena *arena) {
    for (int number = 0; number < formula->steps.count; number++)
        if (same_step(&formula->steps.items[number], &step))
            return number;
    LIST_PUSH(arena, &formula->steps, step);
    return formula->steps.count - 1;
}

static FormulaStep renumbered(FormulaStep step, const int *numbers) {
    for (int i = 0; i < formula_operand_count(step.opcode); i++)
        step.operands[i] = numbers[step.operands[i]];
    return step;
}

int formula_inline(Formula *formula, const Formula *other, const int *inputs, Arena *arena) {
    int *numbers = ARENA_ARRAY(arena, int, other->steps.count);
    for (int number = 0; number < other->steps.count; number++) {
        FormulaStep step = other->steps.items[number];
        numbers[number] = step.opcode == FORMULA_INPUT
                              ? inputs[step.input]
                              : formula_add_step(formula, renumbered(step, numbers), arena);
    }
    return numbers[other->result];
}

void formula_prune(Formula *formula, Arena *arena) {
    FormulaStep *steps = formula->steps.items;
    bool *needed = ARENA_ARRAY(arena, bool, formula->steps.count);
    needed[formula->result] = true;
    for (int number = formula->result; number >= 0; number--)
        for (int i = 0; needed[number] && i < formula_operand_count(steps[number].opcode); i++)
            needed[steps[number].operands[i]] = true;

    int *numbers = ARENA_ARRAY(arena, int, formula->steps.count);
    int kept = 0;
    for (int number = 0; number <= formula->result; number++) {
        if (!needed[number])
            continue;
        steps[kept] = renumbered(steps[number], numbers);
        numbers[number] = kept++;
    }
    formula->steps.count = kept;
    formula->result = kept - 1;
}

int formula_find_input(const Formula *formula, int input) {
    LIST_EACH (step, &formula->steps)
        if (step->opcode == FORMULA_INPUT && step->input == input)
            return (int)(step - formula->steps.items);
    return -1;
}
