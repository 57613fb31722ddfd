#include "support/testing.h"

#include "formula/block.h"

#include <math.h>
#include <string.h>

static bool resolve_letter(void *user, const char *name, FormulaStep *step) {
    (void)user;
    *step = (FormulaStep){.opcode = FORMULA_INPUT, .input = name[0] - 'x'};
    return strcmp(name, "x") == 0 || strcmp(name, "y") == 0;
}

static Formula parse(Arena *arena, const char *text) {
    Formula formula;
    Error error = {0};
    assert_true(formula_parse(&formula, text, resolve_letter, NULL, arena, &error));
    return formula;
}

static bool run(Arena *arena, const Formula *formula, NumberKind kind, const Number *inputs,
                Number *result) {
    Block *blocks = formula_blocks(formula, kind, arena);
    for (int input = 0; input < 2; input++)
        if (formula_find_input(formula, input) >= 0)
            blocks[formula_find_input(formula, input)].numbers[0] = inputs[input];
    bool done = formula_run(formula, kind, blocks, 1);
    *result = blocks[formula->result].numbers[0];
    return done;
}

static double on_reals(Arena *arena, const Formula *formula, double x, double y) {
    Number result;
    assert_true(run(arena, formula, NUMBERS_REAL, (Number[]){{.real = x}, {.real = y}}, &result));
    return result.real;
}

static int64_t on_integers(Arena *arena, const char *text, NumberKind kind, int64_t x, int64_t y) {
    Formula formula = parse(arena, text);
    Number result;
    assert_true(formula_is_integral(&formula));
    assert_true(run(arena, &formula, kind, (Number[]){{.integer = x}, {.integer = y}}, &result));
    return result.integer;
}

/* The C compiler is the oracle. */
#define ASSERT_AS_IN_C(expression)                                                                 \
    assert_int_equal(on_integers(*state, #expression, NUMBERS_SIGNED, x, y), expression)

static void has_the_precedence_of_c(void **state) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wparentheses"
    for (int64_t x = 0; x < 7; x++) {
        for (int64_t y = 1; y < 5; y++) {
            ASSERT_AS_IN_C(x - y - 2 * -x / y % 3);
            ASSERT_AS_IN_C(x << y + 1 >> 2 | x & ~y ^ 5);
            ASSERT_AS_IN_C(x > y == y >= 2 || !x && y != 3);
            ASSERT_AS_IN_C((x <= y) + (x < y) * 2);
        }
    }
#pragma GCC diagnostic pop
}

static void integers_have_no_undefined_case(void **state) {
    assert_int_equal(on_integers(*state, "x + y", NUMBERS_SIGNED, INT64_MAX, 1), INT64_MIN);
    assert_int_equal(on_integers(*state, "x / y", NUMBERS_SIGNED, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(on_integers(*state, "x % y", NUMBERS_SIGNED, INT64_MIN, -1), 0);
    assert_int_equal(on_integers(*state, "abs(x)", NUMBERS_SIGNED, INT64_MIN, 0), INT64_MIN);
    assert_int_equal(on_integers(*state, "x << y", NUMBERS_SIGNED, 1, 64), 0);
    assert_int_equal(on_integers(*state, "x >> y", NUMBERS_SIGNED, -8, -1), -1);
    assert_int_equal(on_integers(*state, "x >> y", NUMBERS_UNSIGNED, -1, 63), 1);
    assert_int_equal(on_integers(*state, "x / y", NUMBERS_UNSIGNED, -2, 2), INT64_MAX);
    assert_int_equal(on_integers(*state, "power(x, y)", NUMBERS_SIGNED, -1, -3), -1);
    assert_int_equal(on_integers(*state, "power(x, y)", NUMBERS_SIGNED, 2, -1), 0);

    Formula quotient = parse(*state, "x / y");
    Number result;
    assert_false(run(*state, &quotient, NUMBERS_SIGNED, (Number[]){{.integer = 1}, {.integer = 0}},
                     &result));
}

static void extremes_pass_nan_on(void **state) {
    Formula bounded = parse(*state, "min(max(x, y), 1)");
    assert_true(isnan(on_reals(*state, &bounded, NAN, 0)));
    assert_true(isnan(on_reals(*state, &bounded, 0, NAN)));
}

static void inlining_shares_steps(void **state) {
    Formula formula = parse(*state, "x * x + -0.5"), outer = parse(*state, "y * y - x");
    assert_int_equal(formula.steps.count, 4);
    int inputs[] = {formula.result, formula_find_input(&formula, 0)};
    formula.result = formula_inline(&formula, &outer, inputs, *state);
    assert_int_equal(formula.steps.count, 5);
    assert_true(on_reals(*state, &formula, 3, 0) == 0.5);
}

static void refuses_what_is_no_formula(void **state) {
    const char *const texts[] = {"", "x +", "(x", "x y", "w", "sqrt(x, y)", "min(x)", "cube(x)"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        Formula formula;
        Error error = {0};
        assert_false(formula_parse(&formula, texts[i], resolve_letter, NULL, *state, &error));
        assert_non_null(strstr(error.message, "expected"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(has_the_precedence_of_c),    ARENA_TEST(integers_have_no_undefined_case),
        ARENA_TEST(extremes_pass_nan_on),       ARENA_TEST(inlining_shares_steps),
        ARENA_TEST(refuses_what_is_no_formula),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
