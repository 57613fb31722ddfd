#include "formats/fuzz_readers.h"

#include "formats/formats.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"
#include "graph/inference.h"
#include "ops/families.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Attempt {
    Bytes contents;
    Arena *arena;
} Attempt;

static void require(bool holds, const char *what, const Error *error) {
    if (holds)
        return;
    (void)fprintf(stderr, "%s: %s\n", what, error->message);
    abort();
}

static bool was_read(bool done, const Error *error) {
    require(done != error->failed, "the result and the error disagree", error);
    return done;
}

static void write_and_read(const Model *model, const Format *format, Arena *arena) {
    Error error = {0};
    Bytes written = {0};
    if (model_write_bytes(model, format, &written, arena, &error))
        require(model_read_bytes(written, "written", model->vocabulary, arena, &error),
                "what was written cannot be read", &error);
}

static void read_model(Bytes contents, Arena *arena) {
    Error error = {0};
    Model *model = model_read_bytes(contents, "input", vocabulary_standard(arena), arena, &error);
    if (was_read(model, &error) && graph_infer(model->graph, &error)) {
        write_and_read(model, &format_onnx, arena);
        write_and_read(model, &format_onnx_text, arena);
    }
}

static void read_tensors(Bytes contents, Arena *arena) {
    NamedTensors tensors = {0};
    Error error = {0};
    if (npy_recognise(contents))
        was_read(npy_read(contents, arena, &error), &error);
    else if (contents.size && contents.data[0] == 'P')
        was_read(npz_read(contents, &tensors, arena, &error), &error);
    for (Container container = CONTAINER_TENSOR; container < CONTAINER_UNKNOWN; container++) {
        NamedTensor value = {0};
        error.failed = false;
        if (was_read(onnx_value_read(&(Source){NULL, contents}, &(Type){.container = container},
                                     &value, arena, &error),
                     &error))
            onnx_value_write(&value, &(Rope){.arena = arena}, &error);
    }
}

static bool read_every_way(void *argument) {
    const Attempt *attempt = argument;
    read_model(attempt->contents, attempt->arena);
    read_tensors(attempt->contents, attempt->arena);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Attempt attempt = {{data, size}, arena_create(NULL)};
    Error error = {0};
    arena_guard(read_every_way, &attempt, &error);
    arena_destroy(attempt.arena);
    return 0;
}
