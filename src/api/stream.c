/* The streams of gimbal.h. A call takes no Job, so that it need not allocate. */
#include "stream/stream.h"
#include "api/session.h"
#include "api/value.h"
#include "base/stack.h"

typedef struct OpenStream {
    gimbal_stream visible;
    Arena *arena, *scratch;
    const OpenSession *session;
    Stream *stream;
    InputIndex inputs;
    gimbal_result result;
    Error error;
} OpenStream;

typedef struct Opening {
    const OpenSession *session;
    gimbal_stream **stream;
} Opening;

static bool open_stream(Job *job, const void *argument) {
    const Opening *opening = argument;
    if (!opening->session || !opening->session->model->streaming)
        return job_misuse(job, "a stream needs a session with the option \"pulse\" or \"state\"");
    Arena *arena = arena_create(job->arena);
    OpenStream *open = ARENA_NEW(arena, OpenStream);
    *open =
        (OpenStream){.arena = arena, .scratch = arena_create(arena), .session = opening->session};
    open->stream = stream_create(opening->session->session, open->session->model, arena);
    const Graph *interface = stream_interface(open->stream);
    open->inputs = input_index_create(interface, arena);
    gimbal_port *outputs = ARENA_ARRAY(arena, gimbal_port, interface->outputs.count);
    gimbal_delay *delays = ARENA_ARRAY(arena, gimbal_delay, interface->outputs.count);
    for (int i = 0; i < interface->outputs.count; i++) {
        const Port *port = &interface->outputs.items[i];
        const Pace *pace = stream_output_pace(open->stream, i);
        outputs[i] = port_describe(port->name, &port->type, arena);
        delays[i] = pace ? (gimbal_delay){pace->axis, pace->delay} : (gimbal_delay){-1, 0};
    }
    open->visible = (gimbal_stream){ports_describe_inputs(interface, arena), outputs,
                                    interface->inputs.count, interface->outputs.count, delays};
    arena_move(arena, NULL);
    *opening->stream = &open->visible;
    return true;
}

const gimbal_result *gimbal_stream_create(gimbal_session *session, gimbal_stream **stream) {
    *stream = NULL;
    return job_run(open_stream, &(Opening){(OpenSession *)session, stream}, NULL);
}

typedef struct Call {
    OpenStream *open;
    const gimbal_value *inputs;
    size_t input_count;
    bool flushes;
} Call;

static bool serve(void *argument) {
    const Call *call = argument;
    OpenStream *open = call->open;
    Arena *arena = open->scratch;
    if (!input_files_check_intact(&open->session->files, &open->error))
        return false;
    arena_recycle(arena);
    size_t count = open->visible.output_count;
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, open->visible.input_count);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, count);
    if (!inputs_bind(&open->inputs, call->inputs, call->input_count, inputs, arena, &open->error) ||
        !(call->flushes ? stream_flush : stream_run)(open->stream, inputs, outputs, NULL,
                                                     &open->error))
        return error_locate(&open->error, "%s",
                            string_printable(arena, open->session->model->source));
    gimbal_value *values = arena_reserve(arena, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = value_from_tensor(outputs[i], open->visible.outputs[i].name, arena);
    open->result.values = values;
    open->result.value_count = count;
    return true;
}

static const gimbal_result *call_stream(Call call) {
    OpenStream *open = call.open;
    open->error.failed = false;
    open->result = (gimbal_result){.error = "", .warnings = "", .text = "", .json = ""};
    if (!stack_guard(open->session->stack_size, serve, &call, &open->error)) {
        open->result.status = GIMBAL_FAILED;
        open->result.error = open->error.message;
    }
    return &open->result;
}

const gimbal_result *gimbal_stream_run(gimbal_stream *stream, const gimbal_value *inputs,
                                       size_t input_count) {
    return call_stream((Call){(OpenStream *)stream, inputs, input_count, false});
}

const gimbal_result *gimbal_stream_flush(gimbal_stream *stream, const gimbal_value *inputs,
                                         size_t input_count) {
    return call_stream((Call){(OpenStream *)stream, inputs, input_count, true});
}

void gimbal_stream_reset(gimbal_stream *stream) {
    stream_reset(((OpenStream *)stream)->stream);
}

void gimbal_stream_free(gimbal_stream *stream) {
    if (stream)
        arena_destroy(((OpenStream *)stream)->arena);
}
