#include "base/table.h"

#include <stdint.h>
#include <string.h>
#include <xxhash.h>

typedef struct TableEntry {
    const void *key; /* NULL in a free entry */
    size_t size;
    uint64_t hash;
    void *value;
} TableEntry;

static TableEntry *probe(const Table *table, const void *key, size_t size, uint64_t hash) {
    for (size_t position = hash;; position++) {
        TableEntry *entry = &table->entries[position & (table->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->size == size &&
                            (!size || !memcmp(entry->key, key, size))))
            return entry;
    }
}

static void grow(Table *table) {
    Table old = *table;
    size_t capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = ARENA_ARRAY(table->arena, TableEntry, capacity);
    table->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++) {
        const TableEntry *entry = &old.entries[i];
        if (entry->key)
            *probe(table, entry->key, entry->size, entry->hash) = *entry;
    }
}

void *table_get(const Table *table, const void *key, size_t size) {
    return table->count ? probe(table, key, size, XXH3_64bits(key, size))->value : NULL;
}

void **table_slot(Table *table, const void *key, size_t size) {
    if (2 * table->count >= table->capacity)
        grow(table);
    uint64_t hash = XXH3_64bits(key, size);
    TableEntry *entry = probe(table, key, size, hash);
    if (!entry->key) {
        *entry = (TableEntry){arena_copy(table->arena, key, size, 1), size, hash, NULL};
        table->count++;
    }
    return &entry->value;
}

void *table_get_name(const Table *table, const char *name) {
    return table_get(table, name, strlen(name));
}

void **table_name_slot(Table *table, const char *name) {
    return table_slot(table, name, strlen(name));
}

void *table_get_pointer(const Table *table, const void *pointer) {
    return table_get(table, &pointer, sizeof pointer);
}

void **table_pointer_slot(Table *table, const void *pointer) {
    return table_slot(table, &pointer, sizeof pointer);
}
