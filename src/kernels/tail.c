#include "kernels/tail_program.h"

/* Bounds the depth of selection's recursion. */
enum { MAX_STEPS = 1024 };

static bool is_supported(const Formula *formula) {
    LIST_EACH (step, &formula->steps) {
        if (step->opcode >= FORMULA_BIT_AND && step->opcode <= FORMULA_SHIFT_RIGHT)
            return false;
    }
    return formula->steps.count <= MAX_STEPS;
}

/* The one instruction that reads `place`; NULL if there are several reads or none. */
static const TailInstruction *only_reader(const TailProgram *program, int place) {
    const TailInstruction *reader = NULL;
    LIST_EACH (instruction, program) {
        for (int i = 0; i < instruction->operand_count; i++) {
            if (instruction->operands[i] == place && reader)
                return NULL;
            if (instruction->operands[i] == place)
                reader = instruction;
        }
    }
    return reader;
}

/* Adds `instruction`, which reads the head's result from `place`, to the head if it fits there. */
static bool extend_head(TailHead *head, const TailProgram *program,
                        const TailInstruction *instruction, int place, const TailInput *inputs) {
    if (head->clamps || head->leaks)
        return false;
    if (instruction->operation == TAIL_CLAMP) {
        head->low = instruction->constants[0];
        head->high = instruction->constants[1];
        return head->clamps = true;
    }
    int other = instruction->operands[instruction->operands[0] == place];
    bool per_column = other < TAIL_MAX_INPUTS && inputs[other] == TAIL_PER_COLUMN;
    if (instruction->operation == TAIL_OPCODE && instruction->opcode == FORMULA_ADD) {
        int *term = per_column && head->bias < 0 ? &head->bias : &head->residual;
        if (other >= TAIL_MAX_INPUTS || *term >= 0)
            return false;
        *term = other;
        return true;
    }
    if (instruction->operation != TAIL_LEAKY || instruction->operands[0] != place)
        return false;
    if (per_column) {
        head->slopes = other;
        return head->leaks = true;
    }
    if (other < TAIL_FIRST_TEMPORARY)
        return false;
    const TailInstruction *slope = &program->items[other - TAIL_FIRST_TEMPORARY];
    head->slope = slope->constants[0];
    return head->leaks = slope->operation == TAIL_CONSTANT;
}

/* The last instruction that reads each value on the way from `start` to the result, or -1. */
static int *find_last_reads(const TailProgram *values, int start, Arena *arena) {
    int count = TAIL_FIRST_TEMPORARY + values->count;
    int *last_reads = ARENA_ARRAY(arena, int, count);
    for (int value = 0; value < count; value++)
        last_reads[value] = value == count - 1 ? values->count : -1;
    for (int i = values->count - 1; i >= 0; i--) {
        const TailInstruction *instruction = &values->items[i];
        if (last_reads[instruction->target] < 0 || instruction->target == start)
            continue;
        for (int j = 0; j < instruction->operand_count; j++) {
            if (last_reads[instruction->operands[j]] < 0)
                last_reads[instruction->operands[j]] = i;
        }
    }
    return last_reads;
}

/* Makes the program that goes on from the value `start`, found in the output, and shares the
 * temporaries among its values. False if they do not suffice. */
static bool assign_places(TailProgram *program, const TailProgram *values, int start, Arena *arena,
                          Arena *scratch) {
    const int *last_reads = find_last_reads(values, start, scratch);
    int *places = ARENA_ARRAY(scratch, int, TAIL_FIRST_TEMPORARY + values->count);
    for (int value = 0; value < TAIL_FIRST_TEMPORARY; value++)
        places[value] = value;
    places[start] = TAIL_OUTPUT_PLACE;
    int free_from[TAIL_TEMPORARIES] = {0};
    for (int i = 0; i < values->count; i++) {
        TailInstruction instruction = values->items[i];
        int value = instruction.target, temporary = 0;
        if (last_reads[value] < 0 || value == start)
            continue;
        for (int j = 0; j < instruction.operand_count; j++)
            instruction.operands[j] = places[instruction.operands[j]];
        while (free_from[temporary] > i) {
            if (++temporary == TAIL_TEMPORARIES)
                return false;
        }
        free_from[temporary] = last_reads[value] + 1;
        places[value] =
            i == values->count - 1 ? TAIL_OUTPUT_PLACE : TAIL_FIRST_TEMPORARY + temporary;
        instruction.target = places[value];
        LIST_PUSH(arena, program, instruction);
    }
    return true;
}

const Tail *tail_compile(const Formula *formula, const TailInput *inputs, int input_count,
                         Arena *arena) {
    if (input_count > TAIL_MAX_INPUTS || !is_supported(formula))
        return NULL;
    Arena *scratch = arena_create(arena);
    TailProgram values = tail_select(formula, inputs, scratch);
    Tail *tail = ARENA_NEW(arena, Tail);
    tail->input_count = input_count;
    tail->accumulator = -1;
    for (int i = 0; i < input_count; i++) {
        if (inputs[i] == TAIL_ACCUMULATOR)
            tail->accumulator = i;
    }
    tail->head = (TailHead){.bias = -1, .residual = -1, .slopes = -1};
    int head_result = TAIL_OUTPUT_PLACE;
    const TailInstruction *next = NULL;
    while ((next = only_reader(&values, head_result)) &&
           extend_head(&tail->head, &values, next, head_result, inputs))
        head_result = next->target;
    bool fits = assign_places(&tail->whole, &values, TAIL_OUTPUT_PLACE, arena, scratch) &&
                assign_places(&tail->rest, &values, head_result, arena, scratch);
    arena_destroy(scratch);
    return fits ? tail : NULL;
}

void tail_run(const Tail *tail, Isa isa, const Matrix *operands, int64_t rows, int64_t columns,
              float *output, int64_t output_stride) {
    Destination y = {output, output_stride, tail, operands};
    if (rows > 0 && columns > 0)
        KERNEL_SELECT(tail_kernels, isa)->run(&tail->whole, &y, 0, 0, rows, columns);
}

Destination destination_from(Destination y, int64_t row, int64_t row_step, int64_t column,
                             Matrix *operands) {
    for (int i = 0; y.tail && i < y.tail->input_count; i++) {
        if (i == y.tail->accumulator)
            continue;
        operands[i] = matrix_from(y.operands[i], row, column);
        operands[i].row_stride *= row_step;
    }
    return (Destination){y.data + row * y.row_stride + column, y.row_stride * row_step, y.tail,
                         operands};
}
