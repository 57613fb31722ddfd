/* Growable arrays in an arena. A zeroed list is empty. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

#define LIST(Item)                                                                                 \
    struct {                                                                                       \
        Item *items;                                                                               \
        int count, capacity;                                                                       \
    }

/* Appends the item, which must not itself change the list. Earlier items may move. */
#define LIST_PUSH(arena, list, ...)                                                                \
    do {                                                                                           \
        if ((list)->count >= (list)->capacity)                                                     \
            (list)->items = list_grow(arena, (list)->items, (list)->count, &(list)->capacity,      \
                                      sizeof *(list)->items);                                      \
        (list)->items[(list)->count] = (__VA_ARGS__);                                              \
        (list)->count++;                                                                           \
    } while (0)

/* Visits a pointer to each item. The list must not grow meanwhile. */
#define LIST_EACH(item, list)                                                                      \
    for (__typeof__(*(list)->items) *item = (list)->items;                                         \
         item && item < (list)->items + (list)->count; item++)

void *list_grow(Arena *arena, const void *items, int count, int *capacity, size_t item_size);

/* Bytes that belong to someone else, at any alignment. */
typedef struct Bytes {
    const uint8_t *data;
    size_t size;
} Bytes;
