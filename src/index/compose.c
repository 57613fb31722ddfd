#include "index/compose.h"

enum { MAX_PIECES = 4096, MAX_BOUNDS = 64 };

static bool bound_never_holds(Bound bound) {
    return dim_at_most(bound.value, dim_of(-1)) || dim_at_most(bound.limit, bound.value) ||
           dim_at_most(bound.limit, dim_of(0));
}

/* Whether the two windows lie apart on the same index, or on opposite ones. */
static bool bounds_disjoint(Bound a, Bound b) {
    if (dim_loops(a.value) != dim_loops(b.value))
        return false;
    Dim distance = dim_subtract(a.value, b.value);
    if (!dim_loops(distance))
        return dim_at_most(a.limit, distance) || dim_at_most(b.limit, dim_scale(distance, -1));
    Dim sum = dim_add(a.value, b.value);
    return dim_at_most(sum, dim_of(-1)) ||
           (!dim_loops(sum) && dim_at_most(dim_offset(dim_add(a.limit, b.limit), -1), sum));
}

/* Whether the domains are proven to share no point. */
static bool access_disjoint(const Access *a, const Access *b) {
    LIST_EACH (left, &a->domain)
        LIST_EACH (right, &b->domain)
            if (bounds_disjoint(*left, *right))
                return true;
    return false;
}

/* Narrows the domain by another's, at `values`; false if nothing is left of it. */
static bool require_all(IndexMap *map, Access *access, const Access *other, const Dim *values) {
    LIST_EACH (bound, &other->domain) {
        Bound moved = *bound;
        if (values)
            moved = (Bound){dim_substitute_loops(bound->value, values),
                            dim_substitute_loops(bound->limit, values)};
        if (bound_never_holds(moved))
            return false;
        access_require(map, access, moved.value, moved.limit);
    }
    return !access_disjoint(access, access);
}

/* Adds `access` with `values` for its loops, inside the domain of `outer` too if there is one. */
static void add_moved(IndexMap *map, const Access *access, int input, const Dim *values,
                      const Access *outer) {
    Access *moved = index_map_add_access(map, input, &access->shape);
    if ((outer && !require_all(map, moved, outer, NULL)) ||
        !require_all(map, moved, access, values)) {
        map->accesses.count--;
        return;
    }
    for (int axis = 0; axis < access->shape.rank; axis++)
        moved->index[axis] =
            values ? dim_substitute_loops(access->index[axis], values) : access->index[axis];
}

static IndexMap *with_same_inner_loops(const IndexMap *map, const Shape *output) {
    IndexMap *result = index_map_create(map->arena, map->symbols, output, map->is_view);
    for (int loop = map->rank; loop < map->loops.count; loop++)
        LIST_PUSH(map->arena, &result->loops, map->loops.items[loop]);
    return result;
}

static IndexMap *if_representable(IndexMap *map) {
    bool is_lost = map->accesses.count > MAX_PIECES;
    LIST_EACH (access, &map->accesses) {
        is_lost |= (*access)->domain.count > MAX_BOUNDS;
        for (int axis = 0; axis < (*access)->shape.rank; axis++)
            is_lost |= dim_is_opaque((*access)->index[axis]);
        LIST_EACH (bound, &(*access)->domain)
            is_lost |= dim_is_opaque(bound->value);
    }
    return is_lost ? NULL : map;
}

/* In a view, nothing after an access without a domain is ever read, and the last needs none. */
static IndexMap *without_hidden_accesses(IndexMap *map) {
    for (int i = 0; map->is_view && i < map->accesses.count; i++)
        if (!map->accesses.items[i]->domain.count)
            map->accesses.count = i + 1;
    if (map->is_view && map->accesses.count == 1)
        map->accesses.items[0]->domain.count = 0;
    return map;
}

/* Adds the parts of `access` outside the domain of `earlier`: for each of its bounds, those below
 * and above it that satisfy the bounds before. */
static void add_outside(IndexMap *map, const Access *access, const Access *earlier) {
    Bound bounds[MAX_BOUNDS];
    Access outside = {.domain = {.items = bounds}};
    for (int i = 0; i < earlier->domain.count; i++) {
        Bound bound = earlier->domain.items[i];
        outside.domain.count = i + 1;
        bounds[i] = (Bound){dim_subtract(dim_of(-1), bound.value), dim_of(INT64_MAX)};
        add_moved(map, access, access->input, NULL, &outside);
        bounds[i].value = dim_subtract(bound.value, dim_max(bound.limit, dim_of(0)));
        add_moved(map, access, access->input, NULL, &outside);
        bounds[i] = bound;
    }
}

bool index_map_exposed_parts(const IndexMap *map, int number, Accesses *parts) {
    Access *access = map->accesses.items[number];
    IndexMap exposed = *map;
    exposed.accesses = (Accesses){0};
    LIST_PUSH(map->arena, &exposed.accesses, access);
    for (int i = 0; map->is_view && i < number; i++) {
        const Access *earlier = map->accesses.items[i];
        if (access_disjoint(earlier, access))
            continue;
        if (earlier->domain.count > MAX_BOUNDS || exposed.accesses.count > MAX_PIECES)
            return false;
        Accesses whole = exposed.accesses;
        exposed.accesses = (Accesses){0};
        LIST_EACH (part, &whole)
            add_outside(&exposed, *part, earlier);
    }
    LIST_EACH (part, &exposed.accesses)
        LIST_PUSH(map->arena, parts, *part);
    return true;
}

IndexMap *index_map_compose(const IndexMap *map, int input, const IndexMap *view,
                            const int *numbers) {
    if (!view->is_view || view->loops.count != view->rank)
        return NULL;
    /* Only a view tries its accesses in order; any other map needs them disjoint. */
    Accesses sources = map->is_view ? view->accesses : (Accesses){0};
    for (int i = 0; !map->is_view && i < view->accesses.count; i++)
        if (!index_map_exposed_parts(view, i, &sources))
            return NULL;
    Shape output = index_map_output_shape(map);
    IndexMap *result = with_same_inner_loops(map, &output);
    LIST_EACH (each, &map->accesses) {
        const Access *outer = *each;
        if (outer->input != input) {
            add_moved(result, outer, outer->input, NULL, NULL);
            continue;
        }
        if (outer->shape.rank != view->rank || result->accesses.count > MAX_PIECES)
            return NULL;
        LIST_EACH (inner, &sources) {
            int number = (*inner)->input;
            if (number > 0 && !numbers)
                return NULL;
            if (number != INPUT_ZERO)
                number = numbers ? numbers[number] : input;
            add_moved(result, *inner, number, outer->index, outer);
        }
    }
    return if_representable(without_hidden_accesses(result));
}

IndexMap *index_map_reindex(const IndexMap *map, const Shape *output, const Dim *values) {
    if (output->rank + map->loops.count - map->rank > MAX_LOOPS)
        return NULL;
    IndexMap *result = with_same_inner_loops(map, output);
    Dim moved[MAX_LOOPS];
    for (int loop = 0; loop < map->loops.count; loop++)
        moved[loop] = loop < map->rank
                          ? values[loop]
                          : index_map_variable(result, loop - map->rank + output->rank);
    LIST_EACH (access, &map->accesses)
        add_moved(result, *access, (*access)->input, moved, NULL);
    return if_representable(without_hidden_accesses(result));
}

IndexMap *index_map_view_of(const IndexMap *view, const IndexMap *map) {
    int numbers[MAX_PIECES];
    const Access *access = view->accesses.count == 1 ? view->accesses.items[0] : NULL;
    if (access && access->input == 0 && view->is_view && access->shape.rank == map->rank) {
        Shape output = index_map_output_shape(view);
        IndexMap borrowed = *map;
        borrowed.arena = view->arena;
        return index_map_reindex(&borrowed, &output, access->index);
    }
    LIST_EACH (inner, &map->accesses) {
        if ((*inner)->input >= MAX_PIECES)
            return NULL;
        if ((*inner)->input != INPUT_ZERO)
            numbers[(*inner)->input] = (*inner)->input;
    }
    LIST_EACH (outer, &view->accesses)
        if ((*outer)->input > 0)
            return NULL;
    return index_map_compose(view, 0, map, numbers);
}

IndexMap *index_map_identity(Arena *arena, Symbols *symbols, const Shape *shape) {
    IndexMap *map = index_map_create(arena, symbols, shape, true);
    index_map_add_aligned(map, 0, shape);
    return map;
}

IndexMap *index_map_permutation(Arena *arena, Symbols *symbols, const Shape *input,
                                const int *permutation) {
    Shape output = {0};
    for (int axis = 0; axis < input->rank; axis++)
        shape_append(&output, input->dims[permutation[axis]]);
    IndexMap *map = index_map_create(arena, symbols, &output, true);
    Access *access = index_map_add_access(map, 0, input);
    for (int axis = 0; axis < input->rank; axis++)
        access->index[permutation[axis]] = index_map_variable(map, axis);
    return map;
}

IndexMap *index_map_reshape(Arena *arena, Symbols *symbols, const Shape *input,
                            const Shape *output) {
    IndexMap *map = index_map_create(arena, symbols, output, true);
    index_map_add_reshape(map, 0, input);
    return map;
}
