#include "index/view.h"

#include "index/compose.h"
#include "index/linear.h"

const Access *view_sole_access(const IndexMap *map) {
    if (!map->is_view || map->accesses.count != 1 || map->loops.count != map->rank)
        return NULL;
    return map->accesses.items[0]->input == INPUT_ZERO ? NULL : map->accesses.items[0];
}

/* Whether the access reads `index` of its input. */
static bool reads(const IndexMap *map, const Access *access, const Dim *index) {
    return index_map_is_empty(map) ||
           index_map_agree(map, access_position(access),
                           index_flatten(index, &access->shape, 0, access->shape.rank));
}

bool view_is_identity(const IndexMap *map) {
    const Access *access = view_sole_access(map);
    if (!access || access->shape.rank != map->rank)
        return false;
    for (int axis = 0; axis < map->rank; axis++)
        if (!dim_same(access->shape.dims[axis], map->loops.items[axis].extent))
            return false;
    Dim variables[MAX_RANK];
    index_map_variables(map, variables);
    return reads(map, access, variables);
}

bool view_is_reshape(const IndexMap *map) {
    const Access *access = view_sole_access(map);
    Shape output = index_map_output_shape(map);
    if (!access || !dim_same(shape_count(&access->shape), shape_count(&output)))
        return false;
    Dim variables[MAX_RANK];
    index_map_variables(map, variables);
    return index_map_is_empty(map) ||
           index_map_agree(map, access_position(access),
                           index_flatten(variables, &output, 0, map->rank));
}

bool view_is_permutation(const IndexMap *map, int *permutation) {
    const Access *access = view_sole_access(map);
    if (!access || access->shape.rank != map->rank)
        return false;
    unsigned placed = 0;
    int next_unit = 0;
    for (int axis = 0; axis < map->rank; axis++) {
        int loop = dim_loop_number(access->index[axis]);
        if (dim_is(access->shape.dims[axis], 1)) {
            while (next_unit < map->rank && !dim_is(map->loops.items[next_unit].extent, 1))
                next_unit++;
            loop = next_unit++;
        }
        if (loop < 0 || loop >= map->rank || (placed >> loop & 1) ||
            !dim_same(access->shape.dims[axis], map->loops.items[loop].extent))
            return false;
        placed |= 1U << loop;
        permutation[loop] = axis;
    }
    return true;
}

bool view_is_slice(const IndexMap *map, Dim *starts, int64_t *steps) {
    const Access *access = view_sole_access(map);
    if (!access || access->shape.rank != map->rank)
        return false;
    for (int axis = 0; axis < map->rank; axis++) {
        Linear linear;
        Dim index = access->index[axis];
        uint64_t own = dim_is(map->loops.items[axis].extent, 1) ? 0 : UINT64_C(1) << axis;
        if (dim_loops(index) != own || !index_linear_form(index, &linear) ||
            !dim_is_constant(linear.steps[axis]))
            return false;
        starts[axis] = linear.offset;
        steps[axis] = own ? linear.steps[axis].constant : 1;
    }
    return true;
}

bool view_is_broadcast(const IndexMap *map) {
    const Access *access = view_sole_access(map);
    if (!access || access->shape.rank > map->rank)
        return false;
    Dim index[MAX_RANK];
    for (int axis = 0; axis < access->shape.rank; axis++) {
        int loop = axis + map->rank - access->shape.rank;
        Dim size = access->shape.dims[axis];
        Dim extent = map->loops.items[loop].extent;
        if (!dim_is(size, 1) && !dim_same(size, extent) &&
            !(dim_node(extent).kind == DIM_BROADCAST &&
              dim_equal(dim_broadcast(size, extent), extent)))
            return false;
        index[axis] = index_broadcast(index_map_variable(map, loop), extent, size);
    }
    return reads(map, access, index);
}
