#include "index/compose.h"
#include "index/footprint.h"
#include "index/random_maps.h"
#include "support/testing.h"

enum { TRIALS = 1000 };

static Region random_region(Random *random, const Shape *shape, Arena *arena) {
    Region region = {.rank = shape->rank};
    for (int64_t left = random_between(random, 1, 2); left > 0 && !dim_is(shape_count(shape), 0);
         left--) {
        Box box = box_whole(shape);
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t last = shape->dims[axis].constant - 1;
            int64_t begin = random_between(random, 0, last);
            int64_t step = random_between(random, 0, 1) ? 1 : random_between(random, 2, 5);
            if (random_between(random, 0, 3))
                box.ranges[axis] =
                    range_of(begin, step, random_between(random, 0, (last - begin) / step) + 1);
        }
        region_push(&region, &box, arena);
    }
    region_normalize(&region, arena);
    return region;
}

/* Marks the elements box by box, and checks that none comes twice. */
static bool *members(const Region *region, const Shape *shape, Arena *arena) {
    bool *marks = ARENA_ARRAY(arena, bool, shape_count(shape).constant);
    LIST_EACH (box, &region->boxes) {
        Shape counts = {0};
        for (int axis = 0; axis < region->rank; axis++)
            shape_append(&counts, dim_of(box->ranges[axis].count));
        assert_true(shape_count(&counts).constant > 0);
        for (int64_t i = 0; i < shape_count(&counts).constant; i++) {
            int64_t index[MAX_RANK];
            int64_t position = 0;
            unravel(i, &counts, index);
            for (int axis = 0; axis < region->rank; axis++) {
                int64_t at = box->ranges[axis].begin + index[axis] * box->ranges[axis].step;
                assert_in_range(at, 0, shape->dims[axis].constant - 1);
                position = position * shape->dims[axis].constant + at;
            }
            assert_false(marks[position]);
            marks[position] = true;
        }
    }
    return marks;
}

static void assert_members(Region region, const bool *expected, const Shape *shape, Arena *arena) {
    int64_t count = 0;
    const bool *marks = members(&region, shape, arena);
    for (int64_t i = 0; i < shape_count(shape).constant; i++) {
        assert_int_equal(marks[i], expected[i]);
        count += expected[i];
    }
    assert_int_equal(region_count(&region), count);
}

static void set_operations_are_exact(void **state) {
    Shape shape = shape_of_sizes((int64_t[]){7, 31}, 2);
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Region a = random_region(&random, &shape, *state);
        Region b = random_region(&random, &shape, *state);
        const bool *in_a = members(&a, &shape, *state);
        const bool *in_b = members(&b, &shape, *state);
        bool expected[3][7 * 31];
        for (int i = 0; i < COUNT_OF(expected[0]); i++) {
            expected[0][i] = in_a[i] || in_b[i];
            expected[1][i] = in_a[i] && in_b[i];
            expected[2][i] = in_a[i] && !in_b[i];
        }
        assert_members(region_unite(&a, &b, *state), expected[0], &shape, *state);
        assert_members(region_intersect(&a, &b, *state), expected[1], &shape, *state);
        assert_members(region_subtract(&a, &b, *state), expected[2], &shape, *state);
    }
}

static void assert_carries(const IndexMap *map, int input, Random *random, Arena *arena) {
    if (!index_map_find_access(map, input))
        return;
    const Shape *shape = &index_map_find_access(map, input)->shape;
    Shape output = index_map_output_shape(map);
    Region tile = random_region(random, &output, arena);
    Region part = random_region(random, shape, arena);
    const bool *in_tile = members(&tile, &output, arena);
    const bool *in_part = members(&part, shape, arena);
    bool *read = ARENA_ARRAY(arena, bool, shape_count(shape).constant);
    bool *readers = ARENA_ARRAY(arena, bool, shape_count(&output).constant);
    Shape loops = {0};
    LIST_EACH (loop, &map->loops)
        shape_append(&loops, loop->extent);
    for (int64_t i = 0; i < shape_count(&loops).constant; i++) {
        int64_t point[MAX_LOOPS];
        unravel(i, &loops, point);
        int64_t element = i / shape_product(&loops, map->rank, loops.rank).constant;
        LIST_EACH (access, &map->accesses) {
            int64_t position = read_at(*access, point);
            if (position >= 0 && (*access)->input == input) {
                read[position] |= in_tile[element];
                readers[element] |= in_part[position];
            }
            if (position >= 0 && map->is_view)
                break;
        }
    }
    const Carrier *carrier = carrier_create(map, input, arena);
    assert_members(carrier_backward(carrier, &tile, arena), read, shape, arena);
    assert_members(carrier_forward(carrier, &part, arena), readers, &output, arena);
}

static void regions_are_carried_exactly(void **state) {
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Chain chain = chain_random(&random, false, *state);
        Shape shape = index_map_output_shape(chain.map);
        const IndexMap *window = random_window(&random, chain.symbols, &shape, *state);
        assert_carries(chain.map, 0, &random, *state);
        assert_carries(chain.map, INPUT_ZERO, &random, *state);
        assert_carries(window, 0, &random, *state);
        assert_carries(index_map_compose(window, 0, chain.map, NULL), 0, &random, *state);
    }
}

static void a_huge_reshape_gives_few_boxes(void **state) {
    Shape input = shape_of_sizes((int64_t[]){1000003, 1000033}, 2);
    Shape output = shape_of_sizes((int64_t[]){1000033, 1000003}, 2);
    const IndexMap *map = index_map_reshape(*state, symbols_create(*state), &input, &output);
    Box rows = box_whole(&output);
    rows.ranges[0] = range_between(1234, 900000);
    Region tile = region_of_box(&rows, 2, *state);
    Region footprint = carrier_backward(carrier_create(map, 0, *state), &tile, *state);
    assert_int_equal(footprint.boxes.count, 3);
    assert_int_equal(region_count(&footprint), region_count(&tile));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(set_operations_are_exact),
        ARENA_TEST(regions_are_carried_exactly),
        ARENA_TEST(a_huge_reshape_gives_few_boxes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
