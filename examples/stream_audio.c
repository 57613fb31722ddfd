/* Streams raw float samples from stdin to stdout through two models, a frame at a time:
 *
 *     stream_audio examples/level.onnxtxt examples/gate.onnxtxt < in.raw > out.raw
 *
 * The first is written over the whole signal and is pulsed; the second has state of its own. */
#include <gimbal.h>

#include <stdio.h>

enum { FRAME = 16 };

typedef struct Stage {
    gimbal_session *session;
    gimbal_stream *stream;
} Stage;

static bool is_ok(const gimbal_result *result) {
    if (result->status != GIMBAL_OK)
        fprintf(stderr, "error: %s\n", result->error);
    return result->status == GIMBAL_OK;
}

static bool open_stage(Stage *stage, const char *path, const gimbal_options *options) {
    const gimbal_result *result =
        gimbal_session_create(&(gimbal_source){.path = path}, options, &stage->session);
    if (stage->session) {
        gimbal_result_free(result);
        result = gimbal_stream_create(stage->session, &stage->stream);
    }
    bool opened = is_ok(result);
    gimbal_result_free(result);
    return opened;
}

/* A stream's results are its own, so nothing here is allocated or freed. */
static bool process(const Stage *level, const Stage *gate, const float *samples, size_t count) {
    gimbal_value inputs[2] = {{"audio", GIMBAL_TENSOR, GIMBAL_FLOAT, 3, {1, 1, FRAME}, samples}};
    const gimbal_result *result = gimbal_stream_run(level->stream, inputs, 1);
    if (!is_ok(result))
        return false;
    inputs[1] = result->values[0];
    result = gimbal_stream_run(gate->stream, inputs, 2);
    return is_ok(result) && fwrite(result->values[0].data, sizeof(float), count, stdout) == count;
}

int main(int count, char **words) {
    Stage stages[2] = {{0}};
    gimbal_options pulsed = {sizeof pulsed, .threads = 1, .pulse = "T=16"};
    gimbal_options stateful = {sizeof stateful, .threads = 1,
                               .state = GIMBAL_LIST("gain=next_gain")};
    bool done = count == 3 && open_stage(&stages[0], words[1], &pulsed) &&
                open_stage(&stages[1], words[2], &stateful);
    for (size_t filled = FRAME; done && filled == FRAME;) {
        float samples[FRAME] = {0};
        filled = fread(samples, sizeof(float), FRAME, stdin);
        done = process(&stages[0], &stages[1], samples, filled);
    }
    for (int i = 0; i < 2; i++) {
        gimbal_stream_free(stages[i].stream);
        gimbal_session_free(stages[i].session);
    }
    return !done;
}
