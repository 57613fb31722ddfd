#include "schedule/grid.h"

#include "base/integer.h"

int64_t grid_count(const Grid *grid) {
    int64_t count = 1;
    for (int axis = 0; axis < grid->rank; axis++)
        count = integer_multiply(count, grid->parts[axis]);
    return count;
}

/* The first `size % parts` parts are one longer than the others, as NumPy splits an array. */
int64_t grid_begin(const Grid *grid, int axis, int part) {
    int64_t size = grid->sizes[axis];
    return part * (size / grid->parts[axis]) + integer_min(part, size % grid->parts[axis]);
}

int grid_part_at(const Grid *grid, int axis, int64_t position) {
    int64_t length = grid->sizes[axis] / grid->parts[axis];
    int64_t longer = grid->sizes[axis] % grid->parts[axis];
    return (int)(position < longer * (length + 1) ? position / (length + 1)
                                                  : (position - longer) / length);
}

void grid_locate(const Grid *grid, int tile, int *parts) {
    for (int axis = grid->rank - 1; axis >= 0; axis--) {
        parts[axis] = tile % grid->parts[axis];
        tile /= grid->parts[axis];
    }
}

Box grid_box(const Grid *grid, const int *parts) {
    Box box = {0};
    for (int axis = 0; axis < grid->rank; axis++)
        box.ranges[axis] = range_between(grid_begin(grid, axis, parts[axis]),
                                         grid_begin(grid, axis, parts[axis] + 1));
    return box;
}
