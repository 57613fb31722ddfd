/* Winograd's minimal filtering F(m x m, 3 x 3), for m = 2 and 4: y = A' [(G w G') * (B' x B)] A on
 * tiles of (m + 2) x (m + 2) inputs, which makes a matrix product of each position in a tile.
 * Private to src/kernels.
 *
 * The points are 0, 1, -1 and infinity for m = 2, and 0, +-NEAR, +-FAR and infinity for m = 4,
 * which round far less than the customary 1 and 2. */
#pragma once

#include "kernels/convolution_method.h"

#define WINOGRAD_NEAR 0.625F
#define WINOGRAD_FAR 1.5F

enum { WINOGRAD_LARGEST_SIDE = 6 };

/* The first output of a tile. A dilated convolution's tiles take every dilation-th one. */
typedef struct WinogradTile {
    int64_t image, y, x;
} WinogradTile;

/* Position p of tile t starts at data[t * tile_stride + p * position_stride], on a whole vector. */
typedef struct WinogradValues {
    float *data;
    int64_t tile_stride, position_stride;
} WinogradValues;

typedef struct WinogradKernels {
    /* `zeros` has as many as the input has channels. */
    void (*transform_inputs)(const Convolution *convolution, const WinogradTile *tiles,
                             int64_t count, const float *zeros, WinogradValues target);
    /* For at most four vectors of the output's channels; applies the tail. */
    void (*transform_outputs)(const Convolution *convolution, const WinogradTile *tiles,
                              int64_t count, WinogradValues source, int64_t column, int64_t columns);
} WinogradKernels;

KERNEL_DECLARE(WinogradKernels, winograd_kernels);
