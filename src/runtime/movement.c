#include "runtime/movement.h"

#include "base/integer.h"
#include "index/linear.h"

#include <string.h>

typedef LIST(Patch) Patches;

/* The positions along one axis at which a bound holds. */
typedef struct Range {
    int axis;
    int64_t begin, end;
} Range;

static bool read_bound(Bound bound, int rank, Range *range) {
    Linear linear;
    if (!index_linear_form(bound.value, &linear) ||
        __builtin_popcountll(dim_loops(bound.value)) > 1)
        return false;
    int64_t offset = linear.offset.constant, limit = bound.limit.constant;
    if (dim_is_constant(bound.value)) {
        *range = (Range){0, 0, offset >= 0 && offset < limit ? MAX_ELEMENTS : 0};
        return rank > 0;
    }
    int axis = __builtin_ctzll(dim_loops(bound.value));
    int64_t step = linear.steps[axis].constant;
    if (step < 0) { /* mirrored within its limit, it is the same bound */
        step = -step;
        offset = limit - 1 - offset;
    }
    *range = (Range){axis, integer_ceil_divide(-offset, step),
                     integer_ceil_divide(limit - offset, step)};
    return axis < rank && dim_is_constant(bound.limit);
}

/* Narrows `patch` to the range, and adds what is cut off to `rest`. False if nothing remains. */
static bool cut_patch(Patch *patch, Range range, Patches *rest, Arena *arena) {
    int axis = range.axis;
    int64_t begin = patch->begin[axis], end = begin + patch->size[axis];
    int64_t low = integer_clamp(range.begin, begin, end), high = integer_clamp(range.end, low, end);
    int64_t pieces[][2] = {{begin, low}, {high, end}, {low, high}};
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        patch->begin[axis] = pieces[i][0];
        patch->size[axis] = pieces[i][1] - pieces[i][0];
        if (i + 1 < COUNT_OF(pieces) && patch->size[axis] > 0)
            LIST_PUSH(arena, rest, *patch);
    }
    return high > low;
}

/* Gives the access those parts of the `open` boxes that lie in its domain. */
static bool claim_patches(Movement *movement, const Access *access, Patches *open, Arena *arena) {
    Range *ranges = ARENA_ARRAY(arena, Range, access->domain.count);
    for (int i = 0; i < access->domain.count; i++)
        if (!read_bound(access->domain.items[i], movement->map->rank, &ranges[i]))
            return false;
    Patches rest = {0};
    LIST_EACH (patch, open) {
        bool remains = true;
        for (int i = 0; i < access->domain.count && remains; i++)
            remains = cut_patch(patch, ranges[i], &rest, arena);
        patch->access = access;
        if (remains)
            LIST_PUSH(arena, &movement->patches, *patch);
    }
    *open = rest;
    return true;
}

static void index_patches(Movement *movement, int input_count, Arena *arena) {
    movement->by_input = ARENA_ARRAY(arena, const Patch *, input_count);
    int *counts = ARENA_ARRAY(arena, int, input_count);
    LIST_EACH (patch, &movement->patches) {
        int input = patch->access->input;
        if (input != INPUT_ZERO)
            movement->by_input[input] = counts[input]++ == 0 ? patch : NULL;
    }
}

static Movement work_out(const Value *output, Arena *arena) {
    Movement movement = {.map = node_index_map(output->producer, output->port, arena)};
    if (!movement.map)
        return movement;
    View layout = layout_of(output);
    Patch whole = {0};
    memcpy(whole.size, layout.dims, sizeof whole.size);
    Patches open = {&whole, view_count(&layout) > 0, 1};
    LIST_EACH (access, &movement.map->accesses) {
        if (!claim_patches(&movement, *access, &open, arena))
            return (Movement){0};
    }
    index_patches(&movement, output->producer->input_count, arena);
    return movement;
}

const Movement *movement_of(Planner *planner, const Value *output) {
    ValueState *state = planner_state(planner, output);
    if (!state->movement) {
        Movement movement = work_out(output, planner->scratch);
        state->movement = ARENA_COPY(planner->scratch, Movement, &movement, 1);
    }
    return state->movement;
}

Dim access_offset(const Access *access, const View *source) {
    Dim position = dim_of(source->offset);
    for (int axis = 0; axis < source->rank; axis++)
        position = dim_add(position, dim_scale(access->index[axis], source->strides[axis]));
    return position;
}

bool patch_read(const Patch *patch, int rank, const View *source, View *result) {
    Linear linear;
    if (!index_linear_form(access_offset(patch->access, source), &linear))
        return false;
    *result = (View){.buffer = source->buffer, .offset = linear.offset.constant, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int64_t step = linear.steps[axis].constant;
        result->offset += step * patch->begin[axis];
        result->dims[axis] = patch->size[axis];
        result->strides[axis] = patch->size[axis] == 1 ? 0 : step;
    }
    return true;
}

View patch_within(const Patch *patch, const View *whole) {
    View part = *whole;
    for (int axis = 0; axis < whole->rank; axis++) {
        part.offset += patch->begin[axis] * whole->strides[axis];
        part.dims[axis] = patch->size[axis];
        part.strides[axis] = patch->size[axis] == 1 ? 0 : whole->strides[axis];
    }
    return part;
}

/* The one patch that is the whole input as it is, or NULL. */
static const Patch *find_unchanged(const Movement *movement, int input, const View *layout) {
    const Patch *found = movement->by_input[input];
    View read;
    bool unchanged =
        found && patch_read(found, movement->map->rank, layout, &read) && view_equal(&read, layout);
    return unchanged ? found : NULL;
}

View movement_target(Planner *planner, const Value *output, const View *like) {
    ValueState *state = planner_state(planner, output);
    if (state->target.buffer)
        return state->target;
    View shape = layout_of(output), layout = layout_like(like, shape.dims, 0);
    /* The search goes one Concat further at most, so a long chain of them is no deep recursion. */
    View target = {0};
    if (!planner->is_placing) {
        planner->is_placing = true;
        target = planner_wanted(planner, output, &layout);
        planner->is_placing = false;
    }
    state->target =
        target.buffer ? target : planner_allocate(planner, output->type.element, &layout);
    return state->target;
}

View movement_place_input(Planner *planner, const Use *use, const View *layout) {
    const Node *node = use->node;
    if (node->output_count != 1 || !element_is_movable(node->outputs[0]->type.element))
        return (View){0};
    const Movement *movement = movement_of(planner, node->outputs[0]);
    const Patch *patch =
        movement->patches.count > 1 ? find_unchanged(movement, use_position(use), layout) : NULL;
    if (!patch)
        return (View){0};
    View target = movement_target(planner, node->outputs[0], layout);
    return patch_within(patch, &target);
}
