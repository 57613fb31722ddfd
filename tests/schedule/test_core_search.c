#include "support/testing.h"

#include "base/integer.h"
#include "base/random.h"
#include "schedule/core_search.h"

enum { K, C, OY, OX, FY, FX, LOOP_COUNT };

static void a_window_counts_its_distinct_elements(void **state) {
    (void)state;
    Random random = {1};
    for (int round = 0; round < 300; round++) {
        NestWindow window = {0, 1, random_between(&random, 1, 5), random_between(&random, 1, 5),
                             99};
        if (integer_common_divisor(window.stride, window.dilation) > 1)
            continue;
        int64_t positions = random_between(&random, 1, 7);
        int64_t taps = random_between(&random, 1, 7);
        uint64_t touched = 0;
        for (int64_t point = 0; point < positions * taps; point++)
            touched |= UINT64_C(1)
                       << (point / taps * window.stride + point % taps * window.dilation);
        NestOperand operand = {.window_count = 1, .windows = {window}};
        assert_int_equal(nest_footprint(&operand, (double[]){(double)positions, (double)taps}),
                         __builtin_popcountll(touched));
    }
}

static Nest random_convolution(Random *random) {
    int64_t side = random_between(random, 2, 20);
    int64_t taps = random_between(random, 0, 1) * 2 + 1;
    return (Nest){
        LOOP_COUNT,
        16,
        {random_between(random, 1, 96), random_between(random, 1, 96), side, side, taps, taps},
        {{8, 1U << C, 2, {{OY, FY, 1, 1, side}, {OX, FX, 1, 1, side}}},
         {.bits = 8, .plain = 1U << K | 1U << C | 1U << FY | 1U << FX},
         {.bits = 8, .plain = 1U << K | 1U << OY | 1U << OX}}};
}

/* Chips use the quick search, and it must not be what decides between their schedules. */
static void the_quick_search_comes_close_to_trying_every_order(void **state) {
    Error error = {0};
    const Core *core = core_read(yaml_read("examples/accelerators/cores/array_16x16.yaml",
                                           YAML_REPEATS_FAIL, *state, &error),
                                 &(Text){.arena = *state}, *state, &error);
    assert_non_null(core);
    CoreRules rules = {.given_axes = 3, .factors = {[0][K] = 16, [1][C] = 16}};
    Random random = {3};
    enum { ROUNDS = 30 };
    double excess = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Nest nest = random_convolution(&random);
        Hierarchy hierarchy = hierarchy_create(core, &nest, NULL, 0);
        CoreCost costs[2];
        for (int is_thorough = 0; is_thorough < 2; is_thorough++)
            assert_true(
                core_search(&(CoreProblem){&nest, &hierarchy, &rules, OBJECTIVE_EDP, is_thorough},
                            &costs[is_thorough]));
        double ratio = costs[0].cycles * costs[0].energy / (costs[1].cycles * costs[1].energy);
        assert_true(ratio >= 1 && costs[1].cycles >= nest_work(&nest) / 256);
        excess += (ratio - 1) / ROUNDS;
    }

    assert_true(excess < 0.05);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_counts_its_distinct_elements),
        ARENA_TEST(the_quick_search_comes_close_to_trying_every_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
