#include "stream/pulse.h"

#include "base/text.h"
#include "graph/copy.h"
#include "graph/interface.h"
#include "optimize/decompose.h"
#include "optimize/optimize.h"
#include "stream/layers.h"

typedef struct Translation {
    Pulser pulser;
    Copier copier; /* of what does not depend on time */
    Table frames;  /* from the values that run along time */
    Table sized;   /* the set of other values that depend on it, such as shapes */
    Arena *arena;
} Translation;

static const Frames *frames_of(const Translation *translation, const Value *value) {
    return table_get_pointer(&translation->frames, value);
}

/* The one axis whose size is not fixed, or -1. */
static int time_axis(const Value *value) {
    int found = -1;
    for (int axis = 0; axis < value->type.shape.rank; axis++) {
        if (!dim_is_constant(value->type.shape.dims[axis]) && found >= 0)
            return -1;
        found = dim_is_constant(value->type.shape.dims[axis]) ? found : axis;
    }
    return found;
}

static bool need_whole_axis(Translation *translation) {
    return error_set(translation->pulser.builder.error, "it needs the whole time axis");
}

static bool define(Translation *translation, const Value *value, Frames frames) {
    Pulser *pulser = &translation->pulser;
    if (pulser->builder.error->failed)
        return false;
    if (time_axis(value) != frames.pace.axis ||
        !pace_set_length(pulser, &frames.pace, value->type.shape.dims[frames.pace.axis]))
        return need_whole_axis(translation);
    /* No frame may come out that the end of the stream could still take back. */
    frames = frames_delay(pulser, frames, -frames.pace.lengths[0], 1, 0);
    if (!frames.value->name)
        frames.value->name = value->name;
    *table_pointer_slot(&translation->frames, value) =
        ARENA_COPY(translation->arena, Frames, &frames, 1);
    return true;
}

/* How many output frames each input frame makes by itself, or 0 if the map looks along time. */
static int64_t frames_per_frame(const Translation *translation, const Node *node, int output) {
    const IndexMap *map = node_index_map(node, output, translation->arena);
    int axis = time_axis(node->outputs[output]);
    if (!map || axis < 0)
        return 0;
    Dim position = index_map_variable(map, axis);
    Dim length = map->loops.items[axis].extent;
    int64_t factor = 0;
    LIST_EACH (each, &map->accesses) {
        const Access *access = *each;
        const Frames *frames =
            access->input < 0 ? NULL : frames_of(translation, node_input(node, access->input));
        for (int i = 0; i < access->shape.rank; i++)
            if ((!frames || i != frames->pace.axis) && dim_loops(access->index[i]) >> axis & 1)
                return 0;
        LIST_EACH (bound, &access->domain)
            if (dim_loops(bound->value) >> axis & 1)
                return 0;
        if (!frames)
            continue;
        Dim ratio;
        if (!dim_divide_exactly(length, access->shape.dims[frames->pace.axis], &ratio) ||
            !dim_is_constant(ratio) || (factor && factor != ratio.constant) ||
            !dim_equal(access->index[frames->pace.axis], dim_floor_divide(position, ratio)))
            return 0;
        factor = ratio.constant;
    }
    return factor;
}

/* A node that takes each frame by itself runs as it is, once its inputs have one delay. */
static bool translate_framewise(Translation *translation, const Node *node, Value **inputs) {
    Pulser *pulser = &translation->pulser;
    Pace pace = {0};
    for (int i = 0; i < node->input_count; i++) {
        const Frames *frames = frames_of(translation, node_input(node, i));
        if (frames && (!pace.frames || frames->pace.delay > pace.delay))
            pace = frames->pace;
    }
    for (int i = 0; i < node->input_count; i++) {
        const Frames *frames = frames_of(translation, node_input(node, i));
        if (frames)
            inputs[i] = frames_delay(pulser, *frames, pace.delay, 1, 0).value;
    }
    Value **outputs =
        build_like(&pulser->builder, node, (Values){inputs, node->input_count}, NO_ATTRIBUTES);
    if (outputs[0]->producer)
        outputs[0]->producer->name = node->name;
    for (int i = 0; i < node->output_count; i++) {
        int64_t factor = frames_per_frame(translation, node, i);
        Pace own = {NULL, time_axis(node->outputs[i]), pace.frames * factor, pace.delay * factor,
                    NULL};
        if (node->outputs[i]->uses &&
            (!factor ? !need_whole_axis(translation)
                     : !define(translation, node->outputs[i], (Frames){outputs[i], own})))
            return false;
    }
    return true;
}

/* A size computed from time is fine as a parameter that the pulsed node spells anew. */
static bool gather_inputs(Translation *translation, const Node *node, Value **inputs,
                          bool spells_anew) {
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node_input(node, i);
        if (table_get_pointer(&translation->sized, input) && !spells_anew)
            return error_set(translation->pulser.builder.error,
                             "it reads %s, which depends on the length of the whole time axis",
                             value_label(input, translation->arena));
        inputs[i] = copier_find(&translation->copier, input);
    }
    return true;
}

/* Whether only input 0 and output 0 run along time. */
static bool is_chain_link(const Translation *translation, const Node *node) {
    for (int i = 1; i < node->input_count; i++)
        if (frames_of(translation, node_input(node, i)))
            return false;
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return false;
    return frames_of(translation, node_input(node, 0)) && time_axis(node->outputs[0]) >= 0;
}

static bool translate_streaming(Translation *translation, const Node *node) {
    Pulser *pulser = &translation->pulser;
    Value **inputs = ARENA_ARRAY(translation->arena, Value *, node->input_count);
    const IndexMap *map =
        node_has_kind(node, OPERATOR_VIEW) ? node_index_map(node, 0, translation->arena) : NULL;
    bool is_link = is_chain_link(translation, node);
    bool reshapes = is_link && map && node->op->flags & OPERATOR_SHARES;
    bool slices = is_link && node_is(node, "Slice");
    bool expands = is_link && node_is(node, "Expand");
    if (!gather_inputs(translation, node, inputs,
                       reshapes || slices || expands || node_has_flag(node, OPERATOR_RECURS)))
        return false;
    if (!is_link)
        return translate_framewise(translation, node, inputs);
    Frames x = *frames_of(translation, node_input(node, 0));
    const Value *output = node->outputs[0];
    Window window;
    if (reshapes)
        return define(translation, output, pulse_reshape(pulser, node, x, time_axis(output)));
    if (slices)
        return define(translation, output, pulse_slice(pulser, node, x));
    if (node_has_flag(node, OPERATOR_RECURS))
        return define(translation, output, pulse_recurrent(pulser, node, x, inputs));
    if (expands) {
        int64_t sizes[MAX_RANK];
        for (int axis = 0; axis < output->type.shape.rank; axis++)
            sizes[axis] = axis == time_axis(output) ? 1 : output->type.shape.dims[axis].constant;
        inputs[1] = build_integers(&pulser->builder, sizes, output->type.shape.rank);
    }
    if (frames_per_frame(translation, node, 0))
        return translate_framewise(translation, node, inputs);
    if (node_is(node, "Pad"))
        return define(translation, output, pulse_pad(pulser, node, x, inputs));
    if (!node_window(node, &window) || x.pace.axis < 2)
        return need_whole_axis(translation);
    return define(translation, output,
                  (node_is(node, "ConvTranspose") ? pulse_transposed_window : pulse_window)(
                      pulser, node, &window, x, inputs));
}

typedef struct Dependence {
    const Translation *translation;
    bool on_frames, on_length;
} Dependence;

static void note_read(void *user, Value *value) {
    Dependence *dependence = user;
    dependence->on_frames |= frames_of(dependence->translation, value) != NULL;
    dependence->on_length |= table_get_pointer(&dependence->translation->sized, value) != NULL;
}

static bool translate_node(Translation *translation, const Node *node) {
    Dependence dependence = {translation, false, false};
    node_visit_reads(node, note_read, &dependence);
    if (dependence.on_frames && !node_has_flag(node, OPERATOR_MEASURES))
        return node_subgraph(node, 0) ? need_whole_axis(translation)
                                      : translate_streaming(translation, node);
    if (!dependence.on_frames && !dependence.on_length)
        return copier_add_node(&translation->copier, node, translation->pulser.builder.graph, NULL);
    for (int i = 0; i < node->output_count; i++)
        *table_pointer_slot(&translation->sized, node->outputs[i]) = node->outputs[i];
    return true;
}

static bool translate_input(Translation *translation, const Value *input) {
    Pulser *pulser = &translation->pulser;
    Type type = input->type;
    int axis = time_axis(input);
    bool streams = axis >= 0 && dim_equal(type.shape.dims[axis], pulser->time);
    if (!streams && !type_is_static(&type)) {
        error_set(pulser->builder.error, "the input %s is %s, but may have only %s on one axis",
                  value_label(input, translation->arena), type_text(&type, translation->arena),
                  dim_text(pulser->time, translation->arena));
        return error_note(pulser->builder.error,
                          "give its other sizes values with --set or --shape");
    }
    if (streams)
        type.shape.dims[axis] = dim_of(pulser->streaming->pulse);
    Value *copy = graph_add_input(pulser->builder.graph, input->name, type);
    copy->fallback = streams ? NULL : input->fallback;
    copier_bind(&translation->copier, input, copy);
    if (!streams)
        return true;
    Frames frames = {copy, {input->name, axis, pulser->streaming->pulse, 0, NULL}};
    LIST_PUSH(builder_arena(&pulser->builder), &pulser->streaming->inputs, frames.pace);
    return define(translation, input, frames);
}

static bool translate_outputs(Translation *translation, const Graph *whole) {
    Pulser *pulser = &translation->pulser;
    Graph *graph = pulser->builder.graph;
    for (int i = 0; i < whole->outputs.count; i++) {
        const Frames *frames = frames_of(translation, graph_output(whole, i));
        const char *name = whole->outputs.items[i].name;
        if (!frames)
            return error_set(pulser->builder.error,
                             "the output %s has no time axis; choose others with --outputs",
                             string_quote(translation->arena, name));
        Pace pace = frames->pace;
        pace.name = name;
        LIST_PUSH(graph->model->arena, &pulser->streaming->outputs, pace);
        graph_add_output(graph, (Port){name, frames->value->type, NULL}, frames->value);
    }
    for (int i = 0; i < pulser->next_states.count; i++) {
        Value *next = pulser->next_states.items[i];
        graph_add_output(graph, (Port){pulser->streaming->states.items[i].output, next->type, NULL},
                         next);
    }
    return true;
}

static bool translate(Translation *translation, const Graph *whole) {
    Pulser *pulser = &translation->pulser;
    LIST_EACH (input, &whole->inputs)
        if (!translate_input(translation, *input))
            return false;
    LIST_EACH (initializer, &whole->initializers)
        copier_add_initializer(&translation->copier, *initializer, pulser->builder.graph);
    GRAPH_EACH_NODE (node, whole)
        if (!translate_node(translation, node))
            return node_locate(node, pulser->builder.error);
    return translate_outputs(translation, whole);
}

/* What has no map may still be made of parts that have one. */
static bool has_map_or_no_parts(const Target *target, const Node *node, Error *why) {
    (void)target;
    return !node->op || !node->op->expand || node->op->index || node->op->kind ||
           node_has_flag(node, OPERATOR_RECURS) || error_set(why, "it has no index map");
}

static bool has_axis_named(const Graph *graph, const char *name) {
    LIST_EACH (input, &graph->inputs)
        for (int axis = 0; axis < (*input)->type.shape.rank; axis++) {
            const char *own = dim_name((*input)->type.shape.dims[axis]);
            if (own && string_equal(own, name))
                return true;
        }
    return false;
}

Model *model_pulse(const Model *whole, const char *time, int64_t pulse, const Monitor *monitor,
                   Error *error) {
    if (!has_axis_named(whole->graph, time)) {
        error_set(error, "no input has a size named %s", string_quote(whole->arena, time));
        error_note(error, "name the time axis with --shape, as in x:1,40,T");
        return NULL;
    }
    Model *model = model_clone(whole, whole->arena);
    OptimizeOptions options = {.monitor = monitor};
    if (!optimize_model(model, &options, NULL, error) ||
        !model_decompose(model, &(Target){.accepts = has_map_or_no_parts, .name = "a stream"},
                         error))
        return NULL;
    Streaming *streaming = ARENA_NEW(model->arena, Streaming);
    *streaming = (Streaming){.whole = whole, .pulse = pulse};
    const Graph *graph = model->graph;
    model->graph = graph_create(model, graph->name);
    model->streaming = streaming;
    Arena *arena = arena_create(model->arena);
    Translation translation = {{{.graph = model->graph, .error = error},
                                streaming,
                                .time = dim_symbol(model->symbols, time)},
                               copier_start(model, arena),
                               {.arena = arena},
                               {.arena = arena},
                               arena};
    bool done = translate(&translation, graph) && !error->failed;
    arena_destroy(arena);
    return done && optimize_model(model, &options, NULL, error) ? model : NULL;
}

bool model_declare_state(Model *model, StatePair pair, Error *error) {
    const Graph *graph = model->graph;
    Arena *arena = model->arena;
    const Value *input = NULL;
    const Value *output = NULL;
    LIST_EACH (each, &graph->inputs)
        input = string_equal((*each)->name, pair.input) ? *each : input;
    for (int i = 0; i < graph->outputs.count; i++)
        output = string_equal(graph->outputs.items[i].name, pair.output) ? graph_output(graph, i)
                                                                         : output;
    if (!input)
        return graph_refuse_input(graph, pair.input, arena, error);
    if (!output)
        return error_set(error, "there is no output %s", string_quote(arena, pair.output));
    bool differs =
        type_is_static(&output->type) && (output->type.element != input->type.element ||
                                          !shape_equal(&output->type.shape, &input->type.shape));
    if (!type_is_static(&input->type) || differs)
        return error_set(error, "a state must have one fixed type, but %s is %s and %s is %s",
                         string_quote(arena, pair.input), type_text(&input->type, arena),
                         string_quote(arena, pair.output), type_text(&output->type, arena));
    Streaming *streaming = ARENA_NEW(arena, Streaming);
    *streaming = model->streaming ? *model->streaming : *streaming;
    LIST_PUSH(arena, &streaming->states, pair);
    model->streaming = streaming;
    return true;
}
