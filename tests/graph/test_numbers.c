#include "support/testing.h"

#include "base/random.h"
#include "graph/numbers.h"

enum { COUNT = 601 };

/* At an odd address, written backwards so that a store which spills into a neighbour shows. */
static void every_type_returns_what_it_holds(void **state) {
    Random random = {1};
    for (ElementType element = ELEMENT_FLOAT; element < ELEMENT_TYPE_COUNT; element++) {
        if (!element_is(element, CLASS_NUMBER | CLASS_BOOL))
            continue;
        char *memory = arena_allocate(*state, element_storage(element, COUNT) + 1, 1);
        Tensor *tensor = tensor_wrap(*state, element, &(int64_t){COUNT}, 1, memory + 1);
        bool is_real = element_is(element, CLASS_REAL);
        int64_t held[COUNT];
        for (int i = COUNT - 1; i >= 0; i--) {
            const int64_t choices[] = {is_real ? 1 : element_lowest(element),
                                       is_real ? 2 : element_highest(element), is_real ? 4 : 1};
            held[i] = choices[random_between(&random, 0, 2)];
            tensor_set_integer(tensor, i, held[i]);
        }
        assert_memory_equal(tensor_integers(tensor, *state), held, sizeof held);
        double reals[COUNT / 2];
        tensor_load_reals(tensor, COUNT - 1, -2, COUNT / 2, reals);
        for (int i = 0; i < COUNT / 2; i++)
            assert_true(reals[i] == (double)held[COUNT - 1 - 2 * i]);
    }
}

static int64_t stored(Arena *arena, ElementType element, double real) {
    Tensor *tensor = tensor_create(arena, element, NULL, 0);
    tensor_set_real(tensor, 0, real);
    return tensor_integer(tensor, 0);
}

static void every_real_has_an_integer(void **state) {
    assert_int_equal(stored(*state, ELEMENT_INT32, -2.9), -2);
    assert_int_equal(stored(*state, ELEMENT_INT32, NAN), 0);
    assert_int_equal(stored(*state, ELEMENT_INT32, -INFINITY), INT32_MIN);
    assert_int_equal(stored(*state, ELEMENT_INT64, 1e300), INT64_MAX);
    assert_int_equal(stored(*state, ELEMENT_UINT64, 0x1p63), UINT64_C(1) << 63);
    assert_int_equal(stored(*state, ELEMENT_BOOL, 0.25), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_type_returns_what_it_holds),
        ARENA_TEST(every_real_has_an_integer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
