#include "base/integer.h"
#include "base/list.h"
#include "base/random.h"
#include "index/dim.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

static void assert_same(Dim a, Dim b, Arena *arena) {
    assert_string_equal(dim_text(a, arena), dim_text(b, arena));
    assert_true(dim_equal(a, b));
}

static Dim over(Dim a, int64_t divisor) {
    return dim_floor_divide(a, dim_of(divisor));
}

static void shape_arithmetic_of_exporters_simplifies(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim n = dim_symbol(symbols, "N");
    Dim t = dim_symbol(symbols, "T");
    Dim total = dim_add(t, dim_symbol(symbols, "P"));
    Dim rows = dim_multiply(n, t);
    assert_same(dim_floor_divide(dim_scale(rows, 384), dim_scale(rows, 64)), dim_of(6), *state);
    assert_same(dim_floor_divide(dim_scale(dim_multiply(n, total), 64), dim_scale(total, 8)),
                dim_scale(n, 8), *state);
    assert_same(dim_min(t, dim_of(INT64_MAX)), t, *state);
    assert_same(dim_min(t, dim_of(INT64_MAX - 1)), t, *state);
    assert_same(dim_max(dim_offset(t, -INT64_MAX), dim_of(0)), dim_of(0), *state);
    assert_same(dim_min(dim_min(t, dim_of(512)), dim_of(64)), dim_min(dim_of(64), t), *state);
    assert_same(dim_min(total, t), t, *state);
    assert_string_equal(dim_text(dim_offset(dim_scale(n, 2), 1), *state), "2*N + 1");
    Dim phrase = dim_symbol(symbols, "past + T");
    assert_string_equal(dim_text(phrase, *state), "past + T");
    assert_string_equal(dim_text(dim_scale(phrase, 2), *state), "2*\"past + T\"");
}

static void broadcasts_have_one_form(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim a = dim_symbol(symbols, "A");
    Dim b = dim_symbol(symbols, "B");
    Dim c = dim_symbol(symbols, "C");
    assert_same(dim_broadcast(dim_min(a, dim_of(512)), a), a, *state);
    assert_same(dim_broadcast(dim_add(a, b), dim_min(dim_add(a, b), dim_of(9))), dim_add(a, b),
                *state);
    assert_same(dim_broadcast(b, dim_broadcast(a, b)), dim_broadcast(b, a), *state);
    assert_same(dim_broadcast(dim_broadcast(a, c), dim_broadcast(b, a)),
                dim_broadcast(c, dim_broadcast(a, b)), *state);
    assert_same(dim_broadcast(a, dim_scale(b, 2)), dim_scale(b, 2), *state);
    Dim half = over(dim_offset(a, 1), 2), less = dim_offset(half, -1);
    assert_same(dim_broadcast(half, dim_min(half, dim_of(1))), half, *state);
    assert_same(dim_broadcast(dim_max(less, dim_of(0)), less), less, *state);
}

static void strided_sizes_merge(void **state) {
    Dim t = dim_symbol(symbols_create(*state), "T");
    Dim half = dim_offset(over(dim_offset(t, -1), 2), 1);
    assert_same(half, dim_ceil_divide(t, dim_of(2)), *state);
    assert_same(dim_offset(over(dim_offset(half, -1), 2), 1), dim_ceil_divide(t, dim_of(4)),
                *state);
    assert_int_equal(dim_compare_equal(half, dim_subtract(t, over(t, 2))), TRUTH_YES);
    assert_int_equal(dim_compare_equal(half, over(t, 2)), TRUTH_UNKNOWN);
    assert_int_equal(dim_compare_less(t, half), TRUTH_NO);
}

static void regular_tables_become_arithmetic(void **state) {
    Dim index = dim_loop(symbols_create(*state), 0, dim_of(6));
    assert_same(dim_table((int64_t[]){7, 5, 3, 1, -1, -3}, 6, index),
                dim_offset(dim_scale(index, -2), 7), *state);
    assert_same(dim_table((int64_t[]){0, 0, 0, 1, 1, 1}, 6, index), over(index, 3), *state);
    assert_int_equal(dim_node(dim_table((int64_t[]){0, 0, 0, 1, 1, 2}, 6, index)).kind, DIM_TABLE);
}

static void a_size_may_be_zero(void **state) {
    Dim t = dim_symbol(symbols_create(*state), "T");
    assert_int_equal(dim_compare_less(dim_of(0), t), TRUTH_UNKNOWN);
    assert_int_equal(dim_compare_equal(t, dim_scale(t, 2)), TRUTH_UNKNOWN);
    assert_false(dim_is_constant(dim_min(t, dim_of(1))));
}

static void growth_is_capped(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim dim = dim_symbol(symbols, "T");
    for (int step = 0; step < 400; step++) {
        Dim other = dim_fresh_size(symbols);
        dim = step % 2 ? dim_multiply(dim, dim_add(dim, other))
                       : dim_max(dim_modulo(dim, other), over(dim, 3));
    }
    assert_true(strlen(dim_text(dim, *state)) < 100000);
}

enum { TRIALS = 1000, SIZES = 2, VARIABLES = SIZES + 3, POINTS = 40, EXPRESSIONS = 24 };

/* A Dim beside the values that plain arithmetic gives it at each point. */
typedef struct Sample {
    Dim dim;
    int64_t values[POINTS];
    bool undefined[POINTS];
} Sample;

typedef struct Trial {
    Random random;
    int count, point;
    Sample samples[VARIABLES + EXPRESSIONS];
} Trial;

static Sample constant_sample(int64_t value) {
    Sample sample = {.dim = dim_of(value)};
    for (int point = 0; point < POINTS; point++)
        sample.values[point] = value;
    return sample;
}

static const int64_t entries[] = {3, 0, 7, 7, 1};

typedef enum Step { ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO, MIN, MAX, BROADCAST, TABLE } Step;

static Dim apply_symbolic(Step step, Dim a, Dim b) {
    static Dim (*const operations[])(Dim, Dim) = {dim_add,          dim_subtract, dim_multiply,
                                                  dim_floor_divide, dim_modulo,   dim_min,
                                                  dim_max,          dim_broadcast};
    return step == TABLE ? dim_table(entries, COUNT_OF(entries), a) : operations[step](a, b);
}

static int64_t apply_plain(Step step, int64_t a, int64_t b) {
    int64_t quotient = b ? (int64_t)floor((double)a / (double)b) : 0;
    int64_t results[] = {a + b,
                         a - b,
                         a * b,
                         quotient,
                         a - b * quotient,
                         integer_min(a, b),
                         integer_max(a, b),
                         a == 1 ? b : a,
                         entries[integer_clamp(a, 0, COUNT_OF(entries) - 1)]};
    return results[step];
}

static Sample combine(Step step, const Sample *a, const Sample *b) {
    Sample result = {.dim = apply_symbolic(step, a->dim, b->dim)};
    bool divides = step == DIVIDE || step == MODULO;
    for (int point = 0; point < POINTS; point++) {
        int64_t x = a->values[point];
        int64_t y = b->values[point];
        int64_t value = apply_plain(step, x, y);
        result.undefined[point] =
            a->undefined[point] || b->undefined[point] || llabs(value) > 1000000 ||
            (divides && (y == 0 || (y < 0 && !dim_is_constant(b->dim) && dim_loops(a->dim)))) ||
            (step == BROADCAST && (x < 0 || y < 0 || (x != y && x != 1 && y != 1)));
        result.values[point] = result.undefined[point] ? 0 : value;
    }
    return result;
}

static Sample pick(Trial *trial, int constant_percent) {
    static const int64_t constants[] = {-3, -1, 1, 2, 2, 3, 4, 4, 6, 12};
    if (random_between(&trial->random, 0, 99) < constant_percent)
        return constant_sample(
            constants[random_between(&trial->random, 0, COUNT_OF(constants) - 1)]);
    return trial->samples[random_between(&trial->random, 0, trial->count - 1)];
}

static void add_variables(Trial *trial, Symbols *symbols) {
    for (; trial->count < SIZES; trial->count++) {
        Sample *size = &trial->samples[trial->count];
        size->dim = dim_fresh_size(symbols);
        for (int point = 0; point < POINTS; point++)
            size->values[point] = random_between(&trial->random, 0, point < POINTS / 2 ? 3 : 13);
    }
    Sample extents[VARIABLES - SIZES];
    for (int loop = 0; loop < COUNT_OF(extents); loop++) {
        Sample a = pick(trial, 60);
        Sample b = pick(trial, 70);
        extents[loop] = combine(random_between(&trial->random, ADD, MULTIPLY), &a, &b);
    }
    for (int loop = 0; loop < COUNT_OF(extents); loop++) {
        Sample *variable = &trial->samples[trial->count++];
        variable->dim = dim_loop(symbols, loop, extents[loop].dim);
        for (int point = 0; point < POINTS; point++) {
            int64_t extent = extents[loop].values[point];
            variable->undefined[point] = extent <= 0;
            variable->values[point] = random_between(&trial->random, 0, integer_max(extent, 1) - 1);
        }
    }
}

static Dim value_at_point(void *user, Dim variable) {
    const Trial *trial = user;
    int found = 0;
    while (found < VARIABLES && !dim_equal(trial->samples[found].dim, variable))
        found++;
    return found < VARIABLES ? dim_of(trial->samples[found].values[trial->point]) : variable;
}

static void assert_truth(Truth truth, bool holds) {
    assert_int_not_equal(truth, holds ? TRUTH_NO : TRUTH_YES);
}

static void check(Trial *trial, const Sample *sample, const Sample *other, Arena *arena) {
    Truth equal = dim_compare_equal(sample->dim, other->dim);
    Truth less = dim_compare_less(sample->dim, other->dim);
    for (trial->point = 0; trial->point < POINTS; trial->point++) {
        int64_t expected = sample->values[trial->point];
        if (sample->undefined[trial->point])
            continue;
        Dim value = dim_substitute(sample->dim, value_at_point, trial);
        if (dim_is_constant(value) && value.constant != expected)
            fail_msg("%s is not %ld", dim_text(sample->dim, arena), (long)expected);
        assert_true(dim_lowest(sample->dim) <= expected && expected <= dim_highest(sample->dim));
        if (other->undefined[trial->point])
            continue;
        assert_truth(equal, expected == other->values[trial->point]);
        assert_truth(less, expected < other->values[trial->point]);
    }
}

static void random_expressions_keep_their_values(void **state) {
    static const Step steps[] = {ADD,    ADD,    ADD,    SUBTRACT, MULTIPLY, MULTIPLY,  DIVIDE,
                                 DIVIDE, MODULO, MODULO, MIN,      MAX,      BROADCAST, TABLE};
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        Arena *arena = arena_create(*state);
        Trial *trial = ARENA_NEW(arena, Trial);
        trial->random.state = seed;
        add_variables(trial, symbols_create(arena));
        while (trial->count < COUNT_OF(trial->samples)) {
            Step step = steps[random_between(&trial->random, 0, COUNT_OF(steps) - 1)];
            Sample a = pick(trial, 5);
            Sample b = pick(trial, step >= MULTIPLY ? 65 : 20);
            Sample other = pick(trial, 10);
            Sample result = combine(step, &a, &b);
            check(trial, &result, &other, arena);
            trial->samples[trial->count++] = result;
        }
        arena_destroy(arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(shape_arithmetic_of_exporters_simplifies),
        ARENA_TEST(broadcasts_have_one_form),
        ARENA_TEST(strided_sizes_merge),
        ARENA_TEST(regular_tables_become_arithmetic),
        ARENA_TEST(a_size_may_be_zero),
        ARENA_TEST(growth_is_capped),
        ARENA_TEST(random_expressions_keep_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
