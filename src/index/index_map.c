#include "index/index_map.h"

#include "base/text.h"

IndexMap *index_map_create(Arena *arena, Symbols *symbols, const Shape *output, bool is_view) {
    IndexMap *map = ARENA_NEW(arena, IndexMap);
    *map = (IndexMap){.arena = arena, .symbols = symbols, .is_view = is_view, .rank = output->rank};
    for (int axis = 0; axis < output->rank; axis++)
        LIST_PUSH(arena, &map->loops, (Loop){LOOP_PARALLEL, output->dims[axis]});
    return map;
}

Shape index_map_output_shape(const IndexMap *map) {
    Shape shape = {0};
    for (int axis = 0; axis < map->rank; axis++)
        shape_append(&shape, map->loops.items[axis].extent);
    return shape;
}

static bool access_is_constant(const Access *access) {
    bool is_constant = shape_is_constant(&access->shape);
    for (int axis = 0; is_constant && axis < access->shape.rank; axis++)
        is_constant = !dim_has_symbols(access->index[axis]);
    LIST_EACH (bound, &access->domain)
        is_constant &= !dim_has_symbols(bound->value) && dim_is_constant(bound->limit);
    return is_constant;
}

bool index_map_is_constant(const IndexMap *map) {
    bool is_constant = true;
    LIST_EACH (loop, &map->loops)
        is_constant &= dim_is_constant(loop->extent);
    LIST_EACH (access, &map->accesses)
        is_constant &= access_is_constant(*access);
    return is_constant;
}

Dim index_map_variable(const IndexMap *map, int loop) {
    return dim_loop(map->symbols, loop, map->loops.items[loop].extent);
}

Dim index_map_add_loop(IndexMap *map, LoopKind kind, Dim extent) {
    LIST_PUSH(map->arena, &map->loops, (Loop){kind, extent});
    return index_map_variable(map, map->loops.count - 1);
}

Access *index_map_add_access(IndexMap *map, int input, const Shape *shape) {
    Access *access = ARENA_NEW(map->arena, Access);
    access->input = input;
    if (shape)
        access->shape = *shape;
    LIST_PUSH(map->arena, &map->accesses, access);
    return access;
}

Access *index_map_add_aligned(IndexMap *map, int input, const Shape *shape) {
    Access *access = index_map_add_access(map, input, shape);
    for (int axis = 0; axis < shape->rank; axis++)
        access->index[axis] = index_map_variable(map, axis);
    return access;
}

Dim index_broadcast(Dim variable, Dim extent, Dim size) {
    if (dim_equal(size, extent) || dim_compare_equal(size, dim_of(1)) == TRUTH_NO)
        return variable;
    return dim_modulo(variable, size);
}

Access *index_map_add_broadcast(IndexMap *map, int input, const Shape *shape) {
    Access *access = index_map_add_access(map, input, shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        int loop = axis + map->rank - shape->rank;
        if (loop >= 0)
            access->index[axis] = index_broadcast(index_map_variable(map, loop),
                                                  map->loops.items[loop].extent, shape->dims[axis]);
    }
    return access;
}

Dim index_flatten(const Dim *index, const Shape *shape, int begin, int end) {
    Dim position = dim_of(0);
    for (int axis = begin; axis < end; axis++)
        position = dim_add(dim_multiply(position, shape->dims[axis]), index[axis]);
    return position;
}

void index_unflatten(Dim position, const Shape *shape, int begin, int end, Dim *index) {
    int first = begin;
    while (first < end - 1 && dim_is(shape->dims[first], 1))
        index[first++] = dim_of(0);
    for (int axis = end - 1; axis > first; axis--) {
        index[axis] = dim_modulo(position, shape->dims[axis]);
        position = dim_floor_divide(position, shape->dims[axis]);
    }
    if (first < end)
        index[first] = dim_is(shape->dims[first], 1) ? dim_of(0) : position;
}

/* The index into `to` of the element that has `index` in `from`, a shape with as many elements. */
static void index_reshape(const Dim *index, const Shape *from, const Shape *to, Dim *result) {
    /* Axes are cut into the shortest runs that hold as many elements on both sides. */
    int from_begin = 0;
    int to_begin = 0;
    for (int from_end = 1; from_end < from->rank; from_end++) {
        Dim count = shape_product(from, from_begin, from_end);
        for (int to_end = to_begin; to_end < to->rank; to_end++) {
            if (!dim_equal(count, shape_product(to, to_begin, to_end)))
                continue;
            index_unflatten(index_flatten(index, from, from_begin, from_end), to, to_begin, to_end,
                            result);
            from_begin = from_end;
            to_begin = to_end;
            break;
        }
    }
    index_unflatten(index_flatten(index, from, from_begin, from->rank), to, to_begin, to->rank,
                    result);
}

void index_map_variables(const IndexMap *map, Dim *variables) {
    for (int loop = 0; loop < map->loops.count; loop++)
        variables[loop] = index_map_variable(map, loop);
}

Access *index_map_add_reshape(IndexMap *map, int input, const Shape *shape) {
    Access *access = index_map_add_access(map, input, shape);
    Shape output = index_map_output_shape(map);
    Dim variables[MAX_LOOPS];
    index_map_variables(map, variables);
    index_reshape(variables, &output, shape, access->index);
    return access;
}

bool index_map_is_empty(const IndexMap *map) {
    for (int loop = 0; loop < map->rank; loop++)
        if (dim_is(map->loops.items[loop].extent, 0))
            return true;
    return false;
}

static bool bound_always_holds(Bound bound) {
    return dim_at_most(dim_of(0), bound.value) &&
           dim_compare_less(bound.value, bound.limit) == TRUTH_YES;
}

void access_require(IndexMap *map, Access *access, Dim value, Dim limit) {
    LIST_EACH (bound, &access->domain)
        if (dim_equal(bound->value, value) && dim_equal(bound->limit, limit))
            return;
    if (!bound_always_holds((Bound){value, limit}))
        LIST_PUSH(map->arena, &access->domain, (Bound){value, limit});
}

void access_require_inside(IndexMap *map, Access *access) {
    for (int axis = 0; axis < access->shape.rank; axis++)
        access_require(map, access, access->index[axis], access->shape.dims[axis]);
}

Dim access_position(const Access *access) {
    return index_flatten(access->index, &access->shape, 0, access->shape.rank);
}

uint64_t access_loops(const Access *access) {
    uint64_t loops = 0;
    for (int axis = 0; axis < access->shape.rank; axis++)
        loops |= dim_loops(access->index[axis]);
    return loops;
}

uint64_t index_map_loops_of_kind(const IndexMap *map, LoopKind kind) {
    uint64_t loops = 0;
    for (int loop = 0; loop < map->loops.count; loop++)
        loops |= (uint64_t)(map->loops.items[loop].kind == kind) << loop;
    return loops;
}

const Access *index_map_find_access(const IndexMap *map, int input) {
    LIST_EACH (access, &map->accesses)
        if ((*access)->input == input)
            return *access;
    return NULL;
}

/* The stride of a bound that says "index % stride == 0", else 1. */
static Dim gap_stride(Bound bound) {
    if (!dim_is(bound.limit, 1) || !bound.value.terms)
        return dim_of(1);
    DimNode node = dim_node(bound.value);
    if (node.kind == DIM_ADD && dim_is_constant(node.b)) /* stride - 1 - x % stride */
        node = dim_node(dim_scale(node.a, -1));
    return node.kind == DIM_MODULO ? node.b : dim_of(1);
}

Dim index_map_work(const IndexMap *map) {
    Dim work = dim_of(1);
    LIST_EACH (loop, &map->loops)
        if (loop->kind != LOOP_DATA)
            work = dim_multiply(work, loop->extent);
    Dim gaps = dim_of(1);
    LIST_EACH (access, &map->accesses) {
        Dim own = dim_of(1);
        LIST_EACH (bound, &(*access)->domain)
            own = dim_multiply(own, gap_stride(*bound));
        gaps = dim_max(gaps, own);
    }
    return map->is_view ? work : dim_floor_divide(work, gaps);
}

static void write_access(Text *text, const Access *access) {
    if (access->input == INPUT_ZERO) {
        text_append(text, "0");
    } else {
        if (access->input < 24)
            text_format(text, "%c[", 'a' + access->input);
        else
            text_format(text, "x%d[", access->input);
        for (int axis = 0; axis < access->shape.rank; axis++)
            text_format(text, "%s%s", axis ? "," : "", dim_text(access->index[axis], text->arena));
        text_append(text, "]");
    }
    LIST_EACH (bound, &access->domain)
        text_format(text, " %s 0 <= %s < %s", bound == access->domain.items ? "where" : "and",
                    dim_text(bound->value, text->arena), dim_text(bound->limit, text->arena));
}

const char *index_map_text(const IndexMap *map, Arena *arena) {
    Text text = {.arena = arena};
    text_append(&text, "y[");
    for (int axis = 0; axis < map->rank; axis++)
        text_format(&text, "%si%d", axis ? "," : "", axis);
    const char *relation = map->is_view ? "=" : "needs";
    LIST_EACH (loop, &map->loops)
        if (loop->kind == LOOP_REDUCING)
            relation = "+=";
    text_format(&text, "] %s ", relation);
    LIST_EACH (access, &map->accesses) {
        if (access != map->accesses.items)
            text_append(&text, map->is_view ? ", else " : ", ");
        write_access(&text, *access);
    }
    return text_string(&text);
}
