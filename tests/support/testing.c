#include "support/testing.h"

int testing_create_arena(void **state) {
    *state = arena_create(NULL);
    return 0;
}

int testing_destroy_arena(void **state) {
    arena_destroy(*state);
    return 0;
}
