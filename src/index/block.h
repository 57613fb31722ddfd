/* Copies a two-dimensional block of items between any strides. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A transposed block of at most this size stays in the first-level cache. */
enum { BLOCK_TILE_BYTES = 16384 };

/* Steps are in bytes. */
typedef struct Block {
    int64_t rows, columns;
    int64_t source_row, source_column, target_row, target_column;
} Block;

/* `source` is NULL for zeros. */
void block_copy(char *target, const char *source, Block block, size_t item_size);
