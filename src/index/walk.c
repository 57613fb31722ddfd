#include "index/walk.h"

#include "base/integer.h"
#include "index/linear.h"
#include "index/terms.h"

#include <string.h>

enum { MAX_TABULATED = 1 << 20 };

/* The output's position, then each access's position followed by the values of its bounds. */
static Dim *gather_indices(const IndexMap *map, int *count, Arena *arena) {
    LIST(Dim) indices = {0};
    Dim variables[MAX_LOOPS];
    index_map_variables(map, variables);
    Shape output = index_map_output_shape(map);
    LIST_PUSH(arena, &indices, index_flatten(variables, &output, 0, map->rank));
    LIST_EACH (access, &map->accesses) {
        LIST_PUSH(arena, &indices, access_position(*access));
        LIST_EACH (bound, &(*access)->domain)
            LIST_PUSH(arena, &indices, bound->value);
    }
    *count = indices.count;
    return indices.items;
}

/* The digits that must start a level, because some index does not run on evenly from the last. */
static uint64_t find_breaks(const Digits *digits, const Dim *indices, int count) {
    uint64_t breaks = 1;
    for (int i = 0; i < count; i++) {
        Linear linear;
        index_linear_form(indices[i], &linear);
        breaks |= dim_loops(linear.rest) | dim_loops(linear.rest) << 1;
        for (int digit = 1; digit < digits->count; digit++)
            if (!dim_equal(linear.steps[digit - 1],
                           dim_multiply(linear.steps[digit], digits->extents[digit])))
                breaks |= UINT64_C(1) << digit;
    }
    return breaks;
}

/* Stores, for each digit, its level's variable if it is the last there, and else 0. */
static void merge_digits(Walk *walk, Symbols *symbols, const Digits *digits, uint64_t breaks,
                         Dim *values) {
    walk->point_count = 1;
    for (int digit = 0; digit < digits->count; digit++) {
        if (breaks >> digit & 1)
            walk->extents[walk->level_count++] = 1;
        int64_t *extent = &walk->extents[walk->level_count - 1];
        *extent = integer_multiply(*extent, digits->extents[digit].constant);
        walk->point_count = integer_multiply(walk->point_count, digits->extents[digit].constant);
        bool is_last = digit + 1 == digits->count || (breaks >> (digit + 1) & 1);
        values[digit] =
            is_last ? dim_loop(symbols, walk->level_count - 1, dim_of(*extent)) : dim_of(0);
    }
    if (!walk->level_count)
        walk->extents[walk->level_count++] = 1;
}

/* Moves the terms that depend on this level alone out of the form's rest, into a table. */
static void tabulate(Form *form, int level, int64_t extent, Arena *arena) {
    const Terms *terms = form->rest.terms;
    if (!terms || extent > MAX_TABULATED)
        return;
    Sum sum;
    sum_start(&sum, terms->symbols);
    for (int i = 0; i < terms->count; i++)
        if (terms->items[i].monomial->summary.loops == UINT64_C(1) << level)
            sum_add_term(&sum, terms->items[i]);
    if (!sum.count)
        return;
    Dim part = sum_finish(&sum);
    int64_t *table = arena_reserve(arena, (size_t)extent, sizeof *table);
    int64_t positions[MAX_LOOPS] = {0};
    for (; positions[level] < extent; positions[level]++)
        table[positions[level]] = dim_evaluate(part, positions);
    form->tables[level] = table;
    form->rest = terms_add(form->rest, part, -1);
}

static Form compile_form(const Walk *walk, Dim index, const Dim *values, Arena *arena) {
    Linear linear;
    Form form = {.is_affine = index_linear_form(dim_substitute_loops(index, values), &linear)};
    form.offset = linear.offset.constant;
    form.rest = linear.rest;
    form.is_listed = dim_loops(linear.rest) >> (walk->level_count - 1) & 1;
    form.steps = ARENA_ARRAY(arena, int64_t, walk->level_count);
    form.tables = ARENA_ARRAY(arena, const int64_t *, walk->level_count);
    for (int level = 0; level < walk->level_count; level++) {
        form.steps[level] = linear.steps[level].constant;
        tabulate(&form, level, walk->point_count ? walk->extents[level] : 0, arena);
    }
    return form;
}

Walk *walk_create(const IndexMap *map, const int *order, Arena *arena) {
    if (!index_map_is_constant(map))
        return NULL;
    int count = 0;
    Dim *indices = gather_indices(map, &count, arena);
    Digits digits;
    index_map_split_loops(map, order, indices, count, &digits);
    Walk *walk = ARENA_NEW(arena, Walk);
    Dim values[MAX_LOOPS];
    merge_digits(walk, map->symbols, &digits, find_breaks(&digits, indices, count), values);
    walk->output.position = compile_form(walk, *indices++, values, arena);
    walk->accesses = ARENA_ARRAY(arena, WalkAccess, map->accesses.count);
    for (int i = 0; i < map->accesses.count; i++) {
        const Access *source = map->accesses.items[i];
        WalkAccess *access = &walk->accesses[i];
        access->position = compile_form(walk, *indices++, values, arena);
        access->bound_count = source->domain.count;
        access->bounds = ARENA_ARRAY(arena, Form, access->bound_count);
        access->limits = ARENA_ARRAY(arena, int64_t, access->bound_count);
        for (int bound = 0; bound < access->bound_count; bound++) {
            access->bounds[bound] = compile_form(walk, *indices++, values, arena);
            access->limits[bound] = source->domain.items[bound].limit.constant;
        }
    }
    return walk;
}

Run walk_start(const Walk *walk, int64_t begin, int64_t end, int64_t longest) {
    Run run = {begin, 0, walk, integer_min(end, walk->point_count), longest, {0}};
    for (int level = walk->level_count - 1; level >= 0 && begin > 0 && walk->point_count; level--) {
        run.positions[level] = begin % walk->extents[level];
        begin /= walk->extents[level];
    }
    return run;
}

bool walk_next(Run *run) {
    const int64_t *extents = run->walk->extents;
    int last = run->walk->level_count - 1;
    run->first += run->count;
    if (run->first >= run->end)
        return false;
    run->positions[last] += run->count;
    for (int level = last; run->positions[level] == extents[level]; level--) {
        run->positions[level] = 0;
        run->positions[level - 1]++;
    }
    run->count = integer_min(integer_min(run->longest, run->end - run->first),
                             extents[last] - run->positions[last]);
    return true;
}

/* What the first `level_count` levels add through their steps and tables. */
static inline int64_t form_sum(const Form *form, const int64_t *positions, int level_count) {
    int64_t value = form->offset;
    for (int level = 0; level < level_count; level++)
        value += form->steps[level] * positions[level];
    for (int level = 0; !form->is_affine && level < level_count; level++)
        value += form->tables[level] ? form->tables[level][positions[level]] : 0;
    return value;
}

int64_t form_value(const Form *form, const int64_t *positions, int level_count) {
    int64_t value = form_sum(form, positions, level_count);
    return form->rest.terms ? value + dim_evaluate(form->rest, positions) : value;
}

void track_clip(Track *track, int64_t value, int64_t step, int64_t limit) {
    limit = integer_min(limit, INT64_MAX / 2);
    if (step < 0) {
        value = limit - 1 - value;
        step = -step;
    }
    if (step == 0) {
        track->end = value >= 0 && value < limit ? track->end : 0;
        return;
    }
    int64_t begin = step == 1 ? -value : integer_ceil_divide(-value, step);
    int64_t end = step == 1 ? limit - value : integer_ceil_divide(limit - value, step);
    track->begin = integer_max(track->begin, begin);
    track->end = integer_min(track->end, end);
}

/* Turns a track, already clipped to the affine bounds, into a list. */
static void list_track(const Run *run, const WalkAccess *access, Track *track, int64_t *buffer) {
    int last = run->walk->level_count - 1;
    const Form *form = &access->position;
    int64_t positions[MAX_LOOPS];
    memcpy(positions, run->positions, (size_t)(last + 1) * sizeof *positions);
    int64_t base = form_sum(form, positions, last);
    for (int64_t k = 0; k < run->count; k++, positions[last]++) {
        bool inside = k >= track->begin && k < track->end;
        for (int i = 0; inside && i < access->bound_count; i++) {
            const Form *bound = &access->bounds[i];
            inside = !bound->is_listed || (uint64_t)form_value(bound, positions, last + 1) <
                                              (uint64_t)integer_max(access->limits[i], 0);
        }
        int64_t position = base + form->steps[last] * positions[last];
        position += form->tables[last] ? form->tables[last][positions[last]] : 0;
        position += form->rest.terms ? dim_evaluate(form->rest, positions) : 0;
        buffer[k] = inside ? position : -1;
    }
    track->offsets = buffer;
}

static Track affine_track(const Run *run, const Form *form) {
    int level_count = run->walk->level_count;
    return (Track){form_value(form, run->positions, level_count), form->steps[level_count - 1], 0,
                   run->count, NULL};
}

Track run_track(const Run *run, int access, int64_t *buffer) {
    const WalkAccess *walked = &run->walk->accesses[access];
    Track track = affine_track(run, &walked->position);
    bool is_listed = walked->position.is_listed;
    for (int i = 0; i < walked->bound_count; i++) {
        is_listed |= walked->bounds[i].is_listed;
        if (!walked->bounds[i].is_listed) {
            Track bound = affine_track(run, &walked->bounds[i]);
            track_clip(&track, bound.offset, bound.step, walked->limits[i]);
        }
    }
    if (track.begin >= track.end)
        track.begin = track.end = 0;
    else if (is_listed)
        list_track(run, walked, &track, buffer);
    return track;
}

Track run_output(const Run *run) {
    return affine_track(run, &run->walk->output.position);
}
