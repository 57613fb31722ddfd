/* Whichever allocation fails, a job gives its usual result, or an error and nothing half made. */
#include "base/file.h"
#include "base/staging.h"
#include "base/text.h"
#include "gimbal.h"
#include "support/testing.h"

#include <errno.h>
#include <glob.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODEL "examples/classifier.onnxtxt"

enum { FAILURES_PER_JOB = 24, MOST_SETTINGS = 10 };

static atomic_long allocations, failing;
static Arena *json_memory;

static bool must_fail(void) {
    return ++allocations == failing;
}

/* Arenas take their blocks from here, in place of the C library's. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int posix_memalign(void **memory, size_t alignment, size_t size) {
    size_t rounded = (size + alignment - 1) / alignment * alignment;
    *memory = must_fail() ? NULL : aligned_alloc(alignment, rounded);
    return *memory ? 0 : ENOMEM;
}

/* A failure leaks the JSON that was being built, so all of it is freed together. */
static void *allocate_json(size_t size) {
    void *memory = must_fail() ? NULL : malloc(size);
    arena_defer(json_memory, free, memory);
    return memory;
}

static void free_json(void *memory) {
    (void)memory;
}

static const struct {
    const char *command, *output, *settings[MOST_SETTINGS];
} jobs[] = {
    {"optimize", "out.onnx", {"external-data", "true"}},
    {"convert", "out.tflite", {"threads", "1"}},
    {"convert", "out.nnef", {"threads", "1"}},
    {"convert", "out.nnef.tgz", {"threads", "1"}},
    {"adapt", "out.onnxtxt", {"backend", "examples/npu.yaml"}},
    {"quantize", "out.onnx", {"weights-only", "true"}},
    {"export", "firmware", {"set", "batch=1"}},
    {"run", "out.npz", {"threads", "1"}},
    {"verify", NULL, {"other", MODEL, "per-node", "true"}},
    {"inspect", NULL, {"trace", "features:1", "dot", "-"}},
    {"tiles", NULL, {"set", "batch=1", "split", "edges:2=2"}},
    {"schedule",
     NULL,
     {"set", "batch=1", "hardware", "examples/accelerators/camera_npu.yaml", "time-budget", "0",
      "threads", "1"}},
};

static const gimbal_result *run_job(int row, const char *output, long failure) {
    allocations = 0;
    failing = failure;
    gimbal_request *request = gimbal_request_create(jobs[row].command);
    gimbal_request_set(request, "model", MODEL);
    if (output)
        gimbal_request_set(request, "output", output);
    for (const char *const *setting = jobs[row].settings; *setting; setting += 2)
        gimbal_request_set(request, setting[0], setting[1]);
    const gimbal_result *result = gimbal_request_run(request);
    gimbal_request_free(request);
    failing = 0;
    return result;
}

static void assert_no_drafts(const char *folder, Arena *arena) {
    glob_t found;
    assert_int_equal(glob(string_format(arena, "%s/.gimbal-*", folder), 0, NULL, &found),
                     GLOB_NOMATCH);
    globfree(&found);
}

static void assert_lacks_memory(const gimbal_result *result) {
    assert_int_equal(result->status, GIMBAL_FAILED);
    assert_string_equal(result->error, "out of memory");
}

static void a_job_is_whole_or_fails(void **state) {
    Arena *arena = json_memory = *state;
    json_set_alloc_funcs(allocate_json, free_json);
    char *folder = mkdtemp(string_copy(arena, "/tmp/gimbal-test-XXXXXX"));
    for (int row = 0; row < COUNT_OF(jobs); row++) {
        const char *output =
            jobs[row].output ? string_format(arena, "%s/%s", folder, jobs[row].output) : NULL;
        const gimbal_result *usual = run_job(row, output, 0);
        assert_string_equal(usual->error, "");
        long count = allocations;
        for (long failure = 1; failure <= count; failure += count / FAILURES_PER_JOB + 1) {
            const gimbal_result *result = run_job(row, output, failure);
            if (result->status == GIMBAL_OK)
                assert_string_equal(result->json, usual->json);
            else
                assert_lacks_memory(result);
            assert_true(!output || access(output, F_OK) == 0);
            assert_no_drafts(folder, arena);
            gimbal_result_free(result);
        }
        gimbal_result_free(usual);
    }
    folder_remove(folder);
    json_set_alloc_funcs(malloc, free);
}

static gimbal_session *open_session(void) {
    gimbal_session *session = NULL;
    gimbal_options options = {sizeof options, .threads = 1};
    gimbal_result_free(gimbal_session_create(&(gimbal_source){.path = MODEL}, &options, &session));
    return session;
}

static void a_session_works_after_a_run_that_failed(void **state) {
    (void)state;
    static const float pixels[64] = {1, 2, 3};
    gimbal_value image = {"image", GIMBAL_TENSOR, GIMBAL_FLOAT, 4, {1, 1, 8, 8}, pixels};
    gimbal_session *session = open_session();
    allocations = 0;
    const gimbal_result *usual = gimbal_session_run(session, &image, 1, NULL);
    long count = allocations;
    gimbal_session_free(session);
    for (long failure = 1; failure <= count; failure += count / 100 + 1) {
        session = open_session();
        failing = allocations + failure;
        const gimbal_result *failed = gimbal_session_run(session, &image, 1, NULL);
        failing = 0;
        assert_lacks_memory(failed);
        const gimbal_result *again = gimbal_session_run(session, &image, 1, NULL);
        assert_string_equal(again->error, "");
        assert_memory_equal(again->values->data, usual->values->data, 3 * sizeof(float));
        gimbal_session_free(session);
        gimbal_result_free(failed);
        gimbal_result_free(again);
    }
    gimbal_result_free(usual);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_job_is_whole_or_fails),
        cmocka_unit_test(a_session_works_after_a_run_that_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
