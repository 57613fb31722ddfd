#include "index/random_maps.h"

#include "base/integer.h"
#include "index/compose.h"
#include "support/testing.h"

static int64_t draw(const Chain *chain, int64_t low, int64_t high) {
    return random_between(chain->random, low, high);
}

static Dim bind_symbol(void *user, Dim variable) {
    const Chain *chain = user;
    return dim_name(variable) ? dim_of(chain->sizes[dim_name(variable)[0] - 'A']) : variable;
}

static Dim bound_dim(const Chain *chain, Dim dim) {
    return dim_substitute(dim, bind_symbol, (void *)chain);
}

int64_t chain_value(const Chain *chain, Dim dim) {
    return bound_dim(chain, dim).constant;
}

static Shape bound_shape(const Chain *chain, Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = bound_dim(chain, shape.dims[axis]);
    return shape;
}

IndexMap *chain_bound_map(const Chain *chain) {
    Shape output = bound_shape(chain, index_map_output_shape(chain->map));
    IndexMap *map = index_map_create(chain->arena, chain->symbols, &output, true);
    LIST_EACH (source, &chain->map->accesses) {
        Shape shape = bound_shape(chain, (*source)->shape);
        Access *access = index_map_add_access(map, (*source)->input, &shape);
        for (int axis = 0; axis < shape.rank; axis++)
            access->index[axis] = bound_dim(chain, (*source)->index[axis]);
        LIST_EACH (bound, &(*source)->domain)
            access_require(map, access, bound_dim(chain, bound->value),
                           bound_dim(chain, bound->limit));
    }
    return map;
}

void unravel(int64_t position, const Shape *shape, int64_t *index) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index[axis] = position % shape->dims[axis].constant;
        position /= shape->dims[axis].constant;
    }
}

int64_t read_at(const Access *access, const int64_t *point) {
    LIST_EACH (bound, &access->domain) {
        int64_t value = dim_evaluate(bound->value, point);
        if (value < 0 || value >= bound->limit.constant)
            return -1;
    }
    int64_t position = 0;
    for (int axis = 0; axis < access->shape.rank; axis++)
        position =
            position * access->shape.dims[axis].constant + dim_evaluate(access->index[axis], point);
    return position;
}

Chain chain_start(Random *random, bool symbolic, Arena *arena) {
    static const int64_t sizes[] = {0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 6, 6, 8, 9, 10, 12};
    static const char *const names[] = {"A", "B", "C"};
    Chain chain = {.arena = arena, .symbols = symbols_create(arena), .random = random};
    for (int i = 0; i < COUNT_OF(chain.sizes); i++)
        chain.sizes[i] = sizes[draw(&chain, 0, 13)];
    Shape shape = {0};
    for (int64_t rank = draw(&chain, 0, 9) ? draw(&chain, 1, 3) : 0; rank > 0; rank--) {
        Dim symbol = dim_symbol(chain.symbols, names[draw(&chain, 0, 2)]);
        shape_append(&shape, symbolic && draw(&chain, 0, 1)
                                 ? dim_offset(symbol, draw(&chain, 0, 3) / 3)
                                 : dim_of(sizes[draw(&chain, 0, COUNT_OF(sizes) - 1)]));
    }
    chain.map = index_map_identity(arena, chain.symbols, &shape);
    int64_t count = chain_value(&chain, shape_count(&shape));
    chain.sources = ARENA_ARRAY(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        chain.sources[i] = i;
    return chain;
}

/* Deals the factors of the sizes out to new axes, in order or, for constants, anyhow. */
static Shape regroup(const Chain *chain, const Shape *input) {
    Shape output = {.rank = (int)draw(chain, 1, 4)};
    for (int axis = 0; axis < output.rank; axis++)
        output.dims[axis] = dim_of(1);
    bool in_order = draw(chain, 0, 2);
    int target = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        for (Dim rest = input->dims[axis]; !dim_is(rest, 1);) {
            Dim factor = dim_of(draw(chain, 2, 3));
            if (dim_is(rest, 0) || !dim_divide_exactly(rest, factor, &rest)) {
                factor = rest;
                rest = dim_of(1);
            }
            target = (int)(in_order ? integer_min(target + draw(chain, 0, 1), output.rank - 1)
                                    : draw(chain, 0, output.rank - 1));
            output.dims[target] = dim_multiply(output.dims[target], factor);
        }
    }
    return output;
}

/* A view that changes one axis: position k reads k * step + offset of it, or table[k]. */
typedef struct AxisView {
    ViewKind kind;
    int axis;
    int64_t step, offset;
    int64_t table[7];
    int permutation[MAX_RANK];
} AxisView;

static IndexMap *along_axis(const Chain *chain, const Shape *input, AxisView *view) {
    Dim size = input->dims[view->axis];
    Shape output = *input;
    Dim *extent = &output.dims[view->axis];
    Dim offset = dim_of(draw(chain, 0, 2));
    view->step = 1;
    if (view->kind == VIEW_SLICE) {
        view->step = draw(chain, 1, 3);
        *extent =
            dim_ceil_divide(dim_max(dim_subtract(size, offset), dim_of(0)), dim_of(view->step));
        if (draw(chain, 0, 2) == 0) {
            view->step = -view->step;
            offset = dim_subtract(dim_offset(size, -1), offset);
        }
    } else if (view->kind == VIEW_PAD) {
        *extent = dim_offset(dim_add(size, offset), draw(chain, 0, 2));
        offset = dim_scale(offset, -1);
    } else if (view->kind == VIEW_GATHER) {
        *extent = dim_of(chain_value(chain, size) ? draw(chain, 1, COUNT_OF(view->table)) : 0);
        for (int k = 0; k < extent->constant; k++)
            view->table[k] = draw(chain, 0, chain_value(chain, size) - 1);
    } else if (view->kind == VIEW_EXPAND) {
        *extent = dim_scale(size, draw(chain, 2, 3));
    }
    view->offset = chain_value(chain, offset);
    IndexMap *map = index_map_create(chain->arena, chain->symbols, &output, true);
    Access *access = index_map_add_access(map, 0, input);
    index_map_variables(map, access->index);
    Dim *index = &access->index[view->axis];
    *index = view->kind == VIEW_GATHER ? dim_table(view->table, extent->constant, *index)
                                       : dim_add(dim_scale(*index, view->step), offset);
    if (view->kind == VIEW_ROLL || view->kind == VIEW_EXPAND)
        *index = dim_modulo(*index, size);
    if (view->kind == VIEW_PAD) {
        access_require_inside(map, access);
        index_map_add_access(map, INPUT_ZERO, NULL);
    }
    return map;
}

static int64_t plain_source(const AxisView *view, const Shape *input, const int64_t *element) {
    int64_t index[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        index[view->permutation[axis]] = element[axis];
    int64_t *moved = &index[view->axis];
    int64_t size = input->dims[view->axis].constant;
    if (view->kind != VIEW_TRANSPOSE)
        *moved =
            view->kind == VIEW_GATHER ? view->table[*moved] : *moved * view->step + view->offset;
    if (view->kind == VIEW_ROLL || view->kind == VIEW_EXPAND)
        *moved %= size;
    if (*moved < 0 || *moved >= size)
        return -1;
    int64_t position = 0;
    for (int axis = 0; axis < input->rank; axis++)
        position = position * input->dims[axis].constant + index[axis];
    return position;
}

static void follow(Chain *chain, const AxisView *view, Shape input, Shape output) {
    int64_t count = shape_count(&output).constant;
    int64_t *sources = ARENA_ARRAY(chain->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t element[MAX_RANK];
        unravel(i, &output, element);
        int64_t position = plain_source(view, &input, element);
        sources[i] = position < 0 ? -1 : chain->sources[position];
    }
    chain->sources = sources;
}

IndexMap *chain_extend(Chain *chain, ViewKind kind) {
    Shape input = index_map_output_shape(chain->map);
    IndexMap *map = NULL;
    if (kind == VIEW_RESHAPE || !input.rank) {
        Shape output = regroup(chain, &input);
        map = index_map_reshape(chain->arena, chain->symbols, &input, &output);
    } else {
        AxisView view = {.kind = kind, .axis = (int)draw(chain, 0, input.rank - 1)};
        for (int axis = 0; axis < input.rank; axis++) {
            int other = kind == VIEW_TRANSPOSE ? (int)draw(chain, 0, axis) : axis;
            view.permutation[axis] = view.permutation[other];
            view.permutation[other] = axis;
        }
        map = kind == VIEW_TRANSPOSE
                  ? index_map_permutation(chain->arena, chain->symbols, &input, view.permutation)
                  : along_axis(chain, &input, &view);
        follow(chain, &view, bound_shape(chain, input),
               bound_shape(chain, index_map_output_shape(map)));
    }
    chain->map = index_map_view_of(map, chain->map);
    assert_non_null(chain->map);
    return map;
}

Chain chain_random(Random *random, bool symbolic, Arena *arena) {
    Chain chain = chain_start(random, symbolic, arena);
    for (int64_t length = draw(&chain, 1, 4); length > 0; length--)
        chain_extend(&chain,
                     draw(&chain, 0, draw(&chain, 0, 1) ? VIEW_KIND_COUNT - 1 : VIEW_TRANSPOSE));
    return chain;
}

IndexMap *random_window(Random *random, Symbols *symbols, const Shape *input, Arena *arena) {
    Shape output = *input;
    int first = input->rank > 2 ? input->rank - 2 : 0;
    for (int axis = first; axis < input->rank; axis++)
        output.dims[axis] = dim_of(random_between(random, 1, 7));
    IndexMap *map = index_map_create(arena, symbols, &output, false);
    Access *access = index_map_add_access(map, 0, input);
    index_map_variables(map, access->index);
    for (int axis = first; axis < input->rank; axis++) {
        Dim tap = index_map_add_loop(map, LOOP_REDUCING, dim_of(random_between(random, 1, 3)));
        Dim reach =
            dim_offset(dim_scale(tap, random_between(random, 1, 3)), -random_between(random, 0, 2));
        Dim stride = dim_of(random_between(random, 1, 4));
        Dim *index = &access->index[axis];
        if (random_between(random, 0, 3)) {
            *index = dim_add(dim_multiply(*index, stride), reach);
        } else {
            access_require(map, access, dim_modulo(dim_subtract(*index, reach), stride), dim_of(1));
            *index = dim_floor_divide(dim_subtract(*index, reach), stride);
        }
    }
    access_require_inside(map, access);
    return map;
}
