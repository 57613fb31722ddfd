/* Scan, Loop and NonMaxSuppression in terms of the one loop that TFLite has: it carries tensors
 * and stacks nothing. */
#include "adapt/lower.h"
#include "adapt/tflite/respell.h"
#include "ops/window.h"

#include <math.h>

/* A Scan is unrolled up to these, since XNNPACK then takes all of it. */
enum { MAX_UNROLLED_STEPS = 128, MAX_UNROLLED_NODES = 8192 };

/* A Loop's inputs and its body's are (limit, condition, carried...). */
enum { LIMIT, CONDITION, FIRST_CARRIED };

typedef LIST(Value *) ValueList;

static Values values_of(const ValueList *list) {
    return (Values){list->items, list->count};
}

/* A Loop that is being made: `inner` builds its body. */
typedef struct Looping {
    Builder *outer, inner;
    ValueList initial;
} Looping;

static Value *add_carried(Looping *loop, Value *initial, Type type) {
    LIST_PUSH(builder_arena(loop->outer), &loop->initial, initial);
    return graph_add_input(loop->inner.graph, NULL, type);
}

static void add_result(Looping *loop, Value *value) {
    if (!loop->inner.error->failed)
        graph_add_output(loop->inner.graph, (Port){.type = type_unknown()}, value);
}

static Looping start_loop(Builder *builder, Value *limit, Value *condition) {
    Looping loop = {
        builder, {graph_create(builder->graph->model, "body"), .error = builder->error}, {0}};
    add_carried(&loop, limit ? limit : build_integer(builder, INT64_MAX),
                type_tensor(ELEMENT_INT64, &(Shape){0}));
    add_carried(&loop, condition ? condition : build_scalar(builder, ELEMENT_BOOL, 1),
                type_tensor(ELEMENT_BOOL, &(Shape){0}));
    return loop;
}

static Value **finish_loop(Looping *loop, int output_count) {
    return build_outputs(loop->outer, "Loop", values_of(&loop->initial),
                         ATTRIBUTES(attribute_graph("body", loop->inner.graph)), output_count);
}

/* Carries a vector that grows by the elements of `item` in each iteration. */
static void add_collected(Looping *loop, Value *item) {
    Builder *outer = loop->outer;
    Shape shape = shape_fresh(outer->graph->model->symbols, 1);
    Value *nothing =
        build_constant(outer, tensor_create(builder_arena(outer), item->type.element, INTEGERS(0)));
    Value *so_far = add_carried(loop, nothing, type_tensor(item->type.element, &shape));
    add_result(loop, build_concat(&loop->inner, VALUES(so_far, build_flat(&loop->inner, item)), 0));
}

/* Carries the shape of the items so far, stacked. With none, sizes that are not constant are 0. */
static void add_stack_shape(Looping *loop, Value *item) {
    Builder *inner = &loop->inner;
    int64_t sizes[MAX_RANK + 1] = {0};
    for (int axis = 0; axis < value_rank(item); axis++)
        sizes[axis + 1] =
            item->type.shape.dims[axis].terms ? 0 : item->type.shape.dims[axis].constant;
    Value *empty = build_integers(loop->outer, sizes, value_rank(item) + 1);
    add_carried(loop, empty, empty->type);
    Value *count =
        build(inner, "Add", VALUES(inner->graph->inputs.items[LIMIT], build_vector_of(inner, 1)));
    add_result(
        loop, build_concat(inner, VALUES(count, build_sizes(inner, item, 0, value_rank(item))), 0));
}

/* Ends a loop whose results so far are `carried` values, and stacks `count` of each item.
 * Their sizes come from `sources` where possible, which holds after no iteration too. */
static Value **finish_stacking(Looping *loop, int carried, Values items, Dim count,
                               Values sources) {
    Builder *outer = loop->outer;
    for (int i = 0; i < items.count; i++) {
        if (!type_is_ranked(&items.items[i]->type) || value_rank(items.items[i]) == MAX_RANK)
            return NULL;
        add_collected(loop, items.items[i]);
        add_stack_shape(loop, items.items[i]);
    }
    Value **finals = finish_loop(loop, carried + 2 * items.count);
    Value **results = ARENA_COPY(builder_arena(outer), Value *, finals, carried + items.count);
    for (int i = 0; i < items.count; i++) {
        const Shape *item = &items.items[i]->type.shape;
        Value *parts[MAX_RANK];
        for (int axis = 0; axis <= item->rank; axis++) {
            Value *size = build_size_among(outer, axis ? item->dims[axis - 1] : count, sources);
            parts[axis] =
                size ? size : build_slice(outer, finals[carried + 2 * i + 1], 0, axis, axis + 1);
        }
        results[carried + i] =
            build_reshape(outer, finals[carried + 2 * i], (Values){parts, item->rank + 1});
    }
    return results;
}

bool loop_is_plain(const Node *node, Error *why) {
    return (node_input(node, LIMIT) && node_input(node, CONDITION) &&
            node_attribute(node, "body")->graph->outputs.count == node->input_count - 1) ||
           error_set(why, "it stacks values of unknown rank");
}

static Value *respell_loop(Builder *builder, const Node *node, Value **outputs) {
    const Graph *body = node_attribute(node, "body")->graph;
    if (loop_is_plain(node, &(Error){0}))
        return NULL;
    Arena *arena = builder_arena(builder);
    int carried = body->inputs.count - FIRST_CARRIED;
    Looping loop = start_loop(builder, node_input(node, LIMIT), node_input(node, CONDITION));
    ValueList inputs = {0};
    for (int i = 0; i < body->inputs.count; i++) {
        const Value *input = body->inputs.items[i];
        LIST_PUSH(arena, &inputs,
                  i < FIRST_CARRIED
                      ? build_unsqueeze(&loop.inner, loop.inner.graph->inputs.items[i],
                                        value_rank(input) == 1)
                      : add_carried(&loop, node_input(node, i), input->type));
    }
    Value **results = ARENA_ARRAY(arena, Value *, body->outputs.count);
    build_inline(&loop.inner, body, values_of(&inputs), results);
    for (int i = 0; i <= carried; i++)
        add_result(&loop, results[i]);
    Values items = {results + carried + 1, (int)integer_max(node->output_count - carried, 0)};
    const Type *last = &node->outputs[node->output_count - 1]->type;
    if (items.count && !type_is_ranked(last))
        return NULL;
    Value **finals = finish_stacking(&loop, carried, items, last->shape.dims[0], (Values){0});
    for (int i = 0; finals && i < node->output_count; i++)
        outputs[i] = finals[i];
    return outputs[0];
}

/* Turns a scanned input so that it runs forward along axis 0, or a stacked output back. */
static Value *build_turned(Builder *builder, const Node *node, Value *value, int position,
                           bool is_input) {
    int64_t given =
        window_entry(node, is_input ? "scan_input_axes" : "scan_output_axes", position, 0);
    int axis = (int)integer_modulo(given, integer_max(value_rank(value), 1));
    value = is_input ? build_moved(builder, value, axis, 0) : value;
    if (window_entry(node, is_input ? "scan_input_directions" : "scan_output_directions", position,
                     0))
        value = build_flipped(builder, value, 0);
    return is_input ? value : build_moved(builder, value, 0, axis);
}

static Value **build_step(Builder *builder, const Graph *body, Value *const *inputs) {
    Value **results = ARENA_ARRAY(builder_arena(builder), Value *, body->outputs.count);
    build_inline(builder, body, (Values){inputs, body->inputs.count}, results);
    return results;
}

/* Steps that follow each other along their own first axis need no Reshape each. */
static Value *build_joined_steps(Builder *builder, Value *x) {
    if (value_rank(x) < 2 || x->type.shape.dims[1].terms)
        return NULL;
    return build_reshape(
        builder, x,
        VALUES(build_size_product(builder, x, 0, 2), build_sizes(builder, x, 2, value_rank(x))));
}

static Value *build_stacked_steps(Builder *builder, const ValueList *items) {
    Value *first = items->items[0];
    for (int i = 0; !value_rank(first) && i < items->count; i++)
        items->items[i] = build_unsqueeze(builder, items->items[i], 1);
    return build_reshape(builder, build_concat(builder, values_of(items), 0),
                         VALUES(build_vector_of(builder, items->count),
                                build_sizes(builder, first, 0, value_rank(first))));
}

/* `values` holds the states and then the scanned inputs. */
static Value **build_unrolled(Builder *builder, const Graph *body, const ValueList *values,
                              int states, int steps) {
    Arena *arena = builder_arena(builder);
    ValueList *stacks = ARENA_ARRAY(arena, ValueList, body->outputs.count);
    Value **inputs = ARENA_COPY(arena, Value *, values->items, values->count),
          **joined = ARENA_ARRAY(arena, Value *, values->count), **results = NULL;
    for (int i = states; i < values->count; i++)
        joined[i] = build_joined_steps(builder, values->items[i]);
    for (int step = 0; step < steps; step++) {
        for (int i = states; i < values->count; i++) {
            int64_t rows = values->items[i]->type.shape.dims[1].constant;
            inputs[i] =
                joined[i]
                    ? build_slice(builder, joined[i], 0, step * rows, (step + 1) * rows)
                    : build_gather(builder, values->items[i], build_integer(builder, step), 0);
        }
        results = build_step(builder, body, inputs);
        for (int i = 0; i < states; i++)
            inputs[i] = results[i];
        for (int i = states; i < body->outputs.count; i++)
            LIST_PUSH(arena, &stacks[i], results[i]);
    }
    for (int i = states; i < body->outputs.count; i++)
        results[i] = build_stacked_steps(builder, &stacks[i]);
    return results;
}

static Value **build_rolled(Builder *builder, const Graph *body, const ValueList *values,
                            int states) {
    Looping loop = start_loop(builder, build_size_scalar(builder, values->items[states], 0), NULL);
    Value **inputs = ARENA_ARRAY(builder_arena(builder), Value *, values->count);
    for (int i = 0; i < values->count; i++)
        inputs[i] = i < states ? add_carried(&loop, values->items[i], body->inputs.items[i]->type)
                               : build_gather(&loop.inner, values->items[i],
                                              loop.inner.graph->inputs.items[LIMIT], 0);
    Value **results = build_step(&loop.inner, body, inputs);
    add_result(&loop, build_scalar(&loop.inner, ELEMENT_BOOL, 1));
    for (int i = 0; i < states; i++)
        add_result(&loop, results[i]);
    return finish_stacking(&loop, states, (Values){results + states, body->outputs.count - states},
                           values->items[states]->type.shape.dims[0], values_of(values));
}

static Value *respell_scan(Builder *builder, const Node *node, Value **outputs) {
    const Graph *body = node_attribute(node, "body")->graph;
    int states = node->input_count - (int)node_int(node, "num_scan_inputs"), size = 0;
    ValueList values = {0};
    for (int i = 0; i < node->input_count; i++)
        LIST_PUSH(builder_arena(builder), &values,
                  i < states ? node_input(node, i)
                             : build_turned(builder, node, node_input(node, i), i - states, true));
    GRAPH_EACH_NODE (part, body)
        size++;
    Dim steps = values.items[states]->type.shape.dims[0];
    bool unrolls = dim_is_constant(steps) && steps.constant > 0 &&
                   steps.constant <= MAX_UNROLLED_STEPS &&
                   steps.constant * size <= MAX_UNROLLED_NODES;
    Value **results = unrolls ? build_unrolled(builder, body, &values, states, (int)steps.constant)
                              : build_rolled(builder, body, &values, states);
    for (int i = 0; results && i < node->output_count; i++)
        outputs[i] =
            i < states ? results[i] : build_turned(builder, node, results[i], i - states, false);
    return outputs[0];
}

enum { BOXES, SCORES, MOST_BOXES, OVERLAP, MIN_SCORE };

static bool has_one_class(const Node *node) {
    return dim_is(input_dim(node, SCORES, 0), 1) && dim_is(input_dim(node, SCORES, 1), 1);
}

/* The form that build_one_class gives: no real score is ever compared with this threshold. */
#define BELOW_EVERY_RANK 0x1p-100

bool suppression_is_plain(const Node *node, Error *why) {
    return (has_one_class(node) && node_tensor(node, MIN_SCORE) &&
            input_real(node, MIN_SCORE, 0) == BELOW_EVERY_RANK) ||
           error_set(why, "TFLite suppresses the ranked boxes of one class");
}

/* A box of negative size overlaps nothing, whereas corners in the wrong order would be swapped. */
static Value *build_corners(Builder *builder, Value *boxes) {
    Value *centres = build_slice(builder, boxes, 2, 0, 2);
    Value *sizes = build(builder, "Relu", VALUES(build_slice(builder, boxes, 2, 2, 4)));
    return build_concat(builder,
                        VALUES(build_formula(builder, "x - y / 2", centres, sizes, NULL),
                               build_formula(builder, "x + y / 2", centres, sizes, NULL)),
                        2);
}

static const float first_apart[] = {0x1p100F, 0, 0x1p101F, 1}, step_apart[] = {0, 1, 0, 1};

static Value *build_box(Builder *builder, const float *corners) {
    return build_constant(builder,
                          tensor_wrap(builder_arena(builder), ELEMENT_FLOAT, INTEGERS(4), corners));
}

/* TFLite selects a box again and again unless it suppresses itself, which takes an area and a
 * threshold below 1. Other boxes suppress nothing, so each gives way to one that lies apart. */
static Value *build_self_suppressing(Builder *builder, Value *boxes, Value *threshold) {
    Value *sides =
        build(builder, "Sub",
              VALUES(build_slice(builder, boxes, 2, 2, 4), build_slice(builder, boxes, 2, 0, 2)));
    Value *is_usable =
        build_formula(builder, "abs(x * y) > 0 && z < 1", build_slice(builder, sides, 2, 0, 1),
                      build_slice(builder, sides, 2, 1, 2), threshold);
    Value *positions = build_real(builder, build_positions(builder, boxes, 1));
    Value *apart = build_formula(builder, "x * y + z", build_unsqueeze(builder, positions, 1U << 1),
                                 build_box(builder, step_apart), build_box(builder, first_apart));
    return build(builder, "Where", VALUES(is_usable, boxes, apart));
}

/* TFLite takes equal scores in any order. So the boxes that pass the threshold are scored by their
 * place in a stable sort, which is ONNX's order. */
static Value *build_one_class(Builder *builder, Value *boxes, Value *scores,
                              Value *const *settings) {
    Value **sorted = build_outputs(
        builder, "TopK", VALUES(scores, build_sizes(builder, scores, 0, 1)), NO_ATTRIBUTES, 2);
    Value *ranks =
        build_formula(builder, "select(x > y, z, 0)", sorted[0], settings[MIN_SCORE],
                      build_real(builder, build(builder, "Sub",
                                                VALUES(build_size_scalar(builder, scores, 0),
                                                       build_positions(builder, scores, 0)))));
    Value *kept =
        build(builder, "NonMaxSuppression",
              VALUES(build_unsqueeze(builder, build_gather(builder, boxes, sorted[1], 0), 1),
                     build_unsqueeze(builder, ranks, 3), settings[MOST_BOXES], settings[OVERLAP],
                     build_scalar(builder, ELEMENT_FLOAT, BELOW_EVERY_RANK)));
    return build_gather(builder, sorted[1], build_slice(builder, kept, 1, 2, 3), 0);
}

static Value *respell_suppression(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *boxes = build_real(builder, node_input(node, BOXES)),
          *scores = build_real(builder, node_input(node, SCORES));
    Value *settings[] = {[MOST_BOXES] = build_integer(builder, 0),
                         build_scalar(builder, ELEMENT_FLOAT, 0),
                         build_scalar(builder, ELEMENT_FLOAT, -INFINITY)};
    for (int i = MOST_BOXES; i < node->input_count; i++)
        settings[i] = node_input(node, i) ? node_input(node, i) : settings[i];
    /* TFLite allocates the limit, which exporters make as large as they can. */
    settings[MOST_BOXES] = build_formula(builder, "min(max(x, 0), y)", settings[MOST_BOXES],
                                         build_size_scalar(builder, scores, 2), NULL);
    boxes = node_int(node, "center_point_box") ? build_corners(builder, boxes) : boxes;
    boxes = build_self_suppressing(builder, boxes, settings[OVERLAP]);
    settings[OVERLAP] =
        build_formula(builder, "select(x < 1, x, 0)", settings[OVERLAP], NULL, NULL);
    Value *last = build_integers(builder, INTEGERS(0, 0, 1));
    if (has_one_class(node))
        return build(builder, "Mul",
                     VALUES(build_one_class(builder, build_squeeze(builder, boxes, 1),
                                            build_flat(builder, scores), settings),
                            last));

    Value *classes = build_size_scalar(builder, scores, 1);
    Value *lines =
        build_with(builder, "Flatten", VALUES(scores), ATTRIBUTES(attribute_int("axis", 2)));
    Looping loop = start_loop(builder, build_size_scalar(builder, lines, 0), NULL);
    Builder *inner = &loop.inner;
    Value *line = inner->graph->inputs.items[LIMIT];
    Value *image = build_cast(inner,
                              build(inner, "Div",
                                    VALUES(build_cast(inner, line, ELEMENT_INT32),
                                           build_cast(inner, classes, ELEMENT_INT32))),
                              ELEMENT_INT64);
    Value *kept = build_one_class(inner, build_gather(inner, boxes, image, 0),
                                  build_gather(inner, lines, line, 0), settings);
    Value *start =
        build_formula(inner, "x * y", image, build_integers(inner, INTEGERS(1, 0, 0)), NULL);
    start = build_formula(inner, "x + y * z", start, build(inner, "Mod", VALUES(line, classes)),
                          build_integers(inner, INTEGERS(0, 1, 0)));
    add_result(&loop, build_scalar(inner, ELEMENT_BOOL, 1));
    add_collected(&loop, build_formula(inner, "x + y * z", start, kept, last));
    return build_reshape(builder, finish_loop(&loop, 1)[0],
                         VALUES(build_integers(builder, INTEGERS(-1, 3))));
}

/* Of a plain tensor, which is all that TFLite has. */
static Value *respell_optional(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *x = node_input(node, 0);
    if (x && !type_is_ranked(&x->type))
        return NULL;
    return node_is(node, "OptionalGetElement") ? x : build_scalar(builder, ELEMENT_BOOL, x != NULL);
}

/* An optional that is only opened again is its tensor. */
static Value *respell_wrapping(UNUSED Builder *builder, const Node *node, UNUSED Value **outputs) {
    VALUE_EACH_USE (use, node->outputs[0])
        if (!node_is(use->node, "OptionalGetElement") && !node_is(use->node, "OptionalHasElement"))
            return NULL;
    return node_input(node, 0);
}

const Respelling control_respellings[] = {
    {"OptionalGetElement|OptionalHasElement", respell_optional},
    {"Optional", respell_wrapping},
    {"Loop", respell_loop},
    {"Scan", respell_scan},
    {"NonMaxSuppression", respell_suppression},
    {0},
};
