/* The public interface, used as a program outside the library would use it. */
#include "gimbal.h"
#include "support/testing.h"

#include <string.h>

#define HEADER "<ir_version: 10, opset_import: [\"\": 21, \"my\": 1]>\n"

static const char difference[] =
    HEADER "g (float[N] a, float[N] b) => (float[N] y) { t = Sub(a, b) y = Identity(t) }";
static const char repeating[] =
    HEADER "g (float[N] a) => (float[N,2] y) { y = my.Repeat <times = 2> (a) }";

static const float first[] = {5, 7};
static const float second[] = {1, 2};

static gimbal_source source_of(const char *text) {
    return (gimbal_source){.data = text, .size = strlen(text)};
}

static gimbal_value vector(const char *name, const float *data) {
    return (gimbal_value){name, GIMBAL_TENSOR, GIMBAL_FLOAT, 1, {2}, data};
}

static void expect(const gimbal_result *result, gimbal_status status, const char *cause) {
    if (result->status != status || !strstr(result->error, cause))
        fail_msg("status %d: %s", result->status, result->error);
    gimbal_result_free(result);
}

static void an_optimized_model_runs_from_memory(void **state) {
    (void)state;
    gimbal_optimize_job job = {sizeof job, .model = source_of(difference)};
    gimbal_options options = {sizeof options, .set = GIMBAL_LIST("N=2")};
    const gimbal_result *optimized = gimbal_optimize(&job, &options);
    assert_string_equal(optimized->error, "");
    assert_non_null(strstr(optimized->json, "\"verdict\":\"same\""));

    gimbal_source model = {.data = optimized->model.data, .size = optimized->model.size};
    gimbal_session *session = NULL;
    expect(gimbal_session_create(&model, NULL, &session), GIMBAL_OK, "");
    assert_int_equal(session->inputs[1].dims[0], 2);
    gimbal_value by_place[] = {vector(NULL, first), vector(NULL, second)};
    gimbal_value by_name[] = {vector("b", second), vector("a", first)};
    const gimbal_result *runs[] = {gimbal_session_run(session, by_place, 2, NULL),
                                   gimbal_session_run(session, by_name, 2, NULL)};
    gimbal_session_free(session);
    gimbal_result_free(optimized);
    for (int i = 0; i < 2; i++) {
        assert_string_equal(runs[i]->values[0].name, "y");
        assert_memory_equal(runs[i]->values[0].data, ((float[]){4, 5}), sizeof first);
        gimbal_result_free(runs[i]);
    }
}

static void malformed_values_are_refused(void **state) {
    (void)state;
    gimbal_source model = source_of(difference);
    gimbal_session *session = NULL;
    expect(gimbal_session_create(&model, NULL, &session), GIMBAL_OK, "");
    const struct {
        gimbal_value value;
        const char *cause;
    } cases[] = {
        {vector("b", NULL), "input \"b\": it has no data"},
        {vector("a", second), "input \"a\" is given twice"},
        {{"b", GIMBAL_TENSOR, GIMBAL_FLOAT, 1, {-2}, second}, "out of range"},
        {{"b", GIMBAL_TENSOR, GIMBAL_FLOAT, 40, {2}, second}, "its rank is 40"},
        {{"b", GIMBAL_TENSOR, (gimbal_element)99, 1, {2}, second}, "element type"},
        {{"b", GIMBAL_TENSOR, GIMBAL_FLOAT, 1, {1}, second}, "\"N\" is 2"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gimbal_value inputs[] = {vector("a", first), cases[i].value};
        expect(gimbal_session_run(session, inputs, 2, NULL), GIMBAL_FAILED, cases[i].cause);
    }
    gimbal_session_free(session);
}

static void structs_of_other_versions_work(void **state) {
    (void)state;
    gimbal_inspect_job older = {offsetof(gimbal_inspect_job, summary), source_of(difference),
                                .mermaid = "past its size, so never read"};
    expect(gimbal_inspect(&older, NULL), GIMBAL_OK, "");

    struct {
        gimbal_options known;
        int64_t added;
    } newer = {.known.size = sizeof newer};
    expect(gimbal_inspect(&older, &newer.known), GIMBAL_OK, "");
    newer.added = 1;
    expect(gimbal_inspect(&older, &newer.known), GIMBAL_WRONG_USAGE, "does not have");
    expect(gimbal_inspect(&(gimbal_inspect_job){0}, NULL), GIMBAL_WRONG_USAGE, "`size`");
    expect(gimbal_inspect(&(gimbal_inspect_job){.size = sizeof older}, NULL), GIMBAL_WRONG_USAGE,
           "no model");
}

static bool repeat_shape(void *user, gimbal_call *call) {
    (void)user;
    gimbal_value output = call->inputs[0];
    output.dims[output.rank++] = *(const int64_t *)call->attributes[0].data;
    return gimbal_call_set_output(call, 0, &output);
}

static bool repeat(void *user, gimbal_call *call) {
    if (user)
        return gimbal_call_fail(call, user);
    const float *x = call->inputs[0].data;
    float y[] = {x[0], x[0], x[1], x[1]};
    return gimbal_call_set_output(call, 0,
                                  &(gimbal_value){NULL, GIMBAL_TENSOR, GIMBAL_FLOAT, 2, {2, 2}, y});
}

static void a_callback_is_an_operator(void **state) {
    (void)state;
    gimbal_operator own = {"my", "Repeat", repeat, repeat_shape, NULL};
    gimbal_value input = vector("a", first);
    gimbal_options options = {sizeof options, .operators = &own, .operator_count = 1,
                              .values = &input, .value_count = 1};
    gimbal_run_job job = {sizeof job, .model = source_of(repeating)};
    const gimbal_result *result = gimbal_run(&job, &options);
    assert_string_equal(result->error, "");
    assert_memory_equal(result->values[0].data, ((float[]){5, 5, 7, 7}), 2 * sizeof first);
    gimbal_result_free(result);

    own.user = "the device is busy";
    expect(gimbal_run(&job, &options), GIMBAL_FAILED, "the device is busy");
}

static bool count_down(void *user) {
    return --*(int *)user < 0;
}

static void a_job_stops_at_whichever_check_it_is_asked_to(void **state) {
    (void)state;
    gimbal_optimize_job job = {sizeof job, .model = source_of(difference)};
    for (int allowed = 0;; allowed++) {
        int left = allowed;
        gimbal_options options = {sizeof options, .monitor = {count_down, .user = &left}};
        const gimbal_result *result = gimbal_optimize(&job, &options);
        assert_int_equal(result->model.size == 0, left < 0);
        expect(result, left < 0 ? GIMBAL_INTERRUPTED : GIMBAL_OK, "");
        if (left >= 0) {
            assert_true(allowed > 0);
            return;
        }
    }
}

static void a_request_keeps_its_first_mistake(void **state) {
    (void)state;
    gimbal_request *request = gimbal_request_create("bench");
    gimbal_request_set_model(request, "model", (gimbal_bytes){difference, strlen(difference)});
    gimbal_request_set(request, "runs", "1");
    expect(gimbal_request_run(request), GIMBAL_OK, "");
    gimbal_request_set(request, "profile", "yes");
    gimbal_request_set(request, "runs", "many");
    expect(gimbal_request_run(request), GIMBAL_WRONG_USAGE, "\"profile\" takes true or false");
    gimbal_request_free(request);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_optimized_model_runs_from_memory),
        cmocka_unit_test(malformed_values_are_refused),
        cmocka_unit_test(structs_of_other_versions_work),
        cmocka_unit_test(a_callback_is_an_operator),
        cmocka_unit_test(a_job_stops_at_whichever_check_it_is_asked_to),
        cmocka_unit_test(a_request_keeps_its_first_mistake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
