/* Runs the example classifier on one image: classify examples/classifier.onnxtxt */
#include <gimbal.h>

#include <stdio.h>

enum { SIDE = 8 };

/* Frees the result, after printing its error if it has one. */
static bool succeeded(const gimbal_result *result) {
    bool done = result->status == GIMBAL_OK;
    if (!done)
        fprintf(stderr, "error: %s\n", result->error);
    gimbal_result_free(result);
    return done;
}

int main(int count, char **words) {
    gimbal_source model = {.path = count > 1 ? words[1] : NULL};
    gimbal_options options = {sizeof options, .threads = 1};
    gimbal_session *session = NULL;
    if (!succeeded(gimbal_session_create(&model, &options, &session)))
        return 1;

    float diagonal[SIDE][SIDE] = {0};
    for (int i = 0; i < SIDE; i++)
        diagonal[i][i] = 1;
    gimbal_value image = {"image", GIMBAL_TENSOR, GIMBAL_FLOAT, 4, {1, 1, SIDE, SIDE}, diagonal};

    const gimbal_result *result = gimbal_session_run(session, &image, 1, NULL);
    if (result->status == GIMBAL_OK) {
        const gimbal_value *scores = &result->values[0];
        for (int i = 0; i < scores->dims[1]; i++)
            printf("class %d: %.4f\n", i, ((const float *)scores->data)[i]);
    }
    gimbal_session_free(session);
    return !succeeded(result);
}
