#include "kernels/tail_program.h"
#include "kernels/trial.h"

#include <float.h>
#include <stdio.h>

static const TailInput full_inputs[] = {TAIL_FULL, TAIL_FULL, TAIL_FULL};

static const Tail *compile(const char *text, const TailInput *inputs, Formula *formula,
                           Arena *arena) {
    *formula = trial_formula(text, "xyz", arena);
    return tail_compile(formula, inputs, 3, arena);
}

static const float special[] = {0,    -0.0F,  1,       -1,       0.5F,     2.5F,      -3.5F, 88.5F,
                                -100, 1e-40F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};

enum { SPECIAL = COUNT_OF(special), POINTS = 1000 };

/* Every pair of special values, then numbers of all sizes and numbers of the usual ones. */
static void fill_points(Trial *trial, float points[3][POINTS]) {
    for (int i = 0; i < POINTS; i++) {
        for (int j = 0; j < 3; j++) {
            int exponent =
                (int)(i % 4 ? trial_between(trial, -2, 4) : trial_between(trial, -140, 126));
            points[j][i] = ldexpf((float)(2 * random_uniform(&trial->random) - 1), exponent);
        }
        if (i < SPECIAL * SPECIAL) {
            points[0][i] = special[i / SPECIAL];
            points[1][i] = special[i % SPECIAL];
        }
    }
}

/* The error may be `ulps` of the result and `of_input` times the smaller of |x| and 10. */
static void check_formula(Trial *trial, const char *text, double ulps, double of_input) {
    float points[3][POINTS], results[POINTS];
    fill_points(trial, points);
    Formula formula;
    const Tail *tail = compile(text, full_inputs, &formula, trial->arena);
    Matrix operands[] = {{points[0], 0, 1}, {points[1], 0, 1}, {points[2], 0, 1}};
    tail_run(tail, trial->workers.isa, operands, 1, POINTS, results, 0);
    for (int i = 0; i < POINTS; i++) {
        double exact =
            trial_evaluate(&formula, (double[]){points[0][i], points[1][i], points[2][i]});
        double tolerance = ulps * FLT_EPSILON * exp2(logb(exact)) +
                           of_input * fmin(fabs(points[0][i]), 10) + FLT_MIN;
        if (isinf((float)exact) ? results[i] != (float)exact
            : isnan(exact)      ? !isnan(results[i])
                                : !(fabs(results[i] - exact) <= tolerance))
            fail_msg("%s at %.9g, %.9g on %s: %.9g, not %.9g", text, points[0][i], points[1][i],
                     isa_name(trial->workers.isa), results[i], exact);
    }
}

static void opcodes(Trial *trial) {
    static const char *const arguments[] = {"", "x", "x, y", "x, y, z"};
    for (FormulaOpcode opcode = FORMULA_ADD; opcode <= FORMULA_ATANH; opcode++) {
        if (opcode >= FORMULA_BIT_AND && opcode <= FORMULA_SHIFT_RIGHT)
            continue;
        char text[64];
        (void)snprintf(text, sizeof text, "%s(%s)", formula_opcode_name(opcode),
                       arguments[formula_operand_count(opcode)]);
        check_formula(trial, text, 4, opcode == FORMULA_SIN || opcode == FORMULA_COS ? 2e-8 : 0);
    }
}

static void test_every_opcode_is_within_four_ulp(void **state) {
    trial_repeat(*state, 4, opcodes);
}

static const struct {
    const char *text;
    TailOperation operation;
} patterns[] = {
    {"x * sigmoid(x)", TAIL_SILU},
    {"sigmoid(x) * x", TAIL_SILU},
    {"0.5 * x * (1 + tanh(0.79788456 * x))", TAIL_SILU},
    {"0.5 * x * (1 + erf(x / 1.41421354))", TAIL_GELU},
    {"x * (erf(x * 0.707106769) + 1) * 0.5", TAIL_GELU},
    {"x * (0.5 * (1 + erf(x / 1.41421354)))", TAIL_GELU},
    {"x * max(0, min(1, x / 6 + 0.5))", TAIL_HARD_SWISH},
    {"x * min(max(x + 3, 0), 6) / 6", TAIL_HARD_SWISH},
    {"select(x < 0, y * x, x)", TAIL_LEAKY},
    {"select(x >= 0, x, x * y)", TAIL_LEAKY},
    {"min(max(x, 2), 1)", TAIL_CLAMP},
    {"max(min(x, 1), 2)", TAIL_CLAMP},
    {"x / 4 - 8", TAIL_AFFINE},
    {"power(x, 3)", TAIL_POWER},
    {"power(x, 0.75)", TAIL_ROOT},
    {"power(x, -1.7000000476837158)", TAIL_ROOT},
};

static void pattern_values(Trial *trial) {
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        Formula formula;
        const Tail *tail = compile(patterns[i].text, full_inputs, &formula, trial->arena);
        assert_int_equal(tail->whole.count, 1);
        assert_int_equal(tail->whole.items[0].operation, patterns[i].operation);
        check_formula(trial, patterns[i].text, 4, patterns[i].operation == TAIL_ROOT ? 0 : 3e-7);
    }
    check_formula(trial, "0.5 * x * (1 + erf(x / 1.4143))", 4, 3e-7); /* not Gelu */
}

static void test_activations_take_one_instruction(void **state) {
    trial_repeat(*state, 2, pattern_values);
}

static void test_common_tails_stay_in_registers(void **state) {
    static const TailInput inputs[] = {TAIL_ACCUMULATOR, TAIL_PER_COLUMN, TAIL_FULL};
    static const char *const texts[] = {"max(z + (x + y), 0)", "select(x < 0, x * y, x)",
                                        "select(x + y < 0, 0.2 * (x + y), x + y)"};
    Formula formula;
    for (int i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(compile(texts[i], inputs, &formula, *state)->rest.count, 0);
    assert_null(compile("bit_and(x, y)", inputs, &formula, *state));
}

static void blocks(Trial *trial) {
    int64_t rows = trial_between(trial, 0, 40),
            columns = trial_between(trial, 0, trial_one_in(trial, 4) ? 1200 : 40);
    TrialResult result = trial_result(trial, rows, columns);
    const float *before = ARENA_COPY(trial->arena, float, result.y.data,
                                     rows ? (rows - 1) * result.y.row_stride + columns : 0);
    if (result.y.tail)
        tail_run(result.y.tail, trial->workers.isa, result.y.operands, rows, columns, result.y.data,
                 result.y.row_stride);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++)
            trial_check(&result, row, column, before[row * result.y.row_stride + column], 1e-6);
    }
}

static void test_ragged_blocks_in_place(void **state) {
    trial_repeat(*state, 60, blocks);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_every_opcode_is_within_four_ulp),
        ARENA_TEST(test_activations_take_one_instruction),
        ARENA_TEST(test_common_tails_stay_in_registers),
        ARENA_TEST(test_ragged_blocks_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
