/* A hash table from byte strings to pointers, in an arena. Keys are copied. */
#pragma once

#include "base/arena.h"

typedef struct Table {
    Arena *arena; /* `(Table){.arena = arena}` is an empty table */
    struct TableEntry *entries;
    size_t count, capacity;
} Table;

/* The value stored under the key, or NULL. */
void *table_get(const Table *table, const void *key, size_t size);

/* Where the key's value is stored, which starts as NULL. Valid until the next insertion. */
void **table_slot(Table *table, const void *key, size_t size);

/* The same, keyed by a string. */
void *table_get_name(const Table *table, const char *name);
void **table_name_slot(Table *table, const char *name);

/* The same, keyed by an address. */
void *table_get_pointer(const Table *table, const void *pointer);
void **table_pointer_slot(Table *table, const void *pointer);
