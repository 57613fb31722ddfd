/* Resize and Upsample work on one axis at a time: each output position is a weighted sum of a few
 * input positions. Every mode, old opsets included, comes down to the tables given here. */
#pragma once

#include "graph/operator.h"

typedef struct ResizeAxis {
    int64_t input_size, output_size;
    bool is_identity; /* the axis is left as it is, and has no tables */
    int64_t taps;     /* for each output position; 1 means a copy */
    int64_t *sources; /* [output_size][taps], all inside the input */
    double *weights;  /* [output_size][taps] */
    bool *outside;    /* NULL, or for each position whether it takes `extrapolation_value` */
} ResizeAxis;

/* The tables of one axis of an inferred node. False if they depend on what is not known. */
bool resize_axis(const Node *node, int axis, ResizeAxis *result, Arena *arena);

/* For those who do not run the node: also false if the axis is too long to be worth a table. */
bool resize_short_axis(const Node *node, int axis, ResizeAxis *result, Arena *arena);

/* Keys' cubic convolution kernel with the coefficient `a`, at a distance that is not negative. */
double cubic_weight(double distance, double a);
