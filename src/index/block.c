#include "index/block.h"

#include <stdbool.h>
#include <string.h>

/* Each such function is inlined with a constant item size, which makes a memcpy one move. */
#define FOR_CONSTANT_SIZE __attribute__((always_inline)) static inline

enum { VECTOR_BYTES = 16, DISTANT_BYTES = 1024 };

typedef uint8_t Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t Halves __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));

FOR_CONSTANT_SIZE void copy_items(char *target, const char *source, Block block, size_t size) {
    if (block.columns < 8 && block.rows > block.columns) /* the longer side is the inner loop */
        block = (Block){block.columns,    block.rows,          block.source_column,
                        block.source_row, block.target_column, block.target_row};
    for (int64_t row = 0; row < block.rows && block.columns; row++) {
        char *to = target + row * block.target_row;
        const char *from = source + row * block.source_row;
#pragma GCC unroll 4
        for (int64_t column = 0; column < block.columns; column++)
            memcpy(to + column * block.target_column, from + column * block.source_column, size);
    }
}

/* The items of both in turn. */
FOR_CONSTANT_SIZE void interleave(Vector a, Vector b, Vector *pair, size_t size) {
    if (size == 1) {
        pair[0] =
            __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        pair[1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
                                          30, 15, 31);
    } else if (size == 2) {
        pair[0] = (Vector)__builtin_shufflevector((Halves)a, (Halves)b, 0, 8, 1, 9, 2, 10, 3, 11);
        pair[1] = (Vector)__builtin_shufflevector((Halves)a, (Halves)b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        pair[0] = (Vector)__builtin_shufflevector((Words)a, (Words)b, 0, 4, 1, 5);
        pair[1] = (Vector)__builtin_shufflevector((Words)a, (Words)b, 2, 6, 3, 7);
    }
}

/* A square of one vector a side is transposed by a perfect shuffle for each bit of its side. */
FOR_CONSTANT_SIZE void transpose_square(char *target, const char *source, Block block,
                                        size_t size) {
    const int side = VECTOR_BYTES / (int)size;
    Vector lines[2][VECTOR_BYTES];
    int turn = 0;
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        memcpy(&lines[0][i], source + i * block.source_column, VECTOR_BYTES);
#pragma GCC unroll 4
    for (int bit = 0; bit < __builtin_ctz((unsigned)side); bit++, turn = 1 - turn)
#pragma GCC unroll 8
        for (int i = 0; i < side; i += 2)
            interleave(lines[turn][i / 2], lines[turn][(i + side) / 2], &lines[1 - turn][i], size);
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        memcpy(target + i * block.target_row, &lines[turn][i], VECTOR_BYTES);
}

FOR_CONSTANT_SIZE void copy_small_items(char *target, const char *source, Block block,
                                        size_t size) {
    const int64_t side = VECTOR_BYTES / (int64_t)size;
    bool transposes = block.source_row == (int64_t)size && block.target_column == (int64_t)size;
    int64_t rows = transposes ? block.rows / side * side : 0;
    int64_t columns = rows ? block.columns / side * side : 0;
    for (int64_t row = 0; row < rows; row += side)
        for (int64_t column = 0; column < columns; column += side)
            transpose_square(target + row * block.target_row + column * block.target_column,
                             source + row * block.source_row + column * block.source_column, block,
                             size);
    Block edge = block;
    edge.columns -= columns;
    if (edge.columns)
        copy_items(target + columns * block.target_column, source + columns * block.source_column,
                   edge, size);
    edge.columns = columns;
    edge.rows -= rows;
    if (edge.rows && edge.columns)
        copy_items(target + rows * block.target_row, source + rows * block.source_row, edge, size);
}

static void copy_strided(char *target, const char *source, Block block, size_t size) {
    if (size == 1)
        copy_small_items(target, source, block, 1);
    else if (size == 2)
        copy_small_items(target, source, block, 2);
    else if (size == 4)
        copy_small_items(target, source, block, 4);
    else if (size == 8)
        copy_items(target, source, block, 8);
    else if (size == 16)
        copy_items(target, source, block, 16);
    else
        copy_items(target, source, block, size);
}

/* Columns a multiple of DISTANT_BYTES apart evict each other, so each is first read whole. */
static void copy_staged(char *target, const char *source, Block block, size_t size) {
    char stage[BLOCK_TILE_BYTES];
    int64_t length = block.rows * (int64_t)size;
    for (int64_t column = 0; column < block.columns; column++)
        memcpy(stage + column * length, source + column * block.source_column, (size_t)length);
    block.source_column = length;
    copy_strided(target, stage, block, size);
}

void block_copy(char *target, const char *source, Block block, size_t item_size) {
    int64_t size = (int64_t)item_size;
    if (block.target_column == size && (!source || block.source_column == size)) {
        item_size *= (size_t)block.columns;
        block.columns = 1;
    }
    if (!source) {
        for (int64_t row = 0; row < block.rows; row++)
            for (int64_t column = 0; column < block.columns; column++)
                memset(target + row * block.target_row + column * block.target_column, 0,
                       item_size);
    } else if (block.source_row == size && block.source_column &&
               block.source_column % DISTANT_BYTES == 0 && block.columns > 1 &&
               block.rows * block.columns * size <= BLOCK_TILE_BYTES) {
        copy_staged(target, source, block, item_size);
    } else {
        copy_strided(target, source, block, item_size);
    }
}
