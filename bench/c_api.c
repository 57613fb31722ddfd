/* Times Gimbal's C API beside onnxruntime's, in turns in one process, and prints a Markdown table.
 *
 *     c_api THREADS SECONDS MODEL.onnx...
 *
 * Symbolic sizes come from a shapes.json beside the model, as they do for compare.py. */
#include <gimbal.h>

#include <jansson.h>
#include <math.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_PORTS = 256, MOST_SAMPLES = 1 << 16, ROUNDS = 3, BATCH = 1, LENGTH = 128 };

/* One model in both runtimes, on the same inputs. */
typedef struct Contest {
    const OrtApi *api;
    gimbal_session *ours;
    OrtSession *theirs;
    gimbal_value inputs[MOST_PORTS];
    OrtValue *their_inputs[MOST_PORTS];
    const char *input_names[MOST_PORTS], *output_names[MOST_PORTS];
} Contest;

static void require(bool holds, const char *message) {
    if (holds)
        return;
    (void)fprintf(stderr, "error: %s\n", message);
    exit(1);
}

static void check_ours(const gimbal_result *result) {
    require(result->status == GIMBAL_OK, result->error);
    gimbal_result_free(result);
}

static void check_theirs(const OrtApi *api, OrtStatus *status) {
    require(!status, status ? api->GetErrorMessage(status) : "");
}

static void run_ours(Contest *contest) {
    check_ours(
        gimbal_session_run(contest->ours, contest->inputs, contest->ours->input_count, NULL));
}

static void run_theirs(Contest *contest) {
    OrtValue *outputs[MOST_PORTS];
    size_t count = contest->ours->output_count;
    memset(outputs, 0, count * sizeof *outputs);
    check_theirs(contest->api, contest->api->Run(contest->theirs, NULL, contest->input_names,
                                                 (const OrtValue *const *)contest->their_inputs,
                                                 contest->ours->input_count, contest->output_names,
                                                 count, outputs));
    for (size_t i = 0; i < count; i++)
        contest->api->ReleaseValue(outputs[i]);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_seconds(void (*run)(Contest *), Contest *contest, double budget) {
    static double samples[MOST_SAMPLES];
    /* Long enough for the spinning workers of the other runtime to fall asleep. */
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    size_t count = 0;
    for (double end = now() + budget; count < MOST_SAMPLES && (count < 3 || now() < end); count++) {
        double start = now();
        run(contest);
        samples[count] = now() - start;
    }
    qsort(samples, count, sizeof *samples, compare_times);
    return samples[count / 2];
}

/* Floats are seeded, and integers are ones, which are valid tokens, masks and types alike. */
static void add_input(Contest *contest, size_t position, const json_t *shapes) {
    const gimbal_port *port = &contest->ours->inputs[position];
    bool is_float = port->element == GIMBAL_FLOAT;
    require(port->rank >= 0 && (is_float || port->element == GIMBAL_INT64),
            "each input must be a float or int64 tensor of a known rank");
    gimbal_value *input = &contest->inputs[position];
    *input = (gimbal_value){port->name, GIMBAL_TENSOR, port->element, .rank = port->rank};
    int64_t count = 1;
    for (int axis = 0; axis < port->rank; axis++) {
        const json_t *listed = json_array_get(json_object_get(shapes, port->name), axis);
        int64_t guess = port->dims[axis] >= 0 ? port->dims[axis] : axis ? LENGTH : BATCH;
        count *= input->dims[axis] = listed ? json_integer_value(listed) : guess;
    }
    const OrtApi *api = contest->api;
    OrtAllocator *allocator = NULL;
    void *data = NULL;
    check_theirs(api, api->GetAllocatorWithDefaultOptions(&allocator));
    check_theirs(api, api->CreateTensorAsOrtValue(allocator, input->dims, port->rank,
                                                  (ONNXTensorElementDataType)port->element,
                                                  &contest->their_inputs[position]));
    check_theirs(api, api->GetTensorMutableData(contest->their_inputs[position], &data));
    for (int64_t i = 0; i < count; i++) {
        if (is_float)
            ((float *)data)[i] = (float)(2 * drand48() - 1);
        else
            ((int64_t *)data)[i] = 1;
    }
    input->data = data;
    contest->input_names[position] = port->name;
}

static void open_model(Contest *contest, OrtEnv *environment, const char *path, int threads) {
    gimbal_options options = {sizeof options, .threads = threads};
    check_ours(gimbal_session_create(&(gimbal_source){.path = path}, &options, &contest->ours));
    require(contest->ours->input_count <= MOST_PORTS && contest->ours->output_count <= MOST_PORTS,
            "the model has too many inputs or outputs");
    for (size_t i = 0; i < contest->ours->output_count; i++)
        contest->output_names[i] = contest->ours->outputs[i].name;

    const OrtApi *api = contest->api;
    OrtSessionOptions *settings = NULL;
    check_theirs(api, api->CreateSessionOptions(&settings));
    check_theirs(api, api->SetIntraOpNumThreads(settings, threads));
    check_theirs(api, api->CreateSession(environment, path, settings, &contest->theirs));
    api->ReleaseSessionOptions(settings);
}

/* Prints the model's row, and returns onnxruntime's time over Gimbal's. */
static double compare(Contest *contest, const char *path, double budget) {
    const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;
    char listing[FILENAME_MAX];
    (void)snprintf(listing, sizeof listing, "%.*sshapes.json", (int)(file - path), path);
    json_t *shapes = json_load_file(listing, 0, NULL);
    int stem = (int)strcspn(file, ".");
    for (size_t i = 0; i < contest->ours->input_count; i++)
        add_input(contest, i, json_object_getn(shapes, file, stem));
    json_decref(shapes);

    double ours = INFINITY, theirs = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        ours = fmin(ours, median_seconds(run_ours, contest, budget / ROUNDS));
        theirs = fmin(theirs, median_seconds(run_theirs, contest, budget / ROUNDS));
    }
    printf("| %.*s | %.3f | %.3f | %.2fx |\n", stem, file, 1e3 * ours, 1e3 * theirs, theirs / ours);
    return theirs / ours;
}

static void close_model(Contest *contest) {
    for (size_t i = 0; i < contest->ours->input_count; i++)
        contest->api->ReleaseValue(contest->their_inputs[i]);
    contest->api->ReleaseSession(contest->theirs);
    gimbal_session_free(contest->ours);
}

int main(int count, char **words) {
    require(count > 3, "usage: c_api THREADS SECONDS MODEL.onnx...");
    int threads = (int)strtol(words[1], NULL, 10);
    Contest contest = {.api = OrtGetApiBase()->GetApi(ORT_API_VERSION)};
    require(contest.api, "onnxruntime's library is older than its header");
    OrtEnv *environment = NULL;
    check_theirs(contest.api, contest.api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &environment));
    printf("\nMilliseconds for a run through C on %d thread(s)\n\n"
           "| Model | gimbal | onnxruntime %s | ratio |\n| --- | ---: | ---: | ---: |\n",
           threads, OrtGetApiBase()->GetVersionString());
    double logarithms = 0;
    for (int i = 3; i < count; i++) {
        open_model(&contest, environment, words[i], threads);
        logarithms += log(compare(&contest, words[i], strtod(words[2], NULL)));
        close_model(&contest);
    }
    printf("| **geometric mean** | | | %.2fx |\n", exp(logarithms / (count - 3)));
    contest.api->ReleaseEnv(environment);
    return 0;
}
