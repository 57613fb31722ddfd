/* Finds the nodes that spell a view: one if one will do, and otherwise a Slice, a shuffle of the
 * digits of the loops by Reshape and Transpose, and an Expand. */
#include "optimize/view_plan.h"

#include "index/compose.h"
#include "index/linear.h"
#include "index/view.h"
#include "optimize/sizes.h"

#include <stdlib.h>

enum { MAX_GATHERED = 1 << 16 };

static ViewStep *add_step(ViewPlan *plan, ViewStepKind kind, const Shape *shape) {
    ViewStep *step = &plan->steps[plan->count++];
    step->kind = kind;
    step->shape = *shape;
    plan->transposes += kind == STEP_TRANSPOSE;
    return step;
}

static void add_reshape(ViewPlan *plan, const Shape *from, const Shape *to) {
    if (!shape_equal(from, to))
        add_step(plan, STEP_RESHAPE, to);
}

/* Returns the shape that results. */
static Shape add_transpose(ViewPlan *plan, const Shape *from, const int *permutation) {
    ViewStep *step = add_step(plan, STEP_TRANSPOSE, from);
    for (int axis = 0; axis < from->rank; axis++) {
        step->numbers[axis] = permutation[axis];
        step->shape.dims[axis] = from->dims[permutation[axis]];
    }
    return step->shape;
}

static void add_gather(ViewPlan *plan, const Shape *shape, int axis, Dim picked) {
    ViewStep *step = add_step(plan, STEP_GATHER, shape);
    step->axis = axis;
    step->picked = picked;
}

/* Whether `axis` of the input is picked by the output's axes that stand in its place. */
static bool gathers_along(const IndexMap *view, const Access *access, int axis) {
    int index_rank = view->rank - access->shape.rank + 1;
    for (int other = 0; other < access->shape.rank; other++) {
        int loop = other < axis ? other : other + index_rank - 1;
        if (other != axis &&
            (!dim_equal(access->shape.dims[other], view->loops.items[loop].extent) ||
             !dim_equal(access->index[other], index_map_variable(view, loop))))
            return false;
    }
    Shape output = index_map_output_shape(view);
    Dim count = shape_product(&output, axis, axis + index_rank);
    uint64_t loops = ((UINT64_C(1) << index_rank) - 1) << axis;
    return !(dim_loops(access->index[axis]) & ~loops) && !dim_has_symbols(access->index[axis]) &&
           dim_is_constant(count) && count.constant > 0 && count.constant <= MAX_GATHERED &&
           dim_lowest(access->shape.dims[axis]) > 0;
}

static bool plan_gather(const IndexMap *view, const Access *access, bool may_list, ViewPlan *plan) {
    int index_rank = view->rank - access->shape.rank + 1;
    Shape output = index_map_output_shape(view);
    for (int axis = 0;
         axis < access->shape.rank && (index_rank == 0 || (index_rank > 0 && may_list)); axis++) {
        if (gathers_along(view, access, axis)) {
            add_gather(plan, &output, axis, access->index[axis]);
            return true;
        }
    }
    return false;
}

/* Whether `wide` indexes the image that the blocks in the channels at `deep` make. */
static bool blocks_agree(const IndexMap *view, const Dim *deep, const Dim *wide, Dim channels,
                         const ViewStep *step) {
    Dim block = dim_of(llabs(step->block));
    Dim within =
        dim_add(dim_multiply(dim_modulo(wide[2], block), block), dim_modulo(wide[3], block));
    Dim depth = step->is_depth_first
                    ? dim_add(dim_multiply(within, channels), wide[1])
                    : dim_add(dim_multiply(wide[1], dim_multiply(block, block)), within);
    return index_map_agree(view, deep[0], wide[0]) && index_map_agree(view, deep[1], depth) &&
           index_map_agree(view, deep[2], dim_floor_divide(wide[2], block)) &&
           index_map_agree(view, deep[3], dim_floor_divide(wide[3], block));
}

static bool plan_blocks(const Patch *patch, const IndexMap *view, const Access *access,
                        ViewPlan *plan) {
    Shape output = index_map_output_shape(view);
    if (view->rank != 4 || access->shape.rank != 4)
        return false;
    bool widens = dim_nominal(output.dims[2]) > dim_nominal(access->shape.dims[2]);
    const Shape *wide = widens ? &output : &access->shape;
    const Shape *deep = widens ? &access->shape : &output;
    Dim block = dim_of(0);
    if (!dim_divide_exactly(wide->dims[2], deep->dims[2], &block) || !dim_is_constant(block) ||
        block.constant < 2 || !dim_equal(wide->dims[0], deep->dims[0]) ||
        !dim_equal(wide->dims[3], dim_multiply(deep->dims[3], block)) ||
        !dim_equal(deep->dims[1], dim_multiply(wide->dims[1], dim_multiply(block, block))))
        return false;
    Dim variables[MAX_RANK];
    index_map_variables(view, variables);
    ViewStep *step = add_step(plan, STEP_BLOCKS, &output);
    step->block = widens ? block.constant : -block.constant;
    for (int mode = 0; mode < (patch_has_opset(patch, widens ? 11 : 28) ? 2 : 1); mode++) {
        step->is_depth_first = mode == 0;
        if (blocks_agree(view, widens ? access->index : variables,
                         widens ? variables : access->index, wide->dims[1], step))
            return true;
    }
    plan->count--;
    return false;
}

static bool plan_single(const Patch *patch, const IndexMap *view, bool may_gather, ViewPlan *plan) {
    const Access *access = view_sole_access(view);
    Shape output = index_map_output_shape(view);
    int permutation[MAX_RANK];
    ViewStep slice = {STEP_SLICE, .shape = output};
    if (view_is_identity(view))
        return true;
    bool permutes = view_is_permutation(view, permutation);
    if (view_is_reshape(view) && (!permutes || reshape_is_constant(patch, &access->shape, &output)))
        add_step(plan, STEP_RESHAPE, &output);
    else if (permutes)
        add_transpose(plan, &access->shape, permutation);
    else if (view_is_slice(view, slice.starts, slice.numbers))
        *add_step(plan, STEP_SLICE, &output) = slice;
    else if (view_is_broadcast(view))
        add_step(plan, STEP_EXPAND, &output);
    else
        return plan_gather(view, access, may_gather, plan) ||
               plan_blocks(patch, view, access, plan);
    return true;
}

/* The digits that index the input, in the order of the input. */
typedef struct Shuffle {
    Digits digits;
    Dim index[MAX_RANK + 1]; /* along each axis of the input, and then the position */
    int count;
    int order[MAX_LOOPS];
    int places[MAX_LOOPS]; /* of each digit in that order */
    uint64_t used;
} Shuffle;

/* Appends the digits of an index that counts from `start` by `step`, `count` times. */
static bool append_digits(Shuffle *shuffle, Dim index, Dim *start, int64_t *step, Dim *count) {
    Linear linear;
    uint64_t left = dim_loops(index);
    if (!index_linear_form(index, &linear) || left & shuffle->used)
        return false;
    shuffle->used |= left;
    *start = linear.offset;
    *count = dim_of(1);
    *step = left ? 0 : 1;
    for (int digit = 0; digit < shuffle->digits.count; digit++)
        if (dim_is_constant(linear.steps[digit]) && linear.steps[digit].constant &&
            (!*step || llabs(linear.steps[digit].constant) < llabs(*step)))
            *step = linear.steps[digit].constant;
    shuffle->count += __builtin_popcountll(left);
    for (int place = shuffle->count - 1; left; place--) {
        int digit = 0;
        while (digit < shuffle->digits.count &&
               !((left >> digit & 1) && dim_equal(linear.steps[digit], dim_scale(*count, *step))))
            digit++;
        if (digit == shuffle->digits.count)
            return false;
        shuffle->order[place] = digit;
        shuffle->places[digit] = place;
        *count = dim_multiply(*count, shuffle->digits.extents[digit]);
        left &= ~(UINT64_C(1) << digit);
    }
    return true;
}

/* Orders the digits, after a Slice if the view reads only part of the input. */
static bool plan_slice(Shuffle *shuffle, const Shape *input, ViewPlan *plan) {
    Dim start = dim_of(0);
    Dim count = dim_of(0);
    int64_t stride = 0;
    if (append_digits(shuffle, shuffle->index[input->rank], &start, &stride, &count) &&
        dim_is(start, 0) && stride == 1 && dim_equal(count, shape_count(input)))
        return true;
    shuffle->count = 0;
    shuffle->used = 0;
    ViewStep *step = add_step(plan, STEP_SLICE, input);
    for (int axis = 0; axis < input->rank; axis++)
        if (!append_digits(shuffle, shuffle->index[axis], &step->starts[axis], &step->numbers[axis],
                           &step->shape.dims[axis]))
            return false;
    return true;
}

/* Stores the numbers below `count` by rising key; equal keys keep their order. */
static void sort_by_key(const int *keys, int count, int *sorted) {
    for (int i = 0; i < count; i++) {
        int at = i;
        for (; at > 0 && keys[sorted[at - 1]] > keys[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = i;
    }
}

/* Whether the digits in the mask follow each other in both the input and the output. */
static bool stay_together(const Shuffle *shuffle, uint64_t mask) {
    for (uint64_t rest = mask; rest & (rest - 1); rest &= rest - 1) {
        int digit = __builtin_ctzll(rest);
        int next = __builtin_ctzll(rest & (rest - 1));
        if (next != __builtin_ctzll(shuffle->used >> (digit + 1)) + digit + 1 ||
            shuffle->places[next] != shuffle->places[digit] + 1)
            return false;
    }
    return true;
}

/* A Transpose of the input's own axes, and then a Reshape. */
static bool transpose_first(const Shuffle *shuffle, const Shape *from, const Shape *to,
                            ViewPlan *plan) {
    int keys[MAX_RANK] = {0};
    uint64_t seen = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        uint64_t mask = dim_loops(shuffle->index[axis]);
        if (mask & seen || !stay_together(shuffle, mask))
            return false;
        seen |= mask;
        keys[axis] = mask ? __builtin_ctzll(mask) : axis ? keys[axis - 1] : -1;
    }
    int permutation[MAX_RANK];
    sort_by_key(keys, from->rank, permutation);
    Shape moved = add_transpose(plan, from, permutation);
    add_reshape(plan, &moved, to);
    return true;
}

/* A Reshape and then a Transpose to `groups`, each of whose axes is the digits in one mask. */
static void reshape_into_groups(const Shuffle *shuffle, const Shape *from, const Shape *groups,
                                const uint64_t *masks, ViewPlan *plan) {
    int keys[MAX_RANK] = {0};
    for (int axis = 0; axis < groups->rank; axis++)
        keys[axis] = masks[axis] ? shuffle->places[__builtin_ctzll(masks[axis])]
                     : axis      ? keys[axis - 1]
                                 : -1;
    int sorted[MAX_RANK];
    int permutation[MAX_RANK];
    sort_by_key(keys, groups->rank, sorted);
    Shape split = *groups;
    for (int axis = 0; axis < groups->rank; axis++) {
        split.dims[axis] = groups->dims[sorted[axis]];
        permutation[sorted[axis]] = axis;
    }
    add_reshape(plan, from, &split);
    add_transpose(plan, &split, permutation);
}

static bool transpose_last(const Shuffle *shuffle, const Shape *from, const Shape *to,
                           ViewPlan *plan) {
    uint64_t masks[MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++) {
        masks[axis] = dim_loops(shuffle->digits.values[axis]) & shuffle->used;
        if (!stay_together(shuffle, masks[axis]))
            return false;
    }
    reshape_into_groups(shuffle, from, to, masks, plan);
    return true;
}

static bool transpose_between(const Shuffle *shuffle, const Shape *from, const Shape *to,
                              ViewPlan *plan) {
    uint64_t masks[MAX_RANK];
    Shape groups = {0};
    for (uint64_t rest = shuffle->used; rest; rest &= rest - 1) {
        uint64_t digit = rest & -rest;
        if (!groups.rank || !stay_together(shuffle, masks[groups.rank - 1] | digit)) {
            if (groups.rank == MAX_RANK)
                return false;
            masks[groups.rank] = 0;
            shape_append(&groups, dim_of(1));
        }
        masks[groups.rank - 1] |= digit;
        groups.dims[groups.rank - 1] = dim_multiply(groups.dims[groups.rank - 1],
                                                    shuffle->digits.extents[__builtin_ctzll(rest)]);
    }
    reshape_into_groups(shuffle, from, &groups, masks, plan);
    add_reshape(plan, &groups, to);
    return true;
}

static bool needs_computed_shape(const Patch *patch, const ViewPlan *plan) {
    const Shape *shape = &view_sole_access(plan->view)->shape;
    for (int i = 0; i < plan->count; shape = &plan->steps[i++].shape)
        if (plan->steps[i].kind == STEP_RESHAPE &&
            !reshape_is_constant(patch, shape, &plan->steps[i].shape))
            return true;
    return false;
}

static bool plan_shuffle(const Patch *patch, const Shuffle *shuffle, const Shape *from,
                         const Shape *to, ViewPlan *plan) {
    if (stay_together(shuffle, shuffle->used)) {
        add_reshape(plan, from, to);
        return true;
    }
    ViewPlan first = *plan;
    bool can_go_first = transpose_first(shuffle, from, to, &first);
    if ((!can_go_first || needs_computed_shape(patch, &first)) &&
        transpose_last(shuffle, from, to, plan))
        return true;
    if (can_go_first)
        *plan = first;
    return can_go_first || transpose_between(shuffle, from, to, plan);
}

/* The position along an output axis without the digits that only repeat elements, and its extent.
 */
static Dim without_repeats(const Shuffle *shuffle, const IndexMap *view, int axis, Dim *extent) {
    Dim position = dim_of(0);
    Dim rest = index_map_variable(view, axis);
    *extent = dim_of(1);
    for (int digit = shuffle->digits.count - 1; digit >= 0; digit--) {
        Dim radix = shuffle->digits.extents[digit];
        if (shuffle->digits.loops[digit] != axis)
            continue;
        if (shuffle->used >> digit & 1) {
            position = dim_add(position, dim_multiply(dim_modulo(rest, radix), *extent));
            *extent = dim_multiply(*extent, radix);
        }
        rest = dim_floor_divide(rest, radix);
    }
    return position;
}

static bool plan_strided(const Patch *patch, const IndexMap *view, bool may_gather,
                         ViewPlan *plan) {
    const Access *access = view_sole_access(view);
    Shuffle shuffle = {0};
    for (int axis = 0; axis < access->shape.rank; axis++)
        shuffle.index[axis] = access->index[axis];
    shuffle.index[access->shape.rank] = access_position(access);
    index_map_split_loops(view, NULL, shuffle.index, access->shape.rank + 1, &shuffle.digits);
    if (!plan_slice(&shuffle, &access->shape, plan))
        return false;
    Shape from = plan->count ? plan->steps[0].shape : access->shape;
    Shape output = index_map_output_shape(view);
    Shape compact = output;
    int repeated = -1; /* the axis on which some digits repeat elements and others do not */
    for (int axis = 0; axis < output.rank; axis++) {
        uint64_t digits = dim_loops(shuffle.digits.values[axis]);
        compact.dims[axis] = digits & shuffle.used ? output.dims[axis] : dim_of(1);
        if (!(digits & shuffle.used) || !(digits & ~shuffle.used))
            continue;
        if (!may_gather || repeated >= 0 || !dim_is_constant(output.dims[axis]) ||
            output.dims[axis].constant > MAX_GATHERED)
            return false;
        repeated = axis;
    }
    Shape gathered = compact;
    Dim picked = repeated < 0 ? dim_of(0)
                              : without_repeats(&shuffle, view, repeated, &compact.dims[repeated]);
    if (!plan_shuffle(patch, &shuffle, &from, &compact, plan))
        return false;
    if (repeated >= 0)
        add_gather(plan, &gathered, repeated, picked);
    if (!shape_equal(&gathered, &output))
        add_step(plan, STEP_EXPAND, &output);
    return true;
}

bool view_plan(const Patch *patch, const IndexMap *view, bool may_gather, ViewPlan *plan) {
    plan->view = view;
    plan->count = plan->transposes = 0;
    return plan_single(patch, view, may_gather, plan) ||
           (!index_map_is_empty(view) && plan_strided(patch, view, may_gather, plan));
}
