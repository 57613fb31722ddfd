#include "base/rope.h"

#include <string.h>

void rope_append_piece(Rope *rope, RopePiece piece) {
    if (piece.bytes.size == 0)
        return;
    LIST_PUSH(rope->arena, &rope->pieces, piece);
    rope->size += piece.bytes.size;
}

void rope_append(Rope *rope, const void *data, size_t size) {
    rope_append_piece(rope, (RopePiece){.bytes = {data, size}});
}

void rope_align(Rope *rope, size_t alignment) {
    static const uint8_t zeros[4096];
    while (rope->size % alignment) {
        size_t gap = alignment - rope->size % alignment;
        rope_append(rope, zeros, gap < sizeof zeros ? gap : sizeof zeros);
    }
}

Bytes rope_join(const Rope *rope, Arena *arena) {
    uint8_t *data = arena_reserve(arena, rope->size, 1);
    size_t size = 0;
    LIST_EACH (piece, &rope->pieces) {
        rope_piece_copy(*piece, data + size, arena);
        size += piece->bytes.size;
    }
    return (Bytes){data, size};
}

Bytes rope_piece_read(RopePiece piece, size_t offset, Arena *scratch) {
    if (!piece.maker)
        return (Bytes){piece.bytes.data + offset, piece.bytes.size - offset};
    arena_recycle(scratch);
    return piece.maker->make(piece.maker, offset, scratch);
}

void rope_piece_copy(RopePiece piece, void *target, Arena *arena) {
    Arena *scratch = arena_create(arena);
    for (size_t done = 0; done < piece.bytes.size;) {
        Bytes part = rope_piece_read(piece, done, scratch);
        memcpy((uint8_t *)target + done, part.data, part.size);
        done += part.size;
    }
    arena_destroy(scratch);
}
