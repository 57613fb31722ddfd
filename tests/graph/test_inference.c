#include "support/models.h"

#include "base/text.h"
#include "graph/inference.h"

static void shape_arithmetic_stays_symbolic(void **state) {
    Model *model = testing_model(*state, "g (float[N,T,6] x) => (float[] y)"
                                         "<int64[1] two = {2}, int64[1] rest = {-1}>"
                                         "{ lead = Shape<end=1>(x)  rows = Mul(lead, two)"
                                         "  target = Concat<axis=0>(rows, rest)"
                                         "  y = Reshape(x, target) }");
    assert_string_equal(testing_type(model, "y"), "float[2*N,3*T]");
}

static void a_size_is_not_hoped_to_be_positive(void **state) {
    Model *model = testing_model(*state, "g (float[N] x) => (bool[1] y) <int64[1] zero = {0}>"
                                         "{ n = Shape(x)  y = Greater(n, zero) }");
    assert_null(testing_value(model, "y")->constant);
}

static void declared_sizes_are_only_hints(void **state) {
    Model *model = testing_model(*state, "g (float[N,3] x) => (float[1,3] y) { y = Relu(x) }");
    assert_string_equal(testing_type(model, "y"), "float[N,3]");
}

static void nodes_are_put_in_running_order(void **state) {
    Model *model = testing_model(
        *state, "g (float[2] x) => (float[2] y) { y = Add(b, a)  b = Exp(a)  a = Neg(x) }");
    assert_string_equal(model->graph->first->op_type, "Neg");
    assert_string_equal(model->graph->last->op_type, "Add");
}

static void wrong_nodes_are_refused_with_their_cause(void **state) {
    static const char *const cases[][2] = {
        {"a = Neg(y)  y = Exp(a)", "cycle"},
        {"y = Loop(, , x) <body = b (int64 n, bool c, float[] a) => (d, e) { d = Identity()  e = "
         "Neg(a) }>",
         "input 0 is missing"},
        {"y = Add(x)", "input 1 is missing"},
        {"y = Add(x, i)", "is int64 but the inputs before it are float"},
        {"y = Reshape(x, i)", "cannot reshape [2,3] to [4,5]"},
        {"y = Transpose<perm=[0,0]>(x)", "perm is no permutation"},
        {"y = Concat(x, x)", "\"axis\" is missing"},
        {"y = Concat<axis=1.0>(x, x)", "is a float but must be an int"},
        {"y = Concat<axis=2>(x, x)", "axis 2 is outside rank 2"},
        {"y = Squeeze<axes=[0]>(x)", "is input 1 from opset 13 on"},
        {"s = Constant<value_ints=[2000000,2000000]>()  y = ConstantOfShape(s)", "2^40 elements"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        testing_refuse(*state,
                       string_format(*state,
                                     "g (float[2,3] x) => (float[] y) <int64[2] i = {4,5}> { %s }",
                                     cases[i][0]),
                       cases[i][1]);
}

static void a_function_may_not_call_itself(void **state) {
    testing_refuse(*state,
                   "<ir_version: 10, opset_import: [\"\": 21, \"own\": 1]>"
                   "g (float x) => (float y) { y = own.F(x) }"
                   "<domain: \"own\", opset_import: [\"own\": 1]> F (x) => (y) { y = own.F(x) }",
                   "calls itself");
}

static void a_clone_has_symbols_of_its_own(void **state) {
    Model *model =
        testing_model(*state, "g (float[N,4] x) => (float[] y) { y = Flatten<axis=0>(x) }");
    Model *clone = model_clone(model, arena_create(*state));
    assert_string_equal(testing_type(clone, "y"), "float[1,4*N]");
    assert_true(
        dim_equal(testing_value(clone, "x")->type.shape.dims[0], dim_symbol(clone->symbols, "N")));
    assert_false(dim_equal(dim_symbol(model->symbols, "N"), dim_symbol(clone->symbols, "N")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(shape_arithmetic_stays_symbolic),
        ARENA_TEST(a_size_is_not_hoped_to_be_positive),
        ARENA_TEST(declared_sizes_are_only_hints),
        ARENA_TEST(nodes_are_put_in_running_order),
        ARENA_TEST(wrong_nodes_are_refused_with_their_cause),
        ARENA_TEST(a_function_may_not_call_itself),
        ARENA_TEST(a_clone_has_symbols_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
