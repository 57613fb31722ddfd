#include "kernels/trial.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_tested(Isa isa) {
    const char *only = getenv("GIMBAL_ISA");
    return only ? strcmp(only, isa_name(isa)) == 0 : isa_supported(isa);
}

void trial_repeat(Arena *arena, int count, void (*run)(Trial *trial)) {
    ThreadPool *pool = thread_pool_create(3, arena);
    Trial trial = {.arena = arena_create(arena)};
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        for (int i = 0; i < count && is_tested(isa); i++) {
            trial.random.state = (uint64_t)i * ISA_COUNT + isa;
            trial.workers = (Workers){isa, .pool = i % 4 == 3 ? pool : NULL};
            run(&trial);
            arena_reset(trial.arena);
        }
    }
}

int64_t trial_between(Trial *trial, int64_t low, int64_t high) {
    return random_between(&trial->random, low, high);
}

bool trial_one_in(Trial *trial, int odds) {
    return trial_between(trial, 1, odds) == 1;
}

static void unmap(void *resource) {
    const Bytes *mapping = resource;
    munmap((void *)mapping->data, mapping->size);
}

static void *fenced(Trial *trial, int64_t size) {
    int64_t page = sysconf(_SC_PAGESIZE), usable = integer_round_up(size, page);
    uint8_t *memory =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(memory != MAP_FAILED);
    assert_int_equal(mprotect(memory + usable, page, PROT_NONE), 0);
    arena_defer(trial->arena, unmap,
                ARENA_COPY(trial->arena, Bytes, (&(Bytes){memory, usable + page}), 1));
    return memory + usable - size;
}

void *trial_bytes(Trial *trial, int64_t count) {
    uint8_t *bytes = fenced(trial, count);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)random_bits(&trial->random);
    return bytes;
}

float *trial_floats(Trial *trial, int64_t count) {
    float *floats = fenced(trial, count * (int64_t)sizeof(float));
    for (int64_t i = 0; i < count; i++)
        floats[i] = (float)(2 * random_uniform(&trial->random) - 1);
    return floats;
}

static Matrix row_major(Trial *trial, int64_t rows, int64_t columns, int64_t step) {
    int64_t stride = columns * step + trial_between(trial, 0, 1) * 3;
    int64_t size = integer_max(rows - 1, 0) * stride + columns * step;
    return (Matrix){trial_floats(trial, size), stride, step};
}

Matrix trial_matrix(Trial *trial, int64_t rows, int64_t columns) {
    int64_t step = trial_one_in(trial, 8) ? 2 : 1;
    if (!trial_one_in(trial, 3))
        return row_major(trial, rows, columns, step);
    Matrix transposed = row_major(trial, columns, rows, step);
    return (Matrix){transposed.data, transposed.column_stride, transposed.row_stride};
}

void trial_give_scratch(Trial *trial, size_t size) {
    size = integer_round_up((int64_t)size, 64);
    trial->workers.scratch = memset(fenced(trial, (int64_t)size), 0xFF, size);
}

static bool resolve_letter(void *user, const char *name, FormulaStep *step) {
    const char *names = user, *found = strstr(names, name);
    *step = (FormulaStep){FORMULA_INPUT, .input = found ? (int)(found - names) : 0};
    return found != NULL;
}

Formula trial_formula(const char *text, const char *names, Arena *arena) {
    Formula formula = {0};
    Error error = {0};
    if (!formula_parse(&formula, text, resolve_letter, (void *)names, arena, &error))
        fail_msg("%s", error.message);
    return formula;
}

double trial_evaluate(const Formula *formula, const double *inputs) {
    double values[64] = {0};
    for (int i = 0; i < formula->steps.count; i++) {
        const FormulaStep *step = &formula->steps.items[i];
        if (step->opcode == FORMULA_INPUT || step->opcode == FORMULA_CONSTANT)
            values[i] = step->opcode == FORMULA_INPUT ? inputs[step->input] : step->constant;
        else
            values[i] = formula_apply(step->opcode, values[step->operands[0]],
                                      values[step->operands[1]], values[step->operands[2]]);
    }
    return values[formula->result];
}

/* Of the sum x, a bias b, slopes s, a residual r and an operand g of any strides. */
static const char *const tails[] = {
    "x",
    "x + b",
    "max(x + b + r, 0)",
    "min(max(b + x, -0.5), 0.75)",
    "select(x + b < 0, s * (x + b), x + b)",
    "select(x < 0, 0.1 * x, x) + r",
    "(x + b) * sigmoid(x + b) * g",
    "0.5 * (x + b) * (1 + erf((x + b) / 1.4142135))",
    "(x + b) * s + r",
    "tanh(x + g) - x",
};

enum { TAIL_INPUTS = 5 };

TrialResult trial_result(Trial *trial, int64_t rows, int64_t columns) {
    static const TailInput inputs[] = {TAIL_ACCUMULATOR, TAIL_PER_COLUMN, TAIL_PER_COLUMN,
                                       TAIL_FULL, TAIL_ANY};
    int64_t choice = trial_between(trial, 0, COUNT_OF(tails) - 1);
    Matrix output = row_major(trial, rows, columns, 1);
    TrialResult result = {{(float *)output.data, .row_stride = output.row_stride},
                          trial_formula(tails[choice], "xbsrg", trial->arena),
                          rows,
                          columns,
                          7};
    for (int64_t row = 0; row + 1 < rows && output.row_stride > columns; row++)
        result.y.data[row * output.row_stride + columns] = result.gap;
    Matrix operands[] = {{0},
                         {trial_floats(trial, columns), 0, 1},
                         {trial_floats(trial, columns), 0, 1},
                         row_major(trial, rows, columns, 1),
                         trial_matrix(trial, rows, columns)};
    if (trial_one_in(trial, 2))
        operands[TAIL_INPUTS - 1].column_stride = 0;
    result.y.operands = ARENA_COPY(trial->arena, Matrix, operands, TAIL_INPUTS);
    if (choice > 0)
        result.y.tail = tail_compile(&result.formula, inputs, TAIL_INPUTS, trial->arena);
    return result;
}

void trial_assert_close(double actual, double expected, double tolerance) {
    if (!(actual == expected || fabs(actual - expected) <= tolerance ||
          (isnan(actual) && isnan(expected))))
        fail_msg("%.9g is not within %.3g of %.9g", actual, tolerance, expected);
}

void trial_check(const TrialResult *result, int64_t row, int64_t column, double sum,
                 double tolerance) {
    double inputs[TAIL_INPUTS] = {sum};
    for (int i = 1; i < TAIL_INPUTS; i++)
        inputs[i] = matrix_at(result->y.operands[i], row, column);
    const float *actual = result->y.data + row * result->y.row_stride + column;
    trial_assert_close(*actual, trial_evaluate(&result->formula, inputs), tolerance);
    if (column + 1 == result->columns && row + 1 < result->rows &&
        result->y.row_stride > result->columns)
        trial_assert_close(actual[1], result->gap, 0);
}
