#include "export/respell.h"

#include "adapt/lower.h"
#include "adapt/primitives.h"
#include "adapt/tflite/tflite.h"
#include "base/text.h"
#include "ops/moving_parts.h"
#include "ops/window.h"
#include "optimize/scatters.h"

enum { MOST_COMPARISONS = 1 << 25, MOST_UNROLLED_NODES = 20000 };

/* The first or last position that holds the extreme. A NaN may make that none, and so an end. */
static bool respell_arg_extreme(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = node_axis(node, "axis", value_rank(x));
    bool is_last = node_int(node, "select_last_index");
    Value *extreme = build_reduce(builder, node_is(node, "ArgMax") ? "ReduceMax" : "ReduceMin", x,
                                  1U << axis, true);
    Value *elsewhere = build_integer(builder, is_last ? 0 : input_dim(node, 0, axis).constant - 1);
    Value *found = build(builder, "Where",
                         VALUES(build(builder, "Equal", VALUES(x, extreme)),
                                build_places(builder, x, axis), elsewhere));
    outputs[0] = build_reduce(builder, is_last ? "ReduceMax" : "ReduceMin", found, 1U << axis,
                              node_int(node, "keepdims"));
    return true;
}

/* An element's place is the count of those that go before it. That takes n^2 steps but, as the
 * comparisons fuse into the sums, no memory. */
static bool respell_top(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    int axis = node_axis(node, "axis", value_rank(x));
    if (shape_count(&x->type.shape).constant * input_dim(node, 0, axis).constant > MOST_COMPARISONS)
        return false;
    Value *own = build_unsqueeze(builder, x, 2U << axis),
          *other = build_unsqueeze(builder, x, 1U << axis);
    Value *own_position = build_places(builder, own, axis);
    Value *other_position = build_places(builder, other, axis + 1);
    Value *ties = build(builder, "And",
                        VALUES(build(builder, "Equal", VALUES(own, other)),
                               build(builder, "Less", VALUES(other_position, own_position))));
    Value *beats =
        build(builder, node_int(node, "largest") ? "Less" : "Greater", VALUES(own, other));
    Value *before = build_cast(builder, build(builder, "Or", VALUES(beats, ties)), ELEMENT_INT64);
    Value *places = build_reduce(builder, "ReduceSum", before, 2U << axis, true);
    Value *wanted = build_slice(builder, other_position, axis + 1, 0,
                                node->outputs[0]->type.shape.dims[axis].constant);
    Value *found = build(builder, "Where",
                         VALUES(build(builder, "Equal", VALUES(places, wanted)), own_position,
                                build_integer(builder, 0)));
    outputs[1] = build_reduce(builder, "ReduceMax", found, 1U << axis, false);
    outputs[0] = build_with(builder, "GatherElements", VALUES(x, outputs[1]),
                            ATTRIBUTES(attribute_int("axis", axis)));
    return true;
}

/* The axis along which a Scan takes or stacks one of its lists. */
static int scan_axis(const Node *node, const char *attribute, int list, const Value *whole) {
    return (int)integer_modulo(window_entry(node, attribute, list, 0), value_rank(whole));
}

static int64_t scan_position(const Node *node, const char *attribute, int list, int64_t step,
                             int64_t length) {
    return window_entry(node, attribute, list, 0) ? length - 1 - step : step;
}

/* A copy of the body for each iteration. */
static bool respell_scan(Builder *builder, const Node *node, Value **outputs) {
    const Graph *body = node_value(node, "body").graph;
    int states = node->input_count - (int)node_int(node, "num_scan_inputs");
    int64_t length =
        input_dim(node, states, scan_axis(node, "scan_input_axes", 0, node_input(node, states)))
            .constant;
    int64_t node_count = 0;
    GRAPH_EACH_NODE (part, body) {
        node_count += length;
    }
    if (!length || length + node_count > MOST_UNROLLED_NODES)
        return false;
    Arena *arena = builder_arena(builder);
    Value **inputs = (Value **)node_inputs(node, arena).items,
          **results = ARENA_ARRAY(arena, Value *, body->outputs.count);
    Value **items = ARENA_ARRAY(arena, Value *, node->output_count * length);
    for (int64_t step = 0; step < length; step++) {
        for (int i = states; i < node->input_count; i++) {
            Value *position = build_integer(
                builder, scan_position(node, "scan_input_directions", i - states, step, length));
            inputs[i] =
                build_gather(builder, node_input(node, i), position,
                             scan_axis(node, "scan_input_axes", i - states, node_input(node, i)));
        }
        build_inline(builder, body, (Values){inputs, node->input_count}, results);
        for (int i = 0; i < states; i++)
            inputs[i] = results[i];
        for (int i = states; i < node->output_count; i++)
            items[i * length +
                  scan_position(node, "scan_output_directions", i - states, step, length)] =
                build_unsqueeze(
                    builder, results[i],
                    1U << scan_axis(node, "scan_output_axes", i - states, node->outputs[i]));
    }
    for (int i = 0; i < node->output_count; i++)
        outputs[i] =
            i < states
                ? inputs[i]
                : build_concat(builder, (Values){items + i * length, (int)length},
                               scan_axis(node, "scan_output_axes", i - states, node->outputs[i]));
    return true;
}

static bool respell_scatter(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = build_scatter_as_gather(builder, node);
    return outputs[0];
}

/* TFLite lacks these too, and has them spelled in gathers and arithmetic. */
static bool respell_as_for_tflite(Builder *builder, const Node *node, Value **outputs) {
    return backend_tflite.respell(&backend_tflite, builder, node, outputs);
}

bool respell_for_c(Builder *builder, const Node *node, Value **outputs) {
    static const struct {
        const char *operators;
        bool (*respell)(Builder *builder, const Node *node, Value **outputs);
    } ways[] = {
        {"ArgMax|ArgMin", respell_arg_extreme},
        {"TopK", respell_top},
        {"Scan", respell_scan},
        {"ScatterND", respell_scatter},
        {"Resize", lower_resize},
        {"Unpack|DequantizePacked", lower_constants},
        {"Trilu|EyeLike|OneHot|GridSample|AffineGrid|DeformConv", respell_as_for_tflite},
    };
    for (int i = 0; i < COUNT_OF(ways); i++)
        if (node_is(node, node->op_type) &&
            string_position_among(node->op_type, ways[i].operators) >= 0)
            return ways[i].respell(builder, node, outputs);
    return false;
}
