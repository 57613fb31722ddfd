#include "export/nest.h"

#include "base/integer.h"
#include "export/tabulate.h"
#include "index/linear.h"

#include <stdlib.h>
#include <string.h>

typedef LIST(Dim) Indices;

bool index_step(Dim index, int loop, int64_t *step) {
    Linear linear;
    index_linear_form(index, &linear);
    *step = linear.steps[loop].constant;
    return !(dim_loops(linear.rest) >> loop & 1) && dim_is_constant(linear.steps[loop]);
}

static Indices indices_of(const Nest *nest, Arena *arena) {
    Indices indices = {0};
    LIST_PUSH(arena, &indices, nest->target->dims[0]);
    Scalars parts = scalar_parts(nest->value, arena);
    LIST_EACH (part, &parts)
        if ((*part)->dim_count && dim_loops((*part)->dims[0]))
            LIST_PUSH(arena, &indices, (*part)->dims[0]);
    return indices;
}

void nest_renumber(Pool *pool, Nest *nest, const NestLoop *loops, int count, const Dim *values) {
    nest->target = scalar_substitute(pool, nest->target, values, nest->count);
    nest->value = scalar_substitute(pool, nest->value, values, nest->count);
    memmove(nest->loops, loops, (size_t)count * sizeof *loops);
    nest->count = count;
}

/* Cuts loops where that turns a division in an index into a stride, and drops those of extent 1. */
static void split_loops(Pool *pool, Nest *nest) {
    IndexMap map = {.arena = pool->arena, .symbols = pool->symbols};
    for (int loop = 0; loop < nest->count; loop++)
        LIST_PUSH(pool->arena, &map.loops, (Loop){.extent = dim_of(nest->loops[loop].extent)});
    Indices indices = indices_of(nest, pool->arena);
    Digits digits;
    index_map_split_loops(&map, NULL, indices.items, indices.count, &digits);
    NestLoop loops[MAX_LOOPS];
    for (int digit = 0; digit < digits.count; digit++)
        loops[digit] = (NestLoop){nest->loops[digits.loops[digit]].role,
                                  .extent = digits.extents[digit].constant};
    nest_renumber(pool, nest, loops, digits.count, digits.values);
}

/* How far one step along the loop moves in memory: in the result, or in what a reduction reads. */
static int64_t loop_stride(const Nest *nest, int loop, Arena *arena) {
    const Scalar *mover = nest->loops[loop].role == ROLE_OUTER ? nest->target : nest->value;
    Scalars loads = scalar_loads(mover, arena);
    int64_t stride = 0;
    LIST_EACH (load, &loads) {
        int64_t step = 0;
        if ((*load)->array->role != ARRAY_CONSTANT)
            stride = index_step((*load)->dims[0], loop, &step) ? integer_max(stride, llabs(step))
                                                               : INT64_MAX;
    }
    return stride;
}

static void sort_loops(Pool *pool, Nest *nest) {
    int64_t strides[MAX_LOOPS];
    for (int loop = 0; loop < nest->count; loop++)
        strides[loop] = loop_stride(nest, loop, pool->arena);
    NestLoop loops[MAX_LOOPS];
    Dim values[MAX_LOOPS];
    for (int loop = 0; loop < nest->count; loop++) {
        int place = 0;
        for (int other = 0; other < nest->count; other++) {
            int lead = (int)nest->loops[loop].role - (int)nest->loops[other].role;
            place += lead ? lead > 0
                          : strides[other] > strides[loop] ||
                                (strides[other] == strides[loop] && other < loop);
        }
        loops[place] = nest->loops[loop];
        values[loop] = dim_loop(pool->symbols, place, dim_of(loops[place].extent));
    }
    nest_renumber(pool, nest, loops, nest->count, values);
}

static bool runs_into_next(const Nest *nest, int loop, const Indices *indices) {
    if (nest->loops[loop].role != nest->loops[loop + 1].role)
        return false;
    LIST_EACH (index, indices) {
        int64_t outer = 0, inner = 0;
        if (!index_step(*index, loop, &outer) || !index_step(*index, loop + 1, &inner) ||
            outer != inner * nest->loops[loop + 1].extent)
            return false;
    }
    return true;
}

static void merge_loops(Pool *pool, Nest *nest) {
    Indices indices = indices_of(nest, pool->arena);
    NestLoop loops[MAX_LOOPS];
    Dim values[MAX_LOOPS] = {0};
    int count = 0;
    int64_t extent = 1;
    for (int loop = 0; loop < nest->count; loop++) {
        extent *= nest->loops[loop].extent;
        if (loop + 1 < nest->count && runs_into_next(nest, loop, &indices))
            continue;
        loops[count] = (NestLoop){nest->loops[loop].role, .extent = extent};
        values[loop] = dim_loop(pool->symbols, count++, dim_of(extent));
        extent = 1;
    }
    nest_renumber(pool, nest, loops, count, values);
}

/* A table is worth its room if it is little larger than the weights that it replaces. */
static const Scalar *pack_weights(Pool *pool, Scalar *part, void *user) {
    (void)user;
    const Scalar *made = scalar_make(pool, part);
    bool packs = made->kind == SCALAR_LOAD && made->is_known &&
                 scalar_point_count(pool, made) <= array_count(made->array) * 5 / 4 + 32;
    return packs ? scalar_tabulate(pool, made) : made;
}

Nest nest_of_step(Pool *pool, const Step *step, bool has_vectors) {
    const Scalar *reduction = step->value->reduction;
    Nest nest = {.count = MOST_LOOPS,
                 .target = scalar_by_positions(pool, step->target),
                 .value = scalar_by_positions(pool, step->value)};
    for (int loop = 0; loop < MOST_LOOPS; loop++) {
        int inner = loop - FIRST_REDUCING;
        nest.loops[loop] = (NestLoop){inner < 0 ? ROLE_OUTER : ROLE_REDUCING, .extent = 1};
        if (loop < step->shape.rank)
            nest.loops[loop].extent = step->shape.dims[loop].constant;
        else if (reduction && inner >= 0 && inner < reduction->dim_count)
            nest.loops[loop].extent = reduction->dims[inner].constant;
    }
    split_loops(pool, &nest);
    sort_loops(pool, &nest);
    merge_loops(pool, &nest);
    if (nest.value->reduction)
        nest_tile(pool, &nest, has_vectors, step->target->array->shares);
    nest.value = scalar_rewrite(pool, nest.value, pack_weights, NULL);
    return nest;
}
