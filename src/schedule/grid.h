/* A tensor cut along each axis into near-equal parts. Tiles are numbered in row-major order. */
#pragma once

#include "index/region.h"

typedef struct Grid {
    int rank;
    int parts[MAX_RANK];
    int64_t sizes[MAX_RANK];
} Grid;

/* One tile. */
static inline Grid grid_of_shape(const Shape *shape) {
    Grid grid = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        grid.parts[axis] = 1;
        grid.sizes[axis] = shape->dims[axis].constant;
    }
    return grid;
}

/* Saturates. */
int64_t grid_count(const Grid *grid);

/* Where a part begins, which for the part past the last is the size. */
int64_t grid_begin(const Grid *grid, int axis, int part);

/* The part that holds a position. */
int grid_part_at(const Grid *grid, int axis, int64_t position);

/* The tile's part along each axis. */
void grid_locate(const Grid *grid, int tile, int *parts);

Box grid_box(const Grid *grid, const int *parts);
