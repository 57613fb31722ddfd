#include "index/compose.h"
#include "index/linear.h"
#include "index/random_maps.h"
#include "index/view.h"
#include "support/testing.h"

enum { TRIALS = 1000 };

static Shape sized(int rank, const int64_t *sizes) {
    return shape_of_sizes(sizes, rank);
}

static void a_reshape_uses_common_factors(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim n = dim_symbol(symbols, "N");
    Dim t = dim_symbol(symbols, "T");
    Shape input = {3, {n, t, dim_of(384)}};
    Shape output = {3, {dim_multiply(n, t), dim_of(12), dim_of(32)}};
    assert_string_equal(index_map_text(index_map_reshape(*state, symbols, &input, &output), *state),
                        "y[i0,i1,i2] = a[i0/T,i0%T,32*i1 + i2]");
    input = sized(2, (int64_t[]){6, 10});
    output = sized(2, (int64_t[]){4, 15});
    const IndexMap *flat = index_map_reshape(*state, symbols, &input, &output);
    assert_string_equal(dim_text(access_position(flat->accesses.items[0]), *state), "15*i0 + i1");
}

static void flattening_a_window_of_symbolic_size_cancels(void **state) {
    Symbols *symbols = symbols_create(*state);
    Shape image = {3,
                   {dim_of(8), dim_offset(dim_symbol(symbols, "H"), -2),
                    dim_offset(dim_symbol(symbols, "W"), -2)}};
    Shape flat = {1, {shape_count(&image)}};
    const IndexMap *there = index_map_reshape(*state, symbols, &image, &flat);
    const IndexMap *back = index_map_reshape(*state, symbols, &flat, &image);
    assert_string_equal(index_map_text(index_map_view_of(back, there), *state),
                        "y[i0,i1,i2] = a[i0,i1,i2]");
    assert_true(view_is_identity(index_map_view_of(there, back)));
}

static int64_t view_source(const IndexMap *view, const int64_t *element) {
    LIST_EACH (access, &view->accesses)
        if (read_at(*access, element) >= 0)
            return (*access)->input == INPUT_ZERO ? -1 : read_at(*access, element);
    return -2;
}

static void assert_reads_sources(const Chain *chain) {
    const IndexMap *map = chain_bound_map(chain);
    Shape shape = index_map_output_shape(map);
    for (int64_t i = 0; i < shape_count(&shape).constant; i++) {
        int64_t element[MAX_RANK];
        unravel(i, &shape, element);
        if (view_source(map, element) != chain->sources[i])
            fail_msg("%s is wrong", index_map_text(chain->map, chain->arena));
    }
}

static void composed_views_read_what_their_steps_do(void **state) {
    for (uint64_t seed = 0; seed < 2 * TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Chain chain = chain_random(&random, seed % 2, *state);
        assert_reads_sources(&chain);
        Shape shape = index_map_output_shape(chain.map);
        bool is_in_order = true;
        for (int64_t i = 0; i < chain_value(&chain, shape_count(&shape)); i++)
            is_in_order &= chain.sources[i] == i;
        if (view_is_reshape(chain.map))
            assert_true(is_in_order);
    }
}

static IndexMap *inverse_of(const IndexMap *view, ViewKind kind) {
    Shape output = index_map_output_shape(view);
    int permutation[MAX_RANK];
    int inverse[MAX_RANK];
    if (kind == VIEW_RESHAPE || !view_is_permutation(view, permutation))
        return index_map_reshape(view->arena, view->symbols, &output,
                                 &view->accesses.items[0]->shape);
    for (int axis = 0; axis < view->rank; axis++)
        inverse[permutation[axis]] = axis;
    return index_map_permutation(view->arena, view->symbols, &output, inverse);
}

/* Symbolic sizes that are regrouped with no common factor may stay unproven. */
static void a_chain_and_its_inverse_cancel(void **state) {
    int unproven = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Chain chain = chain_start(&random, seed % 2, *state);
        const IndexMap *steps[3];
        for (int i = 0; i < COUNT_OF(steps); i++)
            steps[i] = chain_extend(&chain, i % 2 ? VIEW_TRANSPOSE : VIEW_RESHAPE);
        const IndexMap *map = chain.map;
        for (int i = COUNT_OF(steps) - 1; i >= 0; i--)
            map =
                index_map_view_of(inverse_of(steps[i], i % 2 ? VIEW_TRANSPOSE : VIEW_RESHAPE), map);
        if (!view_is_identity(map) && index_map_is_constant(map))
            fail_msg("%s did not cancel", index_map_text(map, *state));
        unproven += !view_is_identity(map);
    }
    assert_in_range(unproven, 0, TRIALS / 200);
}

static void slice_then_pad_is_not_the_identity(void **state) {
    Symbols *symbols = symbols_create(*state);
    Shape whole = sized(1, (int64_t[]){4});
    Shape part = sized(1, (int64_t[]){3});
    IndexMap *slice = index_map_create(*state, symbols, &part, true);
    index_map_add_access(slice, 0, &whole)->index[0] = dim_offset(index_map_variable(slice, 0), 1);
    IndexMap *pad = index_map_create(*state, symbols, &whole, true);
    Access *inside = index_map_add_access(pad, 0, &part);
    inside->index[0] = dim_offset(index_map_variable(pad, 0), -1);
    access_require_inside(pad, inside);
    index_map_add_access(pad, INPUT_ZERO, NULL);
    const IndexMap *both = index_map_view_of(pad, slice);
    assert_false(view_is_identity(both));
    assert_int_equal(index_map_compare(both, index_map_identity(*state, symbols, &whole)),
                     TRUTH_NO);
    assert_int_equal(index_map_compare(both, index_map_compose(pad, 0, slice, NULL)), TRUTH_YES);

    Dim starts[1];
    int64_t steps[1];
    assert_true(view_is_slice(slice, starts, steps) && dim_is(starts[0], 1) && steps[0] == 1);
    assert_false(view_is_broadcast(slice));
}

/* y += a[i,j] * b[i,j], with the loops added in either order and b perhaps transposed. */
static IndexMap *double_sum(Symbols *symbols, bool swap_loops, bool transpose, Arena *arena) {
    Shape square = sized(2, (int64_t[]){3, 3});
    IndexMap *map = index_map_create(arena, symbols, &(Shape){0}, false);
    Dim loops[2];
    loops[swap_loops] = index_map_add_loop(map, LOOP_REDUCING, dim_of(3));
    loops[!swap_loops] = index_map_add_loop(map, LOOP_REDUCING, dim_of(3));
    for (int input = 0; input < 2; input++) {
        Access *access = index_map_add_access(map, input, &square);
        access->index[input && transpose] = loops[0];
        access->index[!(input && transpose)] = loops[1];
    }
    return map;
}

static void reducing_loops_match_in_any_order(void **state) {
    Symbols *symbols = symbols_create(*state);
    const IndexMap *plain = double_sum(symbols, false, false, *state);
    assert_int_equal(index_map_compare(plain, double_sum(symbols, true, false, *state)), TRUTH_YES);
    assert_int_equal(index_map_compare(plain, double_sum(symbols, false, true, *state)), TRUTH_NO);
}

static void comparisons_are_never_wrong(void **state) {
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        arena_reset(*state);
        Random random = {seed};
        Chain a = chain_random(&random, false, *state);
        Chain b = a;
        Shape shape = index_map_output_shape(a.map);
        chain_extend(&b, seed % 2 ? VIEW_ROLL : VIEW_TRANSPOSE);
        b.map = index_map_view_of(
            index_map_reshape(*state, a.symbols, (Shape[]){index_map_output_shape(b.map)}, &shape),
            b.map);
        bool is_same = true;
        for (int64_t i = 0; i < shape_count(&shape).constant; i++)
            is_same &= a.sources[i] == b.sources[i];
        assert_int_not_equal(index_map_compare(a.map, b.map), is_same ? TRUTH_NO : TRUTH_YES);
    }
}

static void splitting_loops_makes_a_shuffle_linear(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim t = dim_symbol(symbols, "T");
    Shape groups = {2, {dim_of(4), t}};
    Shape flat = {1, {shape_count(&groups)}};
    const IndexMap *swap = index_map_permutation(*state, symbols, &groups, (int[]){1, 0});
    Shape swapped = index_map_output_shape(swap);
    const IndexMap *map =
        index_map_view_of(index_map_reshape(*state, symbols, &swapped, &flat), swap);
    Dim position = access_position(map->accesses.items[0]);
    Digits digits;
    Linear linear;
    assert_false(index_linear_form(position, &linear));
    index_map_split_loops(map, NULL, &position, 1, &digits);
    assert_true(index_linear_form(position, &linear));
    assert_true(dim_equal(digits.extents[0], t) && dim_is(digits.extents[1], 4));
    assert_true(dim_is(linear.steps[0], 1) && dim_equal(linear.steps[1], t));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_reshape_uses_common_factors),
        ARENA_TEST(flattening_a_window_of_symbolic_size_cancels),
        ARENA_TEST(composed_views_read_what_their_steps_do),
        ARENA_TEST(a_chain_and_its_inverse_cancel),
        ARENA_TEST(slice_then_pad_is_not_the_identity),
        ARENA_TEST(reducing_loops_match_in_any_order),
        ARENA_TEST(comparisons_are_never_wrong),
        ARENA_TEST(splitting_loops_makes_a_shuffle_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
