/* Interpolating an image at one point. */
#pragma once

#include "ops/operands.h"

/* The positions along one axis that make a sample, all inside the image. */
typedef struct Taps {
    int count;
    int64_t sources[4];
    double weights[4];
} Taps;

/* Linear interpolation, with the edge repeated outside the image. */
Taps taps_clamped(double x, int64_t size);

/* The sample that one Taps for each axis describes. */
double taps_sum(const Taps *taps, const int64_t *dims, int rank, const double *image);
