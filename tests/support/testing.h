/* cmocka with the headers that it needs, and a fixture that gives each test an arena. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

int testing_create_arena(void **state);
int testing_destroy_arena(void **state);

/* A test whose `*state` is an Arena. */
#define ARENA_TEST(test)                                                                           \
    cmocka_unit_test_setup_teardown(test, testing_create_arena, testing_destroy_arena)
