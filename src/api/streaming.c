#include "api/streaming.h"

#include "api/comparison.h"
#include "api/inputs.h"
#include "api/load.h"
#include "api/session.h"
#include "api/words.h"
#include "base/integer.h"
#include "graph/inference.h"
#include "report/streaming.h"
#include "stream/pulse.h"
#include "verify/compare.h"

#include <string.h>

static Model *make_pulsed(Job *job, const Model *model, const char *text) {
    const char *frames = NULL;
    const char *time = word_split_at_last(text, '=', &frames, job->arena);
    int64_t pulse = 0;
    if (!time || !word_to_integer(frames, 1, MAX_PULSE, &pulse)) {
        job_refuse_word(job, "pulse",
                        string_format(job->arena, "T=8, with 1 to %d frames", MAX_PULSE), text);
        return NULL;
    }
    Model *pulsed = model_pulse(model, time, pulse, &job->monitor, job->error);
    if (!pulsed)
        job_blame(job, model);
    return pulsed;
}

Model *job_make_streaming(Job *job, Model *model) {
    const gimbal_options *options = &job->options;
    if (options->pulse && options->state && *options->state) {
        job_misuse(job, "a model is either pulsed or has state of its own, not both");
        return NULL;
    }
    for (gimbal_list text = options->state; text && *text; text++) {
        char *output = string_copy(model->arena, *text);
        const char *input = strsep(&output, "=");
        if (!output) {
            job_refuse_word(job, "state", "IN=OUT", *text);
            return NULL;
        }
        if (!model_declare_state(model, (StatePair){input, output}, job->error)) {
            job_blame(job, model);
            return NULL;
        }
    }
    return options->pulse ? make_pulsed(job, model, options->pulse) : model;
}

/* The user's inputs, or drawn ones that outlast every delay and end in the middle of a pulse. */
static const Tensor **choose_whole_inputs(Job *job, const Streaming *streaming) {
    const Tensor **inputs = job_inputs(job, streaming->whole);
    if (!inputs || job_has_inputs(job))
        return inputs;
    int64_t calls = 0;
    LIST_EACH (pace, &streaming->outputs)
        calls = integer_max(calls, pace->delay / pace->frames);
    Model *fixed = model_clone(streaming->whole, job->arena);
    LIST_EACH (input, &fixed->graph->inputs) {
        Shape *shape = &(*input)->type.shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (!dim_is_constant(shape->dims[axis]))
                shape->dims[axis] =
                    dim_of((2 * calls + 8) * streaming->pulse + streaming->pulse / 2);
    }
    return graph_infer(fixed->graph, job->error) && job_draw_inputs(job, fixed, inputs) ? inputs
                                                                                        : NULL;
}

static bool agrees_with_whole(Job *job, const Model *model) {
    const Model *whole = model->streaming->whole;
    int count = whole->graph->outputs.count;
    const Tensor **expected = ARENA_ARRAY(job->arena, const Tensor *, count);
    const Tensor **actual = ARENA_ARRAY(job->arena, const Tensor *, count);
    const Tensor **inputs = choose_whole_inputs(job, model->streaming);
    Session *reference = inputs ? job_open_session(job, whole, job->arena) : NULL;
    Session *session = reference ? job_open_session(job, model, job->arena) : NULL;
    if (!session)
        return false;
    if (!session_run(reference, inputs, expected, &job->monitor, job->arena, job->error) ||
        !stream_run_whole(stream_create(session, model, job->arena), inputs, actual, &job->monitor,
                          job->error))
        return job_blame(job, model);
    Tolerance tolerance = job_tolerance(job);
    for (int i = 0; i < count; i++) {
        const char *fault = tensor_compare(expected[i], actual[i], &tolerance, job->arena).fault;
        if (fault) {
            error_set(job->error, "streamed, the output %s differs: %s",
                      string_quote(job->arena, whole->graph->outputs.items[i].name), fault);
            return job_blame(job, model);
        }
    }
    return true;
}

bool job_check_streaming(Job *job, const Model *model) {
    if (!model->streaming || !model->streaming->pulse)
        return true;
    report_streaming(&job->report, model->streaming);
    return job->options.no_verify || agrees_with_whole(job, model);
}
