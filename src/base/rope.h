/* A file's contents as a list of pieces, so that weights reach the output without a copy. */
#pragma once

#include "base/list.h"

/* Makes bytes only when they are written, so that they are never in memory all at once. */
typedef struct Maker {
    /* At least one of the bytes from `offset` on, which is 0 or where the last call ended. */
    Bytes (*make)(const struct Maker *maker, size_t offset, Arena *arena);
} Maker;

typedef struct RopePiece {
    Bytes bytes; /* without data if it has a maker */
    const Maker *maker;
} RopePiece;

typedef struct Rope {
    Arena *arena; /* `(Rope){.arena = arena}` is empty */
    LIST(RopePiece) pieces;
    size_t size;
} Rope;

/* The bytes are borrowed. */
void rope_append(Rope *rope, const void *data, size_t size);
void rope_append_piece(Rope *rope, RopePiece piece);

/* Appends zeros up to a multiple of `alignment`. */
void rope_align(Rope *rope, size_t alignment);

/* All pieces in one new buffer. */
Bytes rope_join(const Rope *rope, Arena *arena);

/* Some of the piece's bytes from `offset` on, which last until `scratch` is used for the next. */
Bytes rope_piece_read(RopePiece piece, size_t offset, Arena *scratch);

void rope_piece_copy(RopePiece piece, void *target, Arena *arena);
