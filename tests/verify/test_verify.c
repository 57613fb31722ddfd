/* Pairs of models: a correct rewrite must never be refused, nor a wrong one pass. */
#include "support/models.h"

#include "base/text.h"
#include "graph/numbers.h"
#include "verify/inputs.h"
#include "verify/verify.h"

/* `signature` is all of a graph but its name and nodes. */
typedef struct Case {
    const char *signature, *original, *other;
    const char *expected; /* part of the reason; if they are the same, "plain" or "rechecked" */
} Case;

static Model *model_of(Arena *arena, const char *signature, const char *nodes) {
    return testing_model(arena, string_format(arena, "g %s { %s }", signature, nodes));
}

static Verification verify_case(Arena *arena, const Case *pair, VerifyOptions options) {
    Executor executor = executor_interpreter(0, NULL);
    Verification verification;
    Error error = {0};
    testing_check(verify_models(model_of(arena, pair->signature, pair->original),
                                model_of(arena, pair->signature, pair->other), &options, &executor,
                                &verification, arena, &error),
                  &error);
    return verification;
}

static void expect_verdicts(Arena *arena, const Case *cases, int count, Verdict verdict) {
    for (const Case *pair = cases; pair < cases + count; pair++) {
        Verification result = verify_case(arena, pair, VERIFY_DEFAULTS);
        const char *account = result.reason      ? result.reason
                              : result.rechecked ? "rechecked"
                                                 : "plain";
        if (result.verdict != verdict)
            fail_msg("verdict %d for %s: %s", result.verdict, pair->other, account);
        testing_contains(account, pair->expected);
    }
}

static void correct_rewrites_pass(void **state) {
    static const Case cases[] = {
        {"(float[N,4] x) => (y) <float k = {3}, float r = {0.33333334}>", "y = Div(x, k)",
         "y = Mul(x, r)", "plain"},
        /* Half of these sit on the edge of a step. */
        {"(float[200] x) => (y) <float k = {41}, float r = {0.024390243}>",
         "n = Round(x) m = Mul(n, k) q = Div(m, k) y = Floor(q)",
         "n = Round(x) m = Mul(n, k) p = Mul(m, r) y = Floor(p)", "rechecked"},
        {"(float[50] x) => (y) <float k = {3}, float r = {0.33333334}, float near = {1.0001}>",
         "q = Div(x, k) m = Mul(q, k) n = Mul(x, near) y = Sub(m, n)",
         "q = Mul(x, r) m = Mul(q, k) n = Mul(x, near) y = Sub(m, n)", "rechecked"},
        {"(float[5] x) => (y)", "r = RandomNormalLike(x) y = Identity(r)",
         "y = RandomNormalLike(x)", "rechecked"},
        {"(float[9] x) => (y)", "l = Log(x) y = Add(l, l)", "l = Log(x) y = Sum(l, l)", "plain"},
        {"(float16[64] x) => (y) <float16 k = {16896}, float16 r = {13653}>", "y = Div(x, k)",
         "y = Mul(x, r)", "plain"},
        {"(int64[N] a, int64[N] b) => (y)", "y = Div(a, b)", "q = Div(a, b) y = Identity(q)",
         "plain"},
        {"(float[?,?] a, float[?,?] b) => (y)", "y = Add(a, b)", "y = Add(b, a)", "plain"},
        {"(float[N,3] x) => (y) <int64[1] i = {1}>", "y = Gather(x, i)", "y = Gather(x, i)",
         "plain"},
        {"(seq(float[2]) s) => (y)", "y = ConcatFromSequence<axis = 0>(s)",
         "y = ConcatFromSequence<axis = -1>(s)", "plain"},
    };
    expect_verdicts(*state, cases, COUNT_OF(cases), VERDICT_SAME);
}

static void wrong_rewrites_are_caught(void **state) {
    static const Case cases[] = {
        {"(float[4] x) => (y)", "a = Relu(x) [guilty] b = Sin(a) y = Neg(b)",
         "a = Relu(x) b = Tanh(a) y = Neg(b)", "node \"guilty\""},
        {"(float[9] x) => (y) <float k = {1.001}>", "y = Identity(x)", "y = Mul(x, k)", "differ"},
        {"(float[9] x) => (y) <float k = {1e-12}, float j = {2e-12}>", "y = Mul(x, k)",
         "y = Mul(x, j)", "differ"},
        {"(float[9] x) => (y) <float z = {0}, float six = {6}>", "y = Clip(x, z, six)",
         "y = Relu(x)", "6.0 became"},
        {"(float[A,B] x) => (y)", "y = Identity(x)", "y = Transpose(x)",
         "float[2,3] became float[3,2]"},
        {"(float[N,3] x) => (y)", "y = Squeeze(x)", "y = Identity(x)", "N=1"},
        {"(float[N] x) => (y) <int64[1] z = {0}, int64[1] one = {1}>",
         "h = Slice(x, z, one) y = Shape(h)", "y = Identity(one)", "N=0"},
        {"(float[N] x) => (y) <int64[1] z = {0}, int64[1] end = {8}>", "y = Slice(x, z, end)",
         "y = Identity(x)", "N=13"},
        {"(float[2] x, float[2] w = {1, 1}) => (y)", "y = Mul(x, w)", "y = Identity(x)", "differ"},
        {"(float[2] x, bool c) => (y)", "n = Neg(x) y = Where(c, x, n)", "y = Identity(x)",
         "differ"},
        {"(int64[2,4] x, int64[2,4] mask) => (y)", "y = Mul(x, mask)", "y = Identity(x)", "differ"},
        {"(float[2,9] mask) => (y)", "y = Floor(mask)", "y = Sub(mask, mask)", "differ"},
        {"(int64[6] x) => (y)", "b = Cast<to = 3>(x) y = Cast<to = 7>(b)", "y = Identity(x)",
         "differ"},
        {"(float[99] x) => (y) <float k = {1.01}>", "a = Identity(x) y = Floor(a)",
         "a = Mul(x, k) y = Floor(a)", "differ"},
        {"(float[3,9] x) => (y)", "y = ArgMax<axis = 1>(x)", "y = ArgMin<axis = 1>(x)", "differ"},
        {"(float[5] x) => (y)", "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)",
         "a = RandomNormalLike(x) y = Sub(a, a)", "differ"},
        {"(float[9] x) => (y) <float z = {0}, float low = {-3e38}>",
         "c = Less(x, z) y = Where(c, low, x)", "c = Less(x, z) y = Where(c, low, z)", "differ"},
        {"(float[N,3] x) => (y) <int64[2] s = {2, 3}>", "y = Identity(x)", "y = Reshape(x, s)",
         "fails on inputs that the original accepts"},
        /* The corners of the second kernel count only where the image is large enough. */
        {"(float[N,1,H,W] x) => (y) <float[1,1,3,3] a = {1,1,1,1,1,1,1,1,1}, "
         "float[1,1,3,3] b = {1,1,1,1,1,1,1,1,2}>",
         "p = MaxPool<kernel_shape = [20,20], strides = [20,20]>(x) y = Conv<pads = [1,1,1,1]>(p, "
         "a)",
         "p = MaxPool<kernel_shape = [20,20], strides = [20,20]>(x) y = Conv<pads = [1,1,1,1]>(p, "
         "b)",
         "N=2"},
    };
    expect_verdicts(*state, cases, COUNT_OF(cases), VERDICT_DIFFERENT);
}

static void what_cannot_run_is_not_verified(void **state) {
    static const Case cases[] = {
        {"(float[2] x) => (y)", "y = Mystery(x)", "y = Mystery(x)", "Mystery"},
        {"(float[2] x) => (y) <float[2] w = [\"location\": \"gone\"]>", "y = Add(x, w)",
         "y = Add(w, x)", "\"gone\""},
        {"(int64[2] i, float[3] x) => (y) <int64 far = {1000}>", "j = Add(i, far) y = Gather(x, j)",
         "y = Identity(x)", "none of the inputs"},
        {"(float[50] x) => (y) <float k = {3}, float r = {0.33333334}>",
         "q = Div(x, k) m = Mul(q, k) y = Sub(m, x)", "q = Mul(x, r) m = Mul(q, k) y = Sub(m, x)",
         "a rounding error"},
        {"(float[2] x) => (y) <float nan = {nan}>", "y = Add(x, nan)", "y = Mul(x, nan)", "NaN"},
    };
    expect_verdicts(*state, cases, COUNT_OF(cases), VERDICT_NOT_VERIFIED);
}

static void given_inputs_and_tolerances_are_used(void **state) {
    Case pair = {"(float[2] x) => (y)", "a = Neg(x) y = Abs(a)", "a = Neg(x) y = Relu(a)", ""};
    const Tensor *negative =
        tensor_wrap(*state, ELEMENT_FLOAT, (int64_t[]){2}, 1, (float[]){-1, -2});
    VerifyOptions options = VERIFY_DEFAULTS;
    options.tolerance.absolute = 1000;
    assert_int_equal(verify_case(*state, &pair, options).verdict, VERDICT_SAME);

    options = VERIFY_DEFAULTS;
    options.inputs = &negative;
    options.per_node = true;
    Verification result = verify_case(*state, &pair, options);
    assert_int_equal(result.verdict, VERDICT_SAME);
    assert_int_equal(result.runs, 1);
    assert_int_equal(result.nodes.count, 2);
    assert_string_equal(result.nodes.items[1].op_type, "Abs");
}

/* Each model accepts few sizes or values, and must run on those that are drawn for it. */
static void drawn_inputs_are_accepted(void **state) {
    static const char *const models[][2] = {
        {"(float[N,C,H,W] x, float[4,3,11,11] w, float[1296,2] m) => (y)",
         "c = Conv(x, w) f = Flatten(c) y = MatMul(f, m)"},
        {"(float[1,1,H,W] x) => (y) <float[4] s = {1, 1, 16, 16}>",
         "p = MaxPool<kernel_shape = [16,16], strides = [16,16]>(x) u = Resize(p, \"\", s) y = "
         "Add(u, x)"},
        {"(float[B,P] past, float[B,T] new, float[B,total] mask) => (y)",
         "all = Concat<axis = 1>(past, new) y = Mul(all, mask)"},
        {"(int32[90] ids, float[2,5] table) => (y)", "i = Cast<to = 7>(ids) y = Gather(table, i)"},
        {"(float[N] x) => (y) <int64[2] s = {-1, 12}>", "y = Reshape(x, s)"},
    };
    Executor executor = executor_interpreter(0, NULL);
    for (int row = 0; row < COUNT_OF(models); row++) {
        Model *model = model_of(*state, models[row][0], models[row][1]);
        const Tensor *inputs[3] = {0};
        const Tensor *output = NULL;
        Error error = {0};
        testing_check(inputs_complete(model, inputs, 0, *state, &error) &&
                          executor.run(&executor, model->graph, inputs, &output, *state, &error),
                      &error);
        assert_true(tensor_count(output) > 1);
    }
}

static void drawn_inputs_agree_with_given_ones(void **state) {
    Model *model = model_of(*state, "(float[N,T] x, int64[N,T] mask, float[M] z) => (x)", "");
    const Tensor *inputs[3] = {tensor_create(*state, ELEMENT_FLOAT, (int64_t[]){4, 9}, 2)};
    Error error = {0};
    testing_check(inputs_complete(model, inputs, 0, *state, &error), &error);
    assert_memory_equal(inputs[1]->dims, inputs[0]->dims, 2 * sizeof(int64_t));
    assert_int_equal(tensor_integer(inputs[1], 27), 1);
    assert_int_equal(tensor_integer(inputs[1], 35), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(correct_rewrites_pass),
        ARENA_TEST(wrong_rewrites_are_caught),
        ARENA_TEST(what_cannot_run_is_not_verified),
        ARENA_TEST(given_inputs_and_tolerances_are_used),
        ARENA_TEST(drawn_inputs_are_accepted),
        ARENA_TEST(drawn_inputs_agree_with_given_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
