/* Winograd's minimal filtering F(4 x 4, 3 x 3): y = A' [(G w G') * (B' x B)] A on tiles of 6 x 6
 * inputs, which makes a matrix product of each position in a tile. Any other filter is cut into
 * pieces of 3 x 3, which count as more input channels. Private to src/kernels.
 *
 * G w G' is four times the size of w, and reading it from memory would take longer than the
 * products do. So it is never stored, but made in the nearest cache as it is needed. */
#pragma once

#include "kernels/convolution_method.h"

enum {
    WINOGRAD_TILE = 4,
    WINOGRAD_SIDE = WINOGRAD_TILE + 2,
    WINOGRAD_POSITIONS = WINOGRAD_SIDE * WINOGRAD_SIDE,
    WINOGRAD_VECTORS = 2, /* in a panel's row; its rows are [input channel][piece][tap] */
    WINOGRAD_MOST_TILES = 64,
};

/* A piece takes every stride-th tap, so that it moves by one of the inputs that it reads. */
static inline int64_t winograd_pieces_along(const ConvolutionAxis *axis) {
    return axis->stride * integer_ceil_divide(axis->taps, 3 * axis->stride);
}

static inline int64_t winograd_pieces(const ConvolutionAxis *axes) {
    return axes[0].taps * winograd_pieces_along(&axes[1]) * winograd_pieces_along(&axes[2]);
}

/* Stores the piece's first tap along each axis. Its last ones may lie past the filter. */
void winograd_locate_piece(const ConvolutionAxis *axes, int64_t piece, int64_t *first_taps);

/* The first output of a tile. A dilated convolution's tiles take every dilation-th one. */
typedef struct WinogradTile {
    int64_t plane, y, x; /* planes are counted through batch and depth */
} WinogradTile;

/* Some tiles and one thread's memory for them. Each of the latter has, for every position, room for
 * one tile more than `count`, which keeps the positions out of each other's cache sets. */
typedef struct WinogradBlock {
    int64_t index, count;
    WinogradTile tiles[WINOGRAD_MOST_TILES];
    const float *zeros; /* as many as the input has channels */
    float *inputs;      /* [piece][vector of channels][position][tile][lane] */
    float *sums;        /* [position][tile][a panel's row] */
} WinogradBlock;

typedef struct WinogradKernels {
    void (*transform_inputs)(const Convolution *convolution, const WinogradBlock *block);
    /* Gives the block's outputs in the channels of one panel. */
    void (*run_panel)(const Convolution *convolution, const WinogradBlock *block, int64_t index);
} WinogradKernels;

KERNEL_DECLARE(WinogradKernels, winograd_kernels);
