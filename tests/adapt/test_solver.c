#include "adapt/solver.h"
#include "base/random.h"
#include "support/testing.h"

static int64_t cost_of(const ChoiceProblem *problem, const int *chosen) {
    int64_t cost = 0;
    for (int i = 0; i < problem->variables.count; i++)
        cost += problem->variables.items[i].costs[chosen[i]];
    LIST_EACH (pair, &problem->pairs)
        cost += pair->costs[chosen[pair->first] * problem->variables.items[pair->second].count +
                            chosen[pair->second]];
    return cost;
}

static int64_t least_by_trying_all(const ChoiceProblem *problem, int *chosen, int variable) {
    if (variable == problem->variables.count)
        return cost_of(problem, chosen);
    int64_t least = INT64_MAX;
    for (int value = 0; value < problem->variables.items[variable].count; value++) {
        chosen[variable] = value;
        int64_t cost = least_by_trying_all(problem, chosen, variable + 1);
        least = cost < least ? cost : least;
    }
    return least;
}

static void test_small_problems_get_the_least_cost(void **state) {
    enum { MAX_VARIABLES = 7 };
    Random random = {1};
    for (int trial = 0; trial < 300; trial++) {
        ChoiceProblem problem = {.arena = *state};
        int count = (int)random_between(&random, 1, MAX_VARIABLES);
        for (int i = 0; i < count; i++) {
            choice_add_variable(&problem, (int)random_between(&random, 1, 4));
            for (int value = 0; value < problem.variables.items[i].count; value++)
                problem.variables.items[i].costs[value] = random_between(&random, 0, 9);
        }
        for (int64_t pairs = random_between(&random, 0, 14); pairs; pairs--) {
            int first = (int)random_between(&random, 0, count - 1);
            int second = (int)random_between(&random, 0, count - 1);
            int64_t *costs = choice_add_pair(&problem, first, second);
            int size = problem.variables.items[first].count * problem.variables.items[second].count;
            for (int entry = 0; entry < size; entry++)
                costs[entry] = random_between(&random, 0, 20);
        }
        Choices choices = choice_solve(&problem);
        assert_true(choices.is_least);
        assert_int_equal(choices.cost, cost_of(&problem, choices.chosen));
        assert_int_equal(choices.cost, least_by_trying_all(&problem, (int[MAX_VARIABLES]){0}, 0));
    }
}

/* Every pair is linked, which is far too wide. Only the hidden choices cost nothing. */
static void test_local_search_finds_a_planted_solution(void **state) {
    enum { VARIABLES = 24, VALUES = 5 };
    ChoiceProblem problem = {.arena = *state};
    for (int i = 0; i < VARIABLES; i++) {
        choice_add_variable(&problem, VALUES);
        for (int j = 0; j < i; j++) {
            int64_t *costs = choice_add_pair(&problem, i, j);
            for (int entry = 0; entry < VALUES * VALUES; entry++)
                costs[entry] = (entry / VALUES != i % VALUES) + (entry % VALUES != j % VALUES);
        }
    }
    Choices choices = choice_solve(&problem);
    assert_false(choices.is_least);
    assert_int_equal(choices.cost, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_small_problems_get_the_least_cost),
        ARENA_TEST(test_local_search_finds_a_planted_solution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
