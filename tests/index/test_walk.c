#include "index/compose.h"
#include "index/copy.h"
#include "index/random_maps.h"
#include "index/walk.h"
#include "support/testing.h"

#include <string.h>

enum { TRIALS = 1000, LONGEST_RUN = 9 };

static void assert_walk_matches(const IndexMap *map, Arena *arena) {
    Shape loops = {0};
    LIST_EACH (loop, &map->loops)
        shape_append(&loops, loop->extent);
    int64_t inner_count = shape_product(&loops, map->rank, loops.rank).constant;
    const Walk *walk = walk_create(map, NULL, arena);
    assert_int_equal(walk->point_count, shape_count(&loops).constant);
    int64_t number = walk->point_count / 3;
    for (Run run = walk_start(walk, number, walk->point_count, LONGEST_RUN); walk_next(&run);) {
        assert_int_equal(run.first, number);
        Track output = run_output(&run);
        for (int i = 0; i < map->accesses.count; i++) {
            int64_t buffer[LONGEST_RUN];
            Track track = run_track(&run, i, buffer);
            for (int64_t k = 0; k < run.count; k++) {
                int64_t point[MAX_LOOPS];
                unravel(number + k, &loops, point);
                assert_int_equal(track_position(&track, k), read_at(map->accesses.items[i], point));
                assert_int_equal(track_position(&output, k), (number + k) / inner_count);
            }
        }
        number += run.count;
    }
    assert_int_equal(number, walk->point_count);
}

static void walks_visit_what_the_map_says(void **state) {
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Chain chain = chain_random(&random, false, *state);
        Shape shape = index_map_output_shape(chain.map);
        assert_walk_matches(chain.map, *state);
        const IndexMap *window = random_window(&random, chain.symbols, &shape, *state);
        assert_walk_matches(index_map_compose(window, 0, chain.map, NULL), *state);
    }
}

static void contiguous_loops_make_one_run(void **state) {
    Shape input = shape_of_sizes((int64_t[]){6, 10, 7}, 3);
    Shape output = shape_of_sizes((int64_t[]){4, 105}, 2);
    const IndexMap *map = index_map_reshape(*state, symbols_create(*state), &input, &output);
    Run run = walk_start(walk_create(map, NULL, *state), 0, 420, INT64_MAX);
    assert_true(walk_next(&run));
    assert_int_equal(run.count, 420);
    assert_int_equal(run_track(&run, 0, NULL).step, 1);
}

static void assert_copies(const IndexMap *view, const int64_t *sources, int64_t input_count,
                          size_t size, Random *random) {
    static const char zeros[32];
    Shape shape = index_map_output_shape(view);
    size_t count = (size_t)shape_count(&shape).constant;
    char *input = (char *)arena_reserve(view->arena, (size_t)input_count + 1, size) + 1;
    char *output = (char *)arena_reserve(view->arena, count + 1, size) + 1;
    for (size_t i = 0; i < (size_t)input_count * size; i++)
        input[i] = (char)random_bits(random);
    memset(output, 1, count * size);
    assert_true(index_map_copy(view, (const void *[]){input}, output, size));
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(output + i * size,
                            sources[i] < 0 ? zeros : input + (size_t)sources[i] * size, size);
}

static void copies_match_plain_loops(void **state) {
    static const size_t sizes[] = {1, 2, 4, 4, 4, 8, 16, 24};
    for (uint64_t seed = 0; seed < 2 * TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Chain chain = chain_random(&random, false, *state);
        const Access *access = index_map_find_access(chain.map, 0);
        assert_copies(chain.map, chain.sources, access ? shape_count(&access->shape).constant : 0,
                      sizes[seed % COUNT_OF(sizes)], &random);
    }
}

static void a_transpose_of_many_tiles_is_copied(void **state) {
    enum { ROWS = 67, COLUMNS = 1024 };
    Shape shape = shape_of_sizes((int64_t[]){ROWS, COLUMNS}, 2);
    int64_t *sources = ARENA_ARRAY(*state, int64_t, (size_t)ROWS * COLUMNS);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        sources[i] = i % ROWS * COLUMNS + i / ROWS;
    const IndexMap *view =
        index_map_permutation(*state, symbols_create(*state), &shape, (int[]){1, 0});
    for (size_t size = 1; size <= 8; size *= 2)
        assert_copies(view, sources, (int64_t)ROWS * COLUMNS, size, &(Random){size});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(walks_visit_what_the_map_says),
        ARENA_TEST(contiguous_loops_make_one_run),
        ARENA_TEST(copies_match_plain_loops),
        ARENA_TEST(a_transpose_of_many_tiles_is_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
