/* A file's contents as a list of pieces, so that weights reach the output without a copy. */
#pragma once

#include "base/list.h"

typedef struct Rope {
    Arena *arena; /* `(Rope){.arena = arena}` is empty */
    LIST(Bytes) pieces;
    size_t size;
} Rope;

/* The bytes are borrowed. */
void rope_append(Rope *rope, const void *data, size_t size);

/* Appends zeros up to a multiple of `alignment`. */
void rope_align(Rope *rope, size_t alignment);

/* All pieces in one new buffer. */
Bytes rope_join(const Rope *rope, Arena *arena);
