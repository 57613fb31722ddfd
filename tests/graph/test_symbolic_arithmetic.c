#include "support/models.h"

#include "base/text.h"
#include "graph/inference.h"

/* The first element of `y`, made by `body` from the shape s = [N, 6] and from k = [2, -1]. */
static Dim first_element(Arena *arena, const char *body) {
    const char *head = "g (float[N,6] x) => (int64[] y) <int64[2] k = {2, -1}>";
    Model *model = testing_model(arena, string_format(arena, "%s { s = Shape(x) %s }", head, body));
    assert_true(value_has_contents(testing_value(model, "y")));
    return value_contents(testing_value(model, "y")).items[0];
}

static void assert_first(Arena *arena, const char *body, const char *expected) {
    assert_string_equal(dim_text(first_element(arena, body), arena), expected);
}

static void follows_arithmetic_on_sizes(void **state) {
    assert_first(*state, "y = ReduceProd(s)", "6*N");
    assert_first(*state, "m = Mul(s, k) y = Div(m, k)", "N");
    assert_first(*state, "n = Neg(k) e = Equal(s, n) y = Where(e, k, s)", "N");
    assert_first(*state, "t = Cast <to = 6> (s) y = Cast <to = 7> (t)", "N");
}

static void assert_unknown(Arena *arena, const char *body) {
    assert_int_equal(dim_lowest(first_element(arena, body)), INT64_MIN);
}

static void claims_nothing_that_some_size_would_break(void **state) {
    assert_unknown(*state, "e = Equal(s, k) z = Sub(s, s) y = Where(e, z, s)");
    assert_unknown(*state, "t = Cast <to = 2> (s) y = Cast <to = 7> (t)");
    assert_unknown(*state, "z = Sub(s, s) y = Div(s, z)");
}

static void windows_keep_symbolic_sizes(void **state) {
    Model *model = testing_model(*state, "g (float[N,2,T] x, float[4,2,3] w) => (float[] y) {"
                                         "  same = Conv <auto_pad = \"SAME_UPPER\"> (x, w)"
                                         "  y = ConvTranspose <strides = [2]> (same, w) }");
    assert_string_equal(testing_type(model, "same"), "float[N,4,T]");
    assert_string_equal(testing_type(model, "y"), "float[N,2,2*T + 1]");
}

static void slices_keep_short_sizes(void **state) {
    Model *model = testing_model(
        *state,
        "g (float[S] x) => (float[] y)"
        "  <int64[1] one = {1}, int64[1] back = {-1}, int64[1] end = {9223372036854775807}> {"
        "  count = Shape(x)  start = Neg(count)  all = Slice(x, start, end)"
        "  last = Slice(x, back, end)"
        "  inner = Slice(x, one, back)  y = Slice(inner, one, back) }");
    assert_string_equal(testing_type(model, "all"), "float[S]");
    assert_string_equal(testing_type(model, "last"), "float[min(S, 1)]");
    assert_string_equal(testing_type(model, "y"), "float[max(S, 4) - 4]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(follows_arithmetic_on_sizes),
        ARENA_TEST(claims_nothing_that_some_size_would_break),
        ARENA_TEST(windows_keep_symbolic_sizes),
        ARENA_TEST(slices_keep_short_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
