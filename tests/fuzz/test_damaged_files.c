/* Every truncation of a few files, and seeded changes to them, through the fuzzing targets. */
#include "support/models.h"

#include "adapt/adapt.h"
#include "adapt/tflite/tflite.h"
#include "base/bytes.h"
#include "base/random.h"
#include "formats/formats.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"
#include "fuzz/targets.h"
#include "graph/inference.h"

enum { CHANGES = 400 };

static const char *const model_text =
    "<ir_version: 10, opset_import: [\"\": 17, \"local\": 1], metadata_props: [\"k\": \"v\"]>\n"
    "g (float[N,2] x, bool c, float[2] w = {1, 2}, seq(map(int64, float)) m) => (float[N,2] y)\n"
    "<int4[3] n = {18, 3}, string[1] s = {\"a\"}, float[2] e = [\"location\": \"file\"]> {\n"
    "  [scale] a = local.F<k = 2.0>(x)\n"
    "  b = ReduceMean<axes = [1]>(a)\n"
    "  y = If<then_branch = t () => (r) { r = Mul(a, w) }, else_branch = f () => (r) { r = Add(b, "
    "e) }>(c)\n"
    "}\n"
    "<domain: \"local\", opset_import: [\"\": 17]>\n"
    "F <k> (p) => (q) { f = Constant<value_float: float = @k>() q = Mul(p, f) }";

/* Each input has an allocation of its own, so that a sanitizer sees a read past its end. */
static void damage(const char *name, Bytes file, Arena *arena) {
    const FuzzTarget *target = fuzz_target_named(name);
    Random random = {1};
    size_t refused = 0;
    for (size_t size = 0; size < file.size; size++)
        refused += !fuzz_target_try(target, (Bytes){arena_copy(arena, file.data, size, 1), size},
                                    &(Error){0});
    assert_true(refused > file.size / 2);
    for (int change = 0; change < CHANGES; change++) {
        uint8_t *data = arena_copy(arena, file.data, file.size, 1);
        data[random_bits(&random) % file.size] = (uint8_t)random_bits(&random);
        fuzz_target_try(target, (Bytes){data, file.size}, &(Error){0});
    }
}

static void damaged_models_are_survived(void **state) {
    Bytes binary = {0};
    Error error = {0};
    testing_check(
        model_write_bytes(testing_model(*state, model_text), &format_onnx, &binary, *state, &error),
        &error);
    damage("onnx", binary, *state);
    damage("onnxtxt", bytes_of_string(model_text), *state);
}

static void damaged_tflite_is_survived(void **state) {
    Model *model =
        testing_model(*state, "<ir_version: 10, opset_import: [\"\": 21]>\n"
                              "g (float[N,1,4,4] x, bool c) => (float[N,1,2,2] y)\n"
                              "<float[1,1,1,2] w = {1, 2}, float s = {0.5}> {\n"
                              "  a = Conv<strides = [2, 2], pads = [0, 1, 0, 0]>(x, w)\n"
                              "  q = QuantizeLinear(a, s)\n"
                              "  d = DequantizeLinear(q, s)\n"
                              "  y = If<then_branch = t () => (r) { r = MatMul(d, d) },\n"
                              "         else_branch = f () => (r) { r = Softmax(d) }>(c)\n"
                              "}");
    Bytes file = {0};
    Error error = {0};
    testing_check(graph_infer(model->graph, &error) &&
                      model_adapt(model, &backend_tflite, &(AdaptOptions){0}, &error) &&
                      model_write_bytes(model, &format_tflite, &file, *state, &error),
                  &error);
    damage("tflite", file, *state);
}

static void damaged_tensors_are_survived(void **state) {
    Bytes strings[] = {bytes_of_string("é"), bytes_of_string("two")};
    NamedTensor value = {"x", tensor_wrap(*state, ELEMENT_STRING, (int64_t[]){1, 2}, 2, strings)};
    Rope files[] = {{.arena = *state}, {.arena = *state}, {.arena = *state}};
    Error error = {0};
    testing_check(npy_write(value.tensor, &files[0], &error) &&
                      npz_write(&(NamedTensors){&value, 1, 1}, &files[1], &error) &&
                      onnx_value_write(&value, &files[2], &error),
                  &error);
    for (int file = 0; file < COUNT_OF(files); file++)
        damage("tensors", rope_join(&files[file], *state), *state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(damaged_models_are_survived),
        ARENA_TEST(damaged_tflite_is_survived),
        ARENA_TEST(damaged_tensors_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
