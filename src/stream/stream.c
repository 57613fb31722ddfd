#include "stream/stream.h"

#include "base/integer.h"
#include "base/text.h"
#include "evaluate/runnable.h"

/* Where an input of the model comes from. */
typedef struct Feed {
    int given;   /* the interface's input, or -1 */
    int carried; /* the model's output that is its next value, or -1 */
    const Pace *pace;
    const Tensor *initial;
} Feed;

struct Stream {
    Session *session;
    const Model *model;
    Graph interface;
    Feed *feeds;
    LIST(int) shown; /* the model's outputs that the interface has */
    const Tensor **inputs, **outputs;
    /* Calls take turns, since the state that one reads lies with the results of the last. */
    Arena *results[2], *flushed;
    int64_t calls;
    float overrun;
};

static int output_position(const Graph *graph, const char *name) {
    int position = 0;
    while (!string_equal(graph->outputs.items[position].name, name))
        position++;
    return position;
}

static Feed find_feed(Stream *stream, Value *input, Arena *arena) {
    const Streaming *streaming = stream->model->streaming;
    Feed feed = {-1, -1, NULL, NULL};
    LIST_EACH (pair, &streaming->states)
        if (string_equal(pair->input, input->name))
            return (Feed){-1, output_position(stream->model->graph, pair->output), NULL,
                          input->fallback ? input->fallback
                                          : tensor_create_like(arena, &input->type)};
    if (streaming->overrun && string_equal(streaming->overrun, input->name)) {
        feed.initial = tensor_wrap(arena, ELEMENT_FLOAT, &(int64_t){1}, 1, &stream->overrun);
        return feed;
    }
    LIST_EACH (pace, &streaming->inputs)
        feed.pace = string_equal(pace->name, input->name) ? pace : feed.pace;
    feed.given = stream->interface.inputs.count;
    LIST_PUSH(arena, &stream->interface.inputs, input);
    return feed;
}

Stream *stream_create(Session *session, const Model *model, Arena *arena) {
    const Graph *graph = model->graph;
    Stream *stream = ARENA_NEW(arena, Stream);
    *stream = (Stream){session,
                       model,
                       {.name = graph->name, .model = graph->model},
                       .feeds = ARENA_ARRAY(arena, Feed, graph->inputs.count),
                       .inputs = ARENA_ARRAY(arena, const Tensor *, graph->inputs.count),
                       .outputs = ARENA_ARRAY(arena, const Tensor *, graph->outputs.count),
                       .results = {arena_create(arena), arena_create(arena)},
                       .flushed = arena_create(arena)};
    bool *is_state = ARENA_ARRAY(arena, bool, graph->outputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        stream->feeds[i] = find_feed(stream, graph->inputs.items[i], arena);
        if (stream->feeds[i].carried >= 0)
            is_state[stream->feeds[i].carried] = true;
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        if (is_state[i])
            continue;
        LIST_PUSH(arena, &stream->shown, i);
        LIST_PUSH(arena, &stream->interface.outputs,
                  (Port){graph->outputs.items[i].name, graph_output(graph, i)->type, NULL});
    }
    stream_reset(stream);
    return stream;
}

const Graph *stream_interface(const Stream *stream) {
    return &stream->interface;
}

const Pace *stream_output_pace(const Stream *stream, int output) {
    const Streaming *streaming = stream->model->streaming;
    return streaming->pulse ? &streaming->outputs.items[stream->shown.items[output]] : NULL;
}

void stream_reset(Stream *stream) {
    stream->calls = 0;
    stream->overrun = 0;
    for (int i = 0; i < stream->model->graph->inputs.count; i++)
        stream->inputs[i] = stream->feeds[i].initial;
}

bool stream_run(Stream *stream, const Tensor *const *inputs, const Tensor **outputs,
                const Monitor *monitor, Error *error) {
    int input_count = stream->model->graph->inputs.count;
    for (int i = 0; i < input_count; i++)
        if (stream->feeds[i].given >= 0)
            stream->inputs[i] = inputs[stream->feeds[i].given];
    Arena *arena = stream->results[stream->calls % 2];
    arena_recycle(arena);
    if (!session_run(stream->session, stream->inputs, stream->outputs, monitor, arena, error))
        return false;
    stream->calls++;
    for (int i = 0; i < input_count; i++)
        if (stream->feeds[i].carried >= 0)
            stream->inputs[i] = stream->outputs[stream->feeds[i].carried];
    for (int i = 0; i < stream->shown.count; i++)
        outputs[i] = stream->outputs[stream->shown.items[i]];
    return true;
}

/* Copies frames [from, from + count) as far as both tensors have them. */
static void copy_frames(Tensor *target, int64_t to, const Tensor *source, int64_t from,
                        int64_t count, int axis) {
    count = integer_min(count, integer_min(target->dims[axis] - to, source->dims[axis] - from));
    int64_t inner = tensor_product(source, axis + 1, source->rank);
    for (int64_t row = 0; count > 0 && row < tensor_product(source, 0, axis); row++)
        tensor_move(target, (row * target->dims[axis] + to) * inner, source,
                    (row * source->dims[axis] + from) * inner, count * inner);
}

static Tensor *create_frames(Arena *arena, Type type, int axis, int64_t count) {
    type.shape.dims[axis] = dim_of(count);
    return tensor_create_like(arena, &type);
}

/* The last inputs with none left out, and how many frames they have. */
static const Tensor **complete_tail(Stream *stream, const Tensor *const *inputs, int64_t *length,
                                    Error *error) {
    const Graph *whole = stream->model->streaming->whole->graph;
    const Tensor **tail = ARENA_COPY(stream->flushed, const Tensor *, inputs, whole->inputs.count);
    for (int i = 0; i < whole->inputs.count; i++) {
        const Pace *pace = stream->feeds[i].pace;
        if (pace && !tail[i])
            tail[i] = create_frames(stream->flushed, stream->interface.inputs.items[i]->type,
                                    pace->axis, 0);
        if (pace)
            *length = tail[i]->dims[pace->axis];
    }
    return graph_check_inputs(whole, tail, stream->flushed, error) ? tail : NULL;
}

static bool drain(Stream *stream, const Tensor **tail, Tensor **rests, int64_t calls,
                  const Monitor *monitor, Error *error) {
    const Graph *interface = &stream->interface;
    Arena *arena = arena_create(stream->flushed);
    const Tensor **pulses =
        ARENA_COPY(stream->flushed, const Tensor *, tail, interface->inputs.count);
    const Tensor **results = ARENA_ARRAY(stream->flushed, const Tensor *, interface->outputs.count);
    for (int64_t call = 0; call < calls; call++) {
        arena_recycle(arena);
        for (int i = 0; i < interface->inputs.count; i++) {
            const Pace *pace = stream->feeds[i].pace;
            if (!pace)
                continue;
            Tensor *pulse = tensor_create_like(arena, &interface->inputs.items[i]->type);
            copy_frames(pulse, 0, tail[i], call * pace->frames, pace->frames, pace->axis);
            pulses[i] = pulse;
            stream->overrun =
                (float)integer_max((call + 1) * pace->frames - tail[i]->dims[pace->axis], 0);
        }
        if (!monitor_continue(monitor, error) ||
            !stream_run(stream, pulses, results, monitor, error))
            return false;
        for (int i = 0; i < interface->outputs.count; i++) {
            const Pace *pace = stream_output_pace(stream, i);
            copy_frames(rests[i], call * pace->frames, results[i], 0, pace->frames, pace->axis);
        }
    }
    return true;
}

bool stream_flush(Stream *stream, const Tensor *const *inputs, const Tensor **outputs,
                  const Monitor *monitor, Error *error) {
    int64_t pulse = stream->model->streaming->pulse;
    if (!pulse)
        return error_set(error, "only a model that was pulsed has anything to flush");
    arena_reset(stream->flushed);
    int64_t length = 0;
    const Tensor **tail = complete_tail(stream, inputs, &length, error);
    if (!tail)
        return false;
    int64_t total = stream->calls * pulse + length;
    int64_t calls = 0;
    Tensor **rests = ARENA_ARRAY(stream->flushed, Tensor *, stream->shown.count);
    for (int i = 0; i < stream->shown.count; i++) {
        const Pace *pace = stream_output_pace(stream, i);
        int64_t real = total ? integer_max(pace_length(pace, pulse, total), 0) : 0;
        int64_t rest = integer_max(pace->delay + real - stream->calls * pace->frames, 0);
        outputs[i] = rests[i] = create_frames(
            stream->flushed, stream->interface.outputs.items[i].type, pace->axis, rest);
        calls = integer_max(calls, integer_ceil_divide(rest, pace->frames));
    }
    bool done = drain(stream, tail, rests, calls, monitor, error);
    stream_reset(stream);
    return done;
}

bool stream_run_whole(Stream *stream, const Tensor *const *inputs, const Tensor **outputs,
                      const Monitor *monitor, Error *error) {
    if (!stream_flush(stream, inputs, outputs, monitor, error))
        return false;
    for (int i = 0; i < stream->shown.count; i++) {
        const Pace *pace = stream_output_pace(stream, i);
        int64_t count = outputs[i]->dims[pace->axis] - pace->delay;
        Tensor *real = create_frames(stream->flushed, stream->interface.outputs.items[i].type,
                                     pace->axis, count);
        copy_frames(real, 0, outputs[i], pace->delay, count, pace->axis);
        outputs[i] = real;
    }
    return true;
}
