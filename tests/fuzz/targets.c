#include "fuzz/targets.h"

#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"
#include "fuzz/bundles.h"
#include "fuzz/exercise.h"
#include "fuzz/mutate.h"

static bool read_onnx(Bytes contents, Arena *arena, Error *error) {
    return exercise_file(&format_onnx, contents, arena, error);
}

static bool read_onnx_text(Bytes contents, Arena *arena, Error *error) {
    return exercise_file(&format_onnx_text, contents, arena, error);
}

static bool read_tflite(Bytes contents, Arena *arena, Error *error) {
    return exercise_file(&format_tflite, contents, arena, error);
}

/* A .pb file does not say what it holds, so it is read as each kind of value. */
static bool read_onnx_values(Bytes contents, NamedTensors *tensors, Arena *arena, Error *error) {
    for (Container container = CONTAINER_TENSOR; container < CONTAINER_UNKNOWN; container++) {
        NamedTensor value = {0};
        Error why = {0};
        if (exercise_agree(onnx_value_read(&(Source){NULL, contents},
                                           &(Type){.container = container}, &value, arena, &why),
                           &why))
            LIST_PUSH(arena, tensors, value);
    }
    return tensors->count || error_set(error, "not a value of any kind");
}

static bool read_tensors(Bytes contents, Arena *arena, Error *error) {
    NamedTensors tensors = {0};
    bool done = false;
    if (npy_recognise(contents)) {
        LIST_PUSH(arena, &tensors, ((NamedTensor){"x", npy_read(contents, arena, error)}));
        done = tensors.items[0].tensor;
    } else {
        done = (bytes_have_prefix(contents, "PK") ? npz_read : read_onnx_values)(contents, &tensors,
                                                                                 arena, error);
    }
    if (!exercise_agree(done, error))
        return false;
    LIST_EACH (value, &tensors) {
        Rope file = {.arena = arena};
        Error why = {0};
        onnx_value_write(value, &(Rope){.arena = arena}, &(Error){0});
        if (npy_write(value->tensor, &file, &why))
            exercise_require(npy_read(rope_join(&file, arena), arena, &why),
                             "what was written cannot be read", &why);
    }
    return true;
}

static const FuzzTarget targets[] = {
    {"onnx", read_onnx, mutate_onnx},     {"onnxtxt", read_onnx_text, mutate_onnx_text},
    {"tensors", read_tensors, NULL},      {"tflite", read_tflite, mutate_tflite},
    {"nnef", exercise_nnef, mutate_nnef}, {"yaml", exercise_descriptions, mutate_descriptions},
};

const FuzzTarget *fuzz_target_at(int position) {
    return position < COUNT_OF(targets) ? &targets[position] : NULL;
}

const FuzzTarget *fuzz_target_named(const char *name) {
    for (int row = 0; row < COUNT_OF(targets); row++)
        if (string_equal(targets[row].name, name))
            return &targets[row];
    return NULL;
}

typedef struct Attempt {
    const FuzzTarget *target;
    Bytes contents;
    Arena *arena;
    Error *error;
    bool accepted;
} Attempt;

static bool attempt_body(void *argument) {
    Attempt *attempt = argument;
    attempt->accepted = attempt->target->body(attempt->contents, attempt->arena, attempt->error);
    return true;
}

bool fuzz_target_try(const FuzzTarget *target, Bytes contents, Error *error) {
    Attempt attempt = {target, contents, arena_create(NULL), error, false};
    Error unwound = {0};
    exercise_require(arena_guard(attempt_body, &attempt, &unwound), "a small input", &unwound);
    arena_destroy(attempt.arena);
    return attempt.accepted;
}
