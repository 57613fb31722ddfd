#include "base/list.h"

#include <limits.h>
#include <string.h>

void *list_grow(Arena *arena, const void *items, int count, int *capacity, size_t item_size) {
    if (count > INT_MAX / 2)
        arena_out_of_memory();
    int grown = count < 2 ? 4 : 2 * count;
    void *larger = arena_reserve(arena, grown, item_size);
    *capacity = grown;
    return count ? memcpy(larger, items, count * item_size) : larger;
}
