#include "base/rope.h"

#include <string.h>

void rope_append(Rope *rope, const void *data, size_t size) {
    if (size == 0)
        return;
    LIST_PUSH(rope->arena, &rope->pieces, (Bytes){data, size});
    rope->size += size;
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
        memcpy(data + size, piece->data, piece->size);
        size += piece->size;
    }
    return (Bytes){data, size};
}
