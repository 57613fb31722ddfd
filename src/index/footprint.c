/* Axes that share no loop are carried apart, and their images multiplied. Backward, the indices of
 * an access are the image of the tile; forward, the output's loops are the image of the points
 * whose indices lie in the part. */
#include "index/footprint.h"

#include "base/integer.h"
#include "index/compose.h"
#include "index/image.h"
#include "index/linear.h"

enum { MAX_CONDITIONS = 96, FEW_BOXES = 8 };

/* Axes and conditions that hang together through their loops. */
typedef struct Group {
    uint64_t loops;
    int rank;
    int axes[MAX_RANK];
    Dim indices[MAX_RANK];
    Range clips[MAX_RANK];
    LIST(Condition) conditions;
    LIST(int) tested; /* for each condition, the axis of the given box that is its range, or -1 */
    bool is_clipped;
    bool is_flat; /* the axes are the digits of one affine position, as after a Reshape */
    Dim position, digits[MAX_RANK];
} Group;

typedef LIST(Group) Groups;

typedef struct Direction {
    int rank; /* of the result */
    LIST(Groups) accesses;
    bool is_one_to_one; /* so the images of disjoint boxes are disjoint */
} Direction;

struct Carrier {
    int output_rank, loop_count;
    Range ranges[MAX_LOOPS];
    Direction backward, forward;
};

static const Range everything = {0, 1, INT64_MAX / 2};

static Range range_below(Dim limit, int64_t shift) {
    return range_between(shift, shift + integer_min(limit.constant, everything.count));
}

static uint64_t widen(uint64_t loops, Dim dim) {
    return loops & dim_loops(dim) ? loops | dim_loops(dim) : loops;
}

/* The group of the loops that the access ties to the Dim. */
static Group *group_for(Groups *groups, const Access *access, Dim dim, Arena *arena) {
    uint64_t loops = dim_loops(dim);
    for (uint64_t before = 0; before != loops;) {
        before = loops;
        for (int axis = 0; axis < access->shape.rank; axis++)
            loops = widen(loops, access->index[axis]);
        LIST_EACH (bound, &access->domain)
            loops = widen(loops, bound->value);
    }
    LIST_EACH (group, groups)
        if (group->loops == loops)
            return group;
    LIST_PUSH(arena, groups, (Group){.loops = loops});
    return &groups->items[groups->count - 1];
}

static void add_axis(Group *group, int axis, Dim index) {
    group->axes[group->rank] = axis;
    group->clips[group->rank] = everything;
    group->indices[group->rank++] = index;
}

static void add_condition(Group *group, Condition condition, int tested, Arena *arena) {
    LIST_PUSH(arena, &group->conditions, condition);
    LIST_PUSH(arena, &group->tested, tested);
}

/* A bound on an index of the image itself, as padding is, only clips the result. */
static void add_bound(Group *group, Bound bound, Arena *arena) {
    for (int i = 0; i < group->rank; i++) {
        if (group->indices[i].terms == bound.value.terms) {
            int64_t shift = group->indices[i].constant - bound.value.constant;
            group->clips[i] = range_intersect(group->clips[i], range_below(bound.limit, shift));
            group->is_clipped = true;
            return;
        }
    }
    add_condition(group, (Condition){bound.value, range_below(bound.limit, 0)}, -1, arena);
}

static void find_flat_position(Group *group, const Access *access, Symbols *symbols) {
    if (group->rank < 2 || !group->loops || group->is_clipped || group->conditions.count)
        return;
    Shape shape = {0};
    for (int i = 0; i < group->rank; i++)
        shape_append(&shape, access->shape.dims[group->axes[i]]);
    Linear linear;
    group->position = index_flatten(group->indices, &shape, 0, shape.rank);
    group->is_flat = index_linear_form(group->position, &linear);
    index_unflatten(dim_loop(symbols, 0, shape_count(&shape)), &shape, 0, shape.rank,
                    group->digits);
}

static bool add_access(Carrier *carrier, const IndexMap *map, const Access *access, Arena *arena) {
    Groups backward = {0};
    Groups forward = {0};
    for (int axis = 0; axis < map->rank; axis++) {
        Dim variable = index_map_variable(map, axis);
        add_axis(group_for(&forward, access, variable, arena), axis, variable);
    }
    for (int axis = 0; axis < access->shape.rank; axis++) {
        Dim index = access->index[axis];
        add_axis(group_for(&backward, access, index, arena), axis, index);
        add_condition(group_for(&forward, access, index, arena), (Condition){index, everything},
                      axis, arena);
    }
    LIST_EACH (bound, &access->domain) {
        add_bound(group_for(&backward, access, bound->value, arena), *bound, arena);
        add_bound(group_for(&forward, access, bound->value, arena), *bound, arena);
    }
    LIST_EACH (group, &backward)
        find_flat_position(group, access, map->symbols);
    LIST_PUSH(arena, &carrier->backward.accesses, backward);
    LIST_PUSH(arena, &carrier->forward.accesses, forward);
    return access->domain.count + MAX_RANK <= MAX_CONDITIONS;
}

/* An empty reduction does not stop an access outside it: a Gemm of no terms still adds its bias. */
static bool has_points(const IndexMap *map, const Access *access) {
    uint64_t used = (UINT64_C(1) << map->rank) - 1;
    for (int axis = 0; axis < access->shape.rank; axis++)
        used |= dim_loops(access->index[axis]);
    LIST_EACH (bound, &access->domain)
        used |= dim_loops(bound->value);
    for (int loop = 0; loop < map->loops.count; loop++)
        if (used >> loop & 1 && dim_is(map->loops.items[loop].extent, 0))
            return false;
    return true;
}

/* Each element of a view reads at most one, so none is read twice if as many are read. */
static bool reads_each_once(const Carrier *carrier, const IndexMap *map, Arena *arena) {
    Arena *scratch = arena_create(arena);
    Shape shape = index_map_output_shape(map);
    Box whole = box_whole(&shape);
    Region all = region_of_box(&whole, shape.rank, scratch);
    Region read = carrier_backward(carrier, &all, scratch);
    bool is_once = region_count(&read) == region_count(&all);
    arena_destroy(scratch);
    return is_once;
}

Carrier *carrier_create(const IndexMap *map, int input, Arena *arena) {
    if (!index_map_is_constant(map))
        return NULL;
    Carrier *carrier = ARENA_NEW(arena, Carrier);
    *carrier = (Carrier){map->rank, map->loops.count, .forward.rank = map->rank};
    for (int loop = 0; loop < map->loops.count; loop++)
        carrier->ranges[loop] = range_between(0, map->loops.items[loop].extent.constant);
    Accesses parts = {0};
    for (int i = 0; i < map->accesses.count; i++) {
        if (map->accesses.items[i]->input != input)
            continue;
        carrier->backward.rank = map->accesses.items[i]->shape.rank;
        if (has_points(map, map->accesses.items[i]) && !index_map_exposed_parts(map, i, &parts))
            return NULL;
    }
    LIST_EACH (part, &parts)
        if (!add_access(carrier, map, *part, arena))
            return NULL;
    carrier->backward.is_one_to_one =
        map->is_view && map->loops.count == map->rank && reads_each_once(carrier, map, arena);
    return carrier;
}

/* Joining a few boxes that are disjoint already costs more than carrying them on. */
static void tidy(const Direction *direction, Region *region, Arena *arena) {
    if (!direction->is_one_to_one)
        region_normalize(region, arena);
    else if (region->boxes.count > FEW_BOXES)
        region_coalesce(region);
}

static void push_group_image(const Direction *direction, const Group *group, const Range *ranges,
                             const Box *given, Region *image, Arena *arena) {
    Condition conditions[MAX_CONDITIONS];
    for (int i = 0; i < group->conditions.count; i++) {
        conditions[i] = group->conditions.items[i];
        if (group->tested.items[i] >= 0)
            conditions[i].range = given->ranges[group->tested.items[i]];
    }
    Projection projection = {
        group->loops, group->rank, group->indices, group->clips, group->conditions.count,
        conditions};
    Range positions;
    if (group->is_flat && image_as_range(group->position, ranges, &positions)) {
        projection.loops = 1;
        projection.indices = group->digits;
        image_push(&projection, &positions, image, arena);
        region_coalesce(image);
    } else {
        image_push(&projection, ranges, image, arena);
        tidy(direction, image, arena);
    }
}

static void place(Box *box, const Group *group, const Box *part) {
    for (int i = 0; i < group->rank; i++)
        box->ranges[group->axes[i]] = part->ranges[i];
}

/* Multiplies the boxes from number `first` on by the image of one more group. */
static void multiply(Region *result, int first, const Group *group, const Region *image,
                     Arena *arena) {
    for (int i = first, end = result->boxes.count; i < end; i++) {
        place(&result->boxes.items[i], group, &image->boxes.items[0]);
        for (int j = 1; j < image->boxes.count; j++) {
            Box box = result->boxes.items[i];
            place(&box, group, &image->boxes.items[j]);
            region_push(result, &box, arena);
        }
    }
}

/* Pushes disjoint boxes; false if there are none. */
static bool push_product(const Direction *direction, const Groups *groups, const Range *ranges,
                         const Box *given, Region *result, Arena *arena) {
    int first = result->boxes.count;
    region_push(result, &(Box){0}, arena);
    LIST_EACH (group, groups) {
        int loop = group->rank == 1 ? dim_loop_number(group->indices[0]) : -1;
        Box boxes[FEW_BOXES];
        Region image = {group->rank, {boxes, 0, COUNT_OF(boxes)}};
        if (loop >= 0 && !group->conditions.count && !group->is_clipped)
            boxes[image.boxes.count++].ranges[0] = ranges[loop];
        else
            push_group_image(direction, group, ranges, given, &image, arena);
        if (!image.boxes.count) {
            result->boxes.count = first;
            return false;
        }
        multiply(result, first, group, &image, arena);
    }
    return true;
}

static Region carry(const Carrier *carrier, const Direction *direction, const Region *given,
                    Arena *arena) {
    Region result = {.rank = direction->rank};
    int products = 0;
    LIST_EACH (box, &given->boxes) {
        Range ranges[MAX_LOOPS];
        int given_loops = direction == &carrier->backward ? carrier->output_rank : 0;
        for (int loop = 0; loop < carrier->loop_count; loop++)
            ranges[loop] = loop < given_loops ? box->ranges[loop] : carrier->ranges[loop];
        LIST_EACH (groups, &direction->accesses)
            products += push_product(direction, groups, ranges, box, &result, arena);
    }
    if (products > 1)
        tidy(direction, &result, arena);
    return result;
}

Region carrier_backward(const Carrier *carrier, const Region *tile, Arena *arena) {
    return carry(carrier, &carrier->backward, tile, arena);
}

Region carrier_forward(const Carrier *carrier, const Region *part, Arena *arena) {
    return carry(carrier, &carrier->forward, part, arena);
}
