/* Scan, and its form of opset 8, whose inputs all have a batch axis first. */
#include "graph/copy.h"
#include "ops/arithmetic_parts.h"
#include "ops/evaluation_parts.h"
#include "ops/subgraph.h"

/* The inputs are (states..., scanned...) and the outputs (states..., stacked...). */
static bool count_states(const Node *node, int inputs, int *states, Error *error) {
    int64_t scanned = node_int(node, "num_scan_inputs");
    if (scanned < 1 || scanned > inputs)
        return error_set(error, "num_scan_inputs must be from 1 to %d", inputs);
    *states = inputs - (int)scanned;
    return subgraph_check(node, "body", inputs, (int)integer_max(*states, node->output_count),
                          error);
}

/* An entry of a list of axes or directions, which default to 0. */
static int64_t entry(const Node *node, const char *attribute, int position) {
    Attribute list = node_value(node, attribute);
    return position < list.count ? list.integers[position] : 0;
}

/* The types of the body's inputs in the first iteration, and how many iterations there are. */
static bool infer_slices(Inference *inference, const Node *node, int states, Type *inputs,
                         Dim *length) {
    bool has_length = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = input_type(node, i);
        if (i < states || !type_is_ranked(&inputs[i]))
            continue;
        Shape *shape = &inputs[i].shape;
        int axis = 0;
        if (!infer_axis(inference, entry(node, "scan_input_axes", i - states), shape->rank, &axis))
            return false;
        if (!has_length)
            *length = shape->dims[axis];
        if (!infer_same(inference, length, shape->dims[axis], "length of the scanned inputs"))
            return false;
        has_length = true;
        *shape = shape_reduce(shape, 1U << axis, false);
    }
    if (!has_length)
        *length = dim_fresh_size(inference->symbols);
    return true;
}

/* Finds a size among those of the body's inputs, and gives its counterpart in `given`. */
static bool find_size(const Graph *body, const Type *given, Dim *size) {
    for (int i = 0; i < body->inputs.count; i++) {
        const Type *type = &body->inputs.items[i]->type;
        if (!type_is_ranked(type) || type->shape.rank != given[i].shape.rank)
            continue;
        for (int axis = 0; axis < type->shape.rank; axis++)
            if (dim_equal(type->shape.dims[axis], *size)) {
                *size = given[i].shape.dims[axis];
                return true;
            }
    }
    return false;
}

/* With no iteration, a size is 0 unless it is constant or one of the inputs'. */
static Type item_type(const Graph *body, const Type *produced, const Type *given, Dim length) {
    Type item = *produced;
    for (int axis = 0; type_is_ranked(&item) && axis < item.shape.rank; axis++) {
        Dim *size = &item.shape.dims[axis];
        if (!dim_is_constant(*size) && !find_size(body, given, size))
            *size = dim_is(length, 0) ? length : dim_multiply(*size, dim_min(length, dim_of(1)));
    }
    return item;
}

static bool scan_infer(Inference *inference, const Node *node) {
    int states = 0;
    Dim length = {0};
    Type *inputs = ARENA_ARRAY(inference->arena, Type, node->input_count);
    Graph *body = node_value(node, "body").graph;
    if (!count_states(node, node->input_count, &states, inference->error) ||
        !infer_slices(inference, node, states, inputs, &length) ||
        !subgraph_infer_carried(inference, body, inputs, 0, 0, states))
        return false;
    for (int i = 0; i < states; i++)
        infer_type(inference, i, inputs[i]);
    for (int i = states; i < node->output_count; i++) {
        Type item = item_type(body, &graph_output(body, i)->type, inputs, length), stacked;
        if (!infer_stacked(inference, &item, length, entry(node, "scan_output_axes", i - states),
                           &stacked))
            return false;
        infer_type(inference, i, stacked);
    }
    return true;
}

static const Tensor *take_slice(const Node *node, int input, int states, int64_t iteration,
                                Arena *arena) {
    const Tensor *whole = node_tensor(node, input);
    int axis = (int)integer_modulo(entry(node, "scan_input_axes", input - states), whole->rank);
    if (entry(node, "scan_input_directions", input - states))
        iteration = whole->dims[axis] - 1 - iteration;
    int64_t dims[MAX_RANK] = {0};
    for (int i = 0; i < whole->rank - 1; i++)
        dims[i] = whole->dims[i + (i >= axis)];
    Tensor *slice = tensor_create(arena, whole->element, dims, whole->rank - 1);
    slices_move(slices_along(whole, axis), slice, 0, whole, iteration, 1);
    return slice;
}

static bool iterate(Evaluation *evaluation, const Node *node, int states, int length,
                    Carried *carried, Tensors *collected) {
    Arena *scratch = evaluation->scratch, *arena = arena_create(scratch);
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, node->input_count);
    for (int iteration = 0; iteration < length; iteration++, arena_reset(arena)) {
        for (int i = 0; i < node->input_count; i++)
            inputs[i] =
                i < states ? carried[i].tensor : take_slice(node, i, states, iteration, arena);
        const Tensor **outputs =
            subgraph_run(evaluation, node_value(node, "body").graph, inputs, arena);
        if (!outputs)
            return error_locate(evaluation->error, "iteration %d", iteration);
        for (int i = 0; i < states; i++)
            carried_update(&carried[i], outputs[i], arena, scratch);
        for (int i = states; i < node->output_count; i++) {
            bool backward = entry(node, "scan_output_directions", i - states);
            collected[i].items[backward ? length - 1 - iteration : iteration] =
                tensor_copy(scratch, outputs[i]);
        }
    }
    return true;
}

static bool scan_evaluate(Evaluation *evaluation, const Node *node) {
    Arena *scratch = evaluation->scratch;
    Inference inference = {node, scratch, evaluation->symbols, evaluation->error};
    int states = 0;
    Dim length = {0};
    Type *given = ARENA_ARRAY(scratch, Type, node->input_count);
    if (!count_states(node, node->input_count, &states, evaluation->error) ||
        !infer_slices(&inference, node, states, given, &length))
        return false;
    if (length.constant > INT32_MAX)
        return evaluation_fail(evaluation, "cannot scan more than %d slices", INT32_MAX);
    int count = (int)length.constant;
    Carried *carried = ARENA_ARRAY(scratch, Carried, states);
    Tensors *collected = ARENA_ARRAY(scratch, Tensors, node->output_count);
    for (int i = 0; i < states; i++)
        carried[i].tensor = node_tensor(node, i);
    for (int i = states; i < node->output_count; i++)
        collected[i] = (Tensors){ARENA_ARRAY(scratch, const Tensor *, count), count, count};
    if (!iterate(evaluation, node, states, count, carried, collected))
        return false;
    const Graph *body = node_value(node, "body").graph;
    for (int i = 0; i < node->output_count; i++) {
        Type item = item_type(body, subgraph_output_type(body, i), given, dim_of(0));
        if (i < states)
            evaluation->outputs[i] = tensor_copy(evaluation->results, carried[i].tensor);
        else if (!evaluation_stack(evaluation, i, &collected[i], &item,
                                   entry(node, "scan_output_axes", i - states)))
            return false;
    }
    return true;
}

static int scan_oldest_opset(const Node *node) {
    if (node_has_element(node, ELEMENT_BFLOAT16))
        return 16;
    for (int i = 0; i < node->input_count + node->output_count; i++)
        if (entry(node, "scan_input_axes", i) < 0 || entry(node, "scan_output_axes", i) < 0)
            return 11;
    return 0;
}

/* Opset 8 has the lengths as input 0, and scans axis 1 for each position of axis 0. */
static bool batched_infer(Inference *inference, const Node *node) {
    int states = 0, count = node->input_count - 1;
    if (!count_states(node, count, &states, inference->error))
        return false;
    Graph *body = node_value(node, "body").graph;
    Type *inputs = ARENA_ARRAY(inference->arena, Type, count);
    for (int i = 0; i < count; i++) {
        inputs[i] = input_type(node, 1 + i);
        if (!infer_rank(inference, 1 + i, i < states ? 1 : 2, MAX_RANK))
            return false;
        for (int axis = i >= states; axis >= 0; axis--)
            inputs[i].shape = shape_reduce(&inputs[i].shape, 1U << axis, false);
    }
    if (!subgraph_infer_carried(inference, body, inputs, 0, 0, states))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        Type type = i < states ? inputs[i] : graph_output(body, i)->type;
        for (int axis = i >= states; axis >= 0; axis--) {
            Type item = type;
            infer_stacked(inference, &item, input_dim(node, count, axis), 0, &type);
        }
        infer_type(inference, i, type);
    }
    return true;
}

/* One row of the tensor seen as rows of its axes from `axis` on. */
static Tensor *take_row(const Tensor *whole, int axis, int64_t row, Arena *arena) {
    Tensor *part = tensor_create(arena, whole->element, whole->dims + axis, whole->rank - axis);
    tensor_move(part, 0, whole, row * tensor_count(part), tensor_count(part));
    return part;
}

/* Adds one sequence's final states, and an item for each step, zeros past its length. */
static bool scan_sequence(Evaluation *evaluation, const Node *node, int states, int64_t sequence,
                          Tensors *collected) {
    Arena *arena = evaluation->scratch;
    int count = node->input_count - 1;
    int64_t steps = node_tensor(node, count)->dims[1];
    int64_t length = node_tensor(node, 0) ? tensor_integer(node_tensor(node, 0), sequence) : steps;
    if (length < 1 || length > steps)
        return evaluation_fail(evaluation, "sequence length %lld is outside [1, %lld]",
                               (long long)length, (long long)steps);
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, count), **outputs = NULL;
    for (int64_t step = 0; step < length; step++) {
        for (int i = 0; i < count; i++) {
            const Tensor *whole = node_tensor(node, 1 + i);
            bool backward = i >= states && entry(node, "directions", i - states);
            int64_t row = sequence * steps + (backward ? length - 1 - step : step);
            inputs[i] = i >= states ? take_row(whole, 2, row, arena)
                        : outputs   ? outputs[i]
                                    : take_row(whole, 1, sequence, arena);
        }
        outputs = subgraph_run(evaluation, node_value(node, "body").graph, inputs, arena);
        if (!outputs)
            return false;
        for (int i = step == length - 1 ? 0 : states; i < node->output_count; i++)
            LIST_PUSH(arena, &collected[i], outputs[i]);
    }
    for (int i = states; i < node->output_count; i++)
        for (int64_t step = length; step < steps; step++)
            LIST_PUSH(
                arena, &collected[i],
                tensor_create(arena, outputs[i]->element, outputs[i]->dims, outputs[i]->rank));
    return true;
}

static bool batched_evaluate(Evaluation *evaluation, const Node *node) {
    int states = 0, count = node->input_count - 1;
    if (!count_states(node, count, &states, evaluation->error))
        return false;
    const Tensor *last = node_tensor(node, count);
    for (int i = 0; i <= count; i++) {
        const Tensor *input = node_tensor(node, i);
        for (int axis = 0; input && axis <= (i > states); axis++)
            if (axis >= input->rank || input->dims[axis] != last->dims[axis])
                return evaluation_fail(evaluation, "the inputs disagree on batch size or length");
    }
    Tensors *collected = ARENA_ARRAY(evaluation->scratch, Tensors, node->output_count);
    for (int64_t sequence = 0; sequence < last->dims[0]; sequence++)
        if (!scan_sequence(evaluation, node, states, sequence, collected))
            return false;
    const Graph *body = node_value(node, "body").graph;
    for (int i = 0; i < node->output_count; i++) {
        if (!evaluation_stack(evaluation, i, &collected[i], subgraph_output_type(body, i), 0))
            return false;
        if (i < states)
            continue;
        const Tensor *rows = evaluation->outputs[i];
        Shape shape = tensor_shape(rows);
        shape.dims[0] = dim_of(last->dims[1]);
        shape = shape_insert(&shape, 0, dim_of(last->dims[0]));
        if (!evaluation_allocate_shape(evaluation, i, rows->element, &shape))
            return false;
        tensor_move(evaluation->outputs[i], 0, rows, 0, tensor_count(rows));
    }
    return true;
}

/* Scans one sequence, whose `inputs` lack the batch axis. Its items are zeros past its length. */
static Value **build_sequence_scan(Builder *builder, const Node *node, int states, Value **inputs) {
    int count = node->input_count - 1;
    Value *zero = build_vector_of(builder, 0), *length = inputs[0], *missing = NULL;
    if (length) {
        length = build_unsqueeze(builder, build_cast(builder, length, ELEMENT_INT64), 1);
        missing = build(builder, "Sub", VALUES(build_sizes(builder, inputs[count], 0, 1), length));
    }
    for (int i = 1 + states; length && i <= count; i++)
        inputs[i] = build(builder, "Slice", VALUES(inputs[i], zero, length));
    Attribute body = node_value(node, "body"), directions = node_value(node, "directions");
    Copier copier = copier_start(builder->graph->model, builder_arena(builder));
    body.graph = copier_add_graph(&copier, body.graph);
    Attribute attributes[] = {
        body, node_value(node, "num_scan_inputs"),
        attribute_ints("scan_input_directions", directions.integers, directions.count)};
    Value **outputs = build_outputs(builder, "Scan", (Values){inputs + 1, count},
                                    (Attributes){attributes, directions.count ? 3 : 2},
                                    body.graph->outputs.count);
    outputs = ARENA_COPY(builder_arena(builder), Value *, outputs, body.graph->outputs.count);
    for (int i = states; length && i < node->output_count; i++) {
        Value *items = outputs[i];
        if (!build_check_rank(builder, items, 1, MAX_RANK, "a scanned output"))
            break;
        Value *padding =
            build_zeros(builder, items->type.element,
                        VALUES(missing, build_sizes(builder, items, 1, value_rank(items))));
        outputs[i] = build_concat(builder, VALUES(items, padding), 0);
    }
    return outputs;
}

/* A Scan over the batch, around one along each sequence. */
static void batched_expand(Builder *builder, const Node *node, Value **outputs) {
    int states = 0, first = !node_input(node, 0), count = node->input_count - first;
    if (!count_states(node, node->input_count - 1, &states, builder->error))
        return;
    Graph *body = graph_create(builder->graph->model, "sequence");
    Builder inner = {.graph = body, .error = builder->error};
    Value **rows = ARENA_ARRAY(builder_arena(builder), Value *, node->input_count);
    for (int i = first; i < node->input_count; i++) {
        Shape shape = shape_reduce(node_input_shape(node, i), 1, false);
        rows[i] = graph_add_input(body, NULL, type_tensor(node_element(node, i), &shape));
    }
    Value **results = build_sequence_scan(&inner, node, states, rows);
    if (builder->error->failed) {
        builder_undo(&inner);
        return;
    }
    for (int i = 0; i < node->output_count; i++)
        graph_add_output(body, (Port){.name = "", .type = results[i]->type}, results[i]);
    results = build_outputs(
        builder, "Scan", (Values){node_inputs(node, builder_arena(builder)).items + first, count},
        ATTRIBUTES(attribute_graph("body", body), attribute_int("num_scan_inputs", count)),
        node->output_count);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = results[i];
}

#define SCAN_SPECS                                                                                 \
    {"body", .type = ATTRIBUTE_GRAPH, .required = true}, {                                         \
        "num_scan_inputs", .type = ATTRIBUTE_INT, .required = true                                 \
    }

const Operator scan_operators[] = {
    {.name = "Scan",
     .since = 9,
     .flags = OPERATOR_UNRANKED,
     .inputs = "A*",
     .max_outputs = ANY_OUTPUTS,
     .attributes = SPECS(SCAN_SPECS, {"scan_input_axes", .type = ATTRIBUTE_INTS},
                         {"scan_input_directions", .type = ATTRIBUTE_INTS},
                         {"scan_output_axes", .type = ATTRIBUTE_INTS},
                         {"scan_output_directions", .type = ATTRIBUTE_INTS}),
     .infer = scan_infer,
     .evaluate = scan_evaluate,
     .oldest_opset = scan_oldest_opset},
    {.name = "Scan",
     .since = 8,
     .until = 9,
     .inputs = "iA*",
     .max_outputs = ANY_OUTPUTS,
     .attributes = SPECS(SCAN_SPECS, {"directions", .type = ATTRIBUTE_INTS}),
     .infer = batched_infer,
     .evaluate = batched_evaluate,
     .expand = batched_expand},
    {0},
};
