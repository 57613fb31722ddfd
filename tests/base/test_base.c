#include "support/testing.h"

#include "base/table.h"
#include "base/text.h"

static void count_release(void *count) {
    ++*(int *)count;
}

static bool ask_for_too_much(void *arena) {
    arena_allocate(arena_create(arena), SIZE_MAX / 2, 4);
    return true;
}

static void a_failed_allocation_unwinds_and_leaks_nothing(void **state) {
    Arena *arena = arena_create(*state);
    int released = 0;
    arena_defer(arena_create(arena), count_release, &released);
    Error error = {0};
    assert_false(arena_guard(ask_for_too_much, arena, &error));
    assert_string_equal(error.message, "out of memory");
    arena_destroy(arena);
    assert_int_equal(released, 1);
}

static void the_first_cause_stays_and_gains_places(void **state) {
    (void)state;
    Error error = {0};
    error_set(&error, "%d is not %d", 3, 4);
    error_set(&error, "a consequence");
    error_locate(&error, "node");
    error_locate(&error, "file");
    assert_string_equal(error.message, "file: node: 3 is not 4");
}

static void a_table_keeps_its_entries_as_it_grows(void **state) {
    Table table = {.arena = *state};
    static int values[1000];
    for (int i = 0; i < 1000; i++)
        *table_name_slot(&table, string_format(*state, "%d", i)) = &values[i];
    for (int i = 0; i < 1000; i++)
        assert_ptr_equal(table_get_name(&table, string_format(*state, "%d", i)), &values[i]);
    assert_null(table_get_name(&table, ""));
}

static void names_are_only_text(void **state) {
    assert_string_equal(string_printable(*state, "a\x1b[2J\n\xff\xc2\x9b\xe2\x82"),
                        "a\\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x82");
    assert_string_equal(string_quote(*state, "caf\xc3\xa9"), "\"caf\xc3\xa9\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_failed_allocation_unwinds_and_leaks_nothing),
        ARENA_TEST(the_first_cause_stays_and_gains_places),
        ARENA_TEST(a_table_keeps_its_entries_as_it_grows),
        ARENA_TEST(names_are_only_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
