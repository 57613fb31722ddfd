/* The left operand of the paired kernel (see PANEL_PAIRED), a tile of rows at a time. */
#pragma once

#include "kernels/product.h"
#include "kernels/vector/vector.h"

enum {
    PAIRED_ROWS = VECTOR_LANES / 2, /* so that two sums for each row fill a vector */
    PAIRED_WIDTH = PAIRED_VECTORS * VECTOR_LANES,
    PAIRED_CHUNK = 3 * VECTOR_LANES,
};

typedef struct PairedTile {
    float terms[PAIRED_ROWS];  /* minus the sums of a0 a1 */
    float scales[PAIRED_ROWS]; /* that the results are multiplied by */
    bool plain;                /* a row is not finite or cannot be scaled, so do not pair */
    _Alignas(64) float chunks[][PAIRED_ROWS][3][VECTOR_LANES];
} PairedTile;

static inline size_t paired_tile_size(int64_t depth) {
    return sizeof(PairedTile) + integer_round_up(depth, PAIRED_CHUNK) * PAIRED_ROWS * sizeof(float);
}
