/* Which steps a model becomes. test_plans.py checks what they compute. */
#include "base/text.h"
#include "runtime/prepare.h"
#include "runtime/runner.h"
#include "support/models.h"

typedef struct Seen {
    Text kernels;
    size_t working_size;
} Seen;

static void note(Seen *seen, const char *kernel) {
    text_format(&seen->kernels, "%s%s", seen->kernels.size ? ", " : "", kernel);
}

static double *see_plan(void *user, const Plan *plan, double seconds_to_make) {
    (void)seconds_to_make;
    Seen *seen = user;
    LIST_EACH (step, &plan->steps) {
        note(seen, step->kind->name);
    }
    seen->working_size += plan->working_size;
    return NULL;
}

static void see_node(void *user, const Node *node, const Tensor *const *outputs, double seconds) {
    (void)outputs;
    (void)seconds;
    note(user, node->op_type);
}

/* Runs the model on zeros, without rewrites. Inputs whose names begin with w become constants. */
static Seen run(Arena *arena, const char *text) {
    Model *model = testing_model(arena, text);
    Graph *graph = model->graph;
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        Value *input = graph->inputs.items[i];
        inputs[i] = tensor_create_like(arena, &input->type);
        if (input->name[0] == 'w')
            value_replace_uses(input, graph_add_constant(graph, NULL, inputs[i]));
    }
    Error error = {0};
    Engine engine = {model_prepare(model, &(SessionOptions){.no_rewrites = true}, arena, &error),
                     weights_create(arena, arena),
                     {ISA_PORTABLE, .cache_size = 1 << 20}};
    Seen seen = {.kernels.arena = arena};
    Request request = {inputs, ARENA_ARRAY(arena, const Tensor *, graph->outputs.count),
                       .observer = &(Observer){see_plan, see_node, &seen}, arena, &error};
    testing_check(runner_run(runner_create(&engine, arena_create(arena)), &request), &error);
    return seen;
}

static void expect(Arena *arena, const char *text, const char *kernels) {
    Seen seen = run(arena, text);
    assert_string_equal(text_string(&seen.kernels), kernels);
}

static void test_tails_fuse_through_views(void **state) {
    expect(*state,
           "g (float[1,6,5,8] x, float[8,8] w, float[8,1,1] wg) => (y) {"
           "  m = MatMul(x, w)  s = Sigmoid(m)  a = Mul(m, s)  t = Transpose<perm = [0,3,1,2]>(a)"
           "  g = Mul(wg, t)  y = Transpose<perm = [0,2,3,1]>(g) }",
           "matrix product");
}

static void test_convolutions_stay_channels_last(void **state) {
    expect(*state,
           "g (float[1,4,6,6] x, float[4,4,3,3] w, float[4] ws) => (y) {"
           "  c = Conv(x, w)  p = MaxPool<kernel_shape = [2,2]>(c)"
           "  t = Transpose<perm = [0,2,3,1]>(p)  n = LayerNormalization(t, ws)"
           "  u = Transpose<perm = [0,3,1,2]>(n)  d = Conv(u, w)  y = Relu(d) }",
           "convolution, pool, norm, convolution");
}

static void test_concat_and_split_copy_nothing(void **state) {
    expect(*state,
           "g (float[1,4,6,6] x, float[4,4,1,1] w, float[1,6,1,1] wl) => (y) {"
           "  c = Conv(x, w)  d = Conv(c, w)  e = Relu(d)  j = Concat<axis = 1>(c, e, c2)"
           "  c2 = Conv(e, w)  l, h = Split<axis = 1, num_outputs = 2>(j)  y = Conv(h, wl) }",
           "convolution, convolution, convolution, convolution");
}

static void test_a_chain_of_views_is_one_copy(void **state) {
    expect(
        *state,
        "g (float[4,4,32] x) => (y) <int64[2] c = {1,3}, int64[5] s = {2,2,2,2,32}> {"
        "  a, b = Split(x, c)  h = Concat<axis = 0>(b, a)  e, f = Split<axis = 1>(h, c)"
        "  k = Concat<axis = 1>(f, e)  r = Reshape(k, s)  y = Transpose<perm = [0,2,1,3,4]>(r) }",
        "composed copy");
}

static void test_attention_is_one_step(void **state) {
    expect(*state,
           "g (float[2,9,3,8] x, float[2,1,1,9] m, float[24,2] w) => (y)"
           "  <float s = {4}, int64[3] z = {2,9,24}> {"
           "  q = Transpose<perm = [0,2,1,3]>(x)  k = Transpose<perm = [0,2,3,1]>(x)"
           "  p = MatMul(q, k)  d = Div(p, s)  e = Add(d, m)  g = Softmax(e)"
           "  v = Transpose<perm = [0,2,1,3]>(x)  o = MatMul(g, v)"
           "  t = Transpose<perm = [0,2,1,3]>(o)  r = Reshape(t, z)  y = MatMul(r, w) }",
           "attention, matrix product");
}

static void test_the_attention_operator_is_one_step_too(void **state) {
    expect(*state,
           "<ir_version: 10, opset_import: [\"\": 23]>"
           "g (float[1,9,16] x, float[9,9] m, float[16,2] w) => (y) {"
           "  a = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x, m)  y = MatMul(a, w) }",
           "attention, matrix product");
}

static void test_shared_heads_are_not_repeated(void **state) {
    expect(*state,
           "<ir_version: 10, opset_import: [\"\": 23]>"
           "g (float[2,9,48] q, float[2,9,16] k, float[48,2] w) => (y) {"
           "  a = Attention<q_num_heads = 6, kv_num_heads = 2>(q, k, k)  y = MatMul(a, w) }",
           "attention, matrix product");
}

static void test_chain_is_one_pass_and_shapes_are_free(void **state) {
    expect(*state,
           "g (float[4,6] x, float[6] b) => (y) {"
           "  s = Shape(x)  a = Add(x, b)  e = Erf(a)  m = Mul(a, e)  y = Reshape(m, s) }",
           "element-wise");
}

static void test_memory_is_reused(void **state) {
    Seen seen = run(*state, "g (float[16,16] x, float[16,16] w) => (y) {"
                            "  a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)"
                            "  d = MatMul(c, w)  y = MatMul(d, w) }");
    assert_int_equal(seen.working_size, sizeof(float[2][16][16]));
}

static void test_large_results_exist_a_band_at_a_time(void **state) {
    Seen seen = run(*state, "g (float[1,1,256,256] x, float[64,1,1,1] w, float[64,1,3,3] wd,"
                            "   float[1,64,1,1] wp) => (y) {"
                            "  a = Conv(x, w)  b = Conv<group = 64>(a, wd)  y = Conv(b, wp) }");
    assert_string_equal(text_string(&seen.kernels), "depth-first");
    assert_in_range(seen.working_size, 1, sizeof(float[64][256][256]) / 4);
}

static void test_kernels_go_on_after_a_shape_from_data(void **state) {
    expect(*state,
           "g (float[3,4] x, bool[3] k, float[4,4] w) => (y) {"
           "  m = MatMul(x, w)  c = Compress<axis = 0>(m, k)  j = Concat<axis = 0>(c, x)"
           "  y = MatMul(j, w) }",
           "matrix product, Compress, matrix product");
}

static void test_loop_bodies_get_kernels(void **state) {
    expect(*state,
           "g (float[3,4] x, float[4,4] w) => (y) <int64 n = {2}, bool t = {1}> {"
           "  y = Loop(n, t, x) <body = b (int64 i, bool c, float[3,4] h) => (bool c, float[3,4] r)"
           "    { m = MatMul(h, w)  r = Tanh(m) }> }",
           "matrix product, matrix product, Loop");
}

static void test_half_precision_runs_in_float(void **state) {
    expect(*state,
           "g (float16[3,4] x, float16[4,4] w) => (y) {"
           "  m = MatMul(x, w)  r = Relu(m)  y = MatMul(r, w) }",
           "conversion, matrix product, matrix product, conversion");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_tails_fuse_through_views),
        ARENA_TEST(test_convolutions_stay_channels_last),
        ARENA_TEST(test_concat_and_split_copy_nothing),
        ARENA_TEST(test_a_chain_of_views_is_one_copy),
        ARENA_TEST(test_attention_is_one_step),
        ARENA_TEST(test_shared_heads_are_not_repeated),
        ARENA_TEST(test_the_attention_operator_is_one_step_too),
        ARENA_TEST(test_chain_is_one_pass_and_shapes_are_free),
        ARENA_TEST(test_memory_is_reused),
        ARENA_TEST(test_large_results_exist_a_band_at_a_time),
        ARENA_TEST(test_kernels_go_on_after_a_shape_from_data),
        ARENA_TEST(test_loop_bodies_get_kernels),
        ARENA_TEST(test_half_precision_runs_in_float),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
