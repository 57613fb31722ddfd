/* Sequences. Their items are shared, never copied. */
#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"
#include "ops/inference_parts.h"
#include "ops/subgraph.h"

#include <string.h>

static bool infer_sequence(Inference *inference, int output, Type item) {
    return infer_type(inference, output, type_holding(CONTAINER_SEQUENCE, item, inference->arena));
}

/* A size in the type of a sequence's items may differ from one item to the next, so only the
 * constant ones say something about an item that is taken out. */
static Type item_type(Inference *inference, const Node *node, int input) {
    const Type *sequence = &node_input(node, input)->type;
    if (sequence->container != CONTAINER_SEQUENCE || !sequence->item)
        return type_unknown();
    Type item = *sequence->item;
    for (int axis = 0; type_is_ranked(&item) && axis < item.shape.rank; axis++)
        if (!dim_is_constant(item.shape.dims[axis]))
            item.shape.dims[axis] = dim_fresh_size(inference->symbols);
    return item;
}

static bool infer_joined(Inference *inference, Type *item, const Type *other) {
    if (item->element && other->element && item->element != other->element)
        return infer_fail(inference, "a sequence of %s cannot hold %s", element_name(item->element),
                          element_name(other->element));
    *item = type_union(item, other, inference->symbols, inference->arena);
    return true;
}

static bool empty_infer(Inference *inference, const Node *node) {
    (void)node;
    ElementType element = ELEMENT_UNKNOWN;
    return infer_element(inference, "dtype", ELEMENT_FLOAT, CLASS_ANY, &element) &&
           infer_sequence(inference, 0, type_tensor(element, NULL));
}

static bool construct_infer(Inference *inference, const Node *node) {
    Type item = input_type(node, 0);
    for (int i = 1; i < node->input_count; i++)
        if (!infer_joined(inference, &item, &node_input(node, i)->type))
            return false;
    return infer_sequence(inference, 0, item);
}

/* Makes the output a sequence, and returns its items for the caller to set. */
static const Tensor **new_sequence(Evaluation *evaluation, int output, ElementType element,
                                   int64_t count) {
    const Tensor **items = ARENA_ARRAY(evaluation->results, const Tensor *, count);
    Tensor *sequence = tensor_sequence(evaluation->results, element, NULL, 0);
    sequence->dims[0] = count;
    sequence->data = (void *)items;
    evaluation->outputs[output] = sequence;
    return items;
}

static bool construct_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor **items =
        new_sequence(evaluation, 0, node->outputs[0]->type.item->element, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        items[i] = node_tensor(node, i);
    return true;
}

/* Reads an optional position in [-count, limit), which defaults to the last. */
static bool read_position(Evaluation *evaluation, const Node *node, int input, int64_t limit,
                          int64_t *position) {
    const Tensor *given = node_tensor(node, input);
    if (given && tensor_count(given) != 1)
        return evaluation_fail(evaluation, "a position must be one integer");
    int64_t count = node_tensor(node, 0)->dims[0], number = input_integer(node, input, limit - 1);
    *position = number < 0 ? number + count : number;
    return (*position >= 0 && *position < limit) ||
           evaluation_fail(evaluation, "position %lld is outside a sequence of %lld",
                           (long long)number, (long long)count);
}

static bool insert_infer(Inference *inference, const Node *node) {
    Type item = item_type(inference, node, 0);
    return infer_joined(inference, &item, &node_input(node, 1)->type) &&
           infer_sequence(inference, 0,
                          node_is(node_input(node, 0)->producer, "SequenceEmpty")
                              ? input_type(node, 1)
                              : item);
}

static bool insert_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *sequence = node_tensor(node, 0), *item = node_tensor(node, 1);
    int64_t count = sequence->dims[0] + 1, position = 0;
    if (!read_position(evaluation, node, 2, count, &position))
        return false;
    const Tensor **items = new_sequence(evaluation, 0, item->element, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = i == position ? item : tensor_items(sequence)[i - (i > position)];
    return true;
}

static bool erase_infer(Inference *inference, const Node *node) {
    return infer_sequence(inference, 0, item_type(inference, node, 0));
}

static bool erase_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *sequence = node_tensor(node, 0);
    int64_t count = sequence->dims[0], position = 0;
    if (!read_position(evaluation, node, 1, count, &position))
        return false;
    const Tensor **items = new_sequence(evaluation, 0, sequence->element, count - 1);
    for (int64_t i = 0; i < count - 1; i++)
        items[i] = tensor_items(sequence)[i + (i >= position)];
    return true;
}

/* How SplitToSequence cuts: into the listed sizes, or into chunks of one size. */
static bool splits_by_list(const Node *node) {
    return node_input(node, 1) && node_input_shape(node, 1)->rank == 1;
}

static bool drops_axis(const Node *node) {
    return !node_input(node, 1) && !node_int(node, "keepdims");
}

/* The shape of the piece at a position, which is negative for "any". */
static Shape piece_shape(Inference *inference, const Node *split, int64_t position) {
    Shape shape = *node_input_shape(split, 0);
    int axis = node_axis(split, "axis", shape.rank);
    if (drops_axis(split))
        return shape_reduce(&shape, 1U << axis, false);
    Dim whole = shape.dims[axis], size = dim_fresh_size(inference->symbols);
    Contents given = value_contents(node_input(split, 1));
    if (!node_input(split, 1)) {
        size = dim_of(1);
    } else if (splits_by_list(split)) {
        if (position >= 0 && position < given.count)
            size = infer_size(inference, given.items[position]);
    } else if (given.count == 1 && value_has_contents(node_input(split, 1))) {
        Dim chunk = given.items[0];
        if (dim_is(dim_modulo(whole, chunk), 0))
            size = chunk;
        else if (position >= 0)
            size =
                dim_max(dim_min(chunk, dim_subtract(whole, dim_scale(chunk, position))), dim_of(0));
    }
    shape.dims[axis] = size;
    return shape;
}

/* Exporters take apart at once a sequence that they have just made, so look at what made it. */
static bool at_infer(Inference *inference, const Node *node) {
    const Node *source = node_input(node, 0)->producer;
    const Tensor *given = node_tensor(node, 1);
    int64_t position = given && tensor_count(given) == 1 ? tensor_integer(given, 0) : -1;
    Type item = item_type(inference, node, 0);
    if (node_is(source, "SequenceConstruct") && position >= 0 && position < source->input_count)
        item = input_type(source, (int)position);
    else if (node_is(source, "SplitToSequence") && type_is_ranked(&item))
        item.shape = piece_shape(inference, source, position);
    return infer_type(inference, 0, item);
}

static bool at_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *sequence = node_tensor(node, 0);
    int64_t position = 0;
    return read_position(evaluation, node, 1, sequence->dims[0], &position) &&
           evaluation_share(evaluation, node, 0, tensor_items(sequence)[position]);
}

static bool length_infer(Inference *inference, const Node *node) {
    (void)node;
    return infer_output(inference, 0, ELEMENT_INT64, &(Shape){0});
}

static bool length_evaluate(Evaluation *evaluation, const Node *node) {
    tensor_set_integer(evaluation->outputs[0], 0, node_tensor(node, 0)->dims[0]);
    return true;
}

static bool split_infer(Inference *inference, const Node *node) {
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), node_input_shape(node, 0)->rank, &axis) ||
        !infer_rank(inference, 1, 0, 1))
        return false;
    if (!splits_by_list(node) && input_integer(node, 1, 1) < 1)
        return infer_fail(inference, "the size of a chunk must be positive");
    Shape shape = piece_shape(inference, node, -1);
    return infer_sequence(inference, 0, type_tensor(node_element(node, 0), &shape));
}

static bool split_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0),
                 *list = splits_by_list(node) ? node_tensor(node, 1) : NULL;
    int axis = node_axis(node, "axis", x->rank);
    int64_t whole = x->dims[axis], chunk = list ? 1 : input_integer(node, 1, 1), start = 0;
    int64_t count = list ? list->dims[0] : integer_ceil_divide(whole, chunk);
    const Tensor **items = new_sequence(evaluation, 0, x->element, count);
    Tensor shape = *x;
    if (drops_axis(node))
        memmove(shape.dims + axis, x->dims + axis + 1, (--shape.rank - axis) * sizeof *x->dims);
    for (int64_t i = 0; i < count; i++) {
        int64_t size = list ? tensor_integer(list, i) : integer_min(chunk, whole - start);
        if (size < 0 || size > whole - start)
            return evaluation_fail(evaluation, "the sizes do not add up to %lld", (long long)whole);
        if (!drops_axis(node))
            shape.dims[axis] = size;
        Tensor *piece = tensor_create(evaluation->results, x->element, shape.dims, shape.rank);
        slices_move(slices_along(x, axis), piece, 0, x, start, size);
        tensor_own_strings(piece, evaluation->results);
        items[i] = piece;
        start += size;
    }
    return start == whole ||
           evaluation_fail(evaluation, "the sizes do not add up to %lld", (long long)whole);
}

static int split_oldest_opset(const Node *node) {
    return node_has_element(node, ELEMENT_BFLOAT16) ? 24 : 0;
}

static bool concat_infer(Inference *inference, const Node *node) {
    Type item = item_type(inference, node, 0), joined = item;
    Dim count = dim_fresh_size(inference->symbols);
    int axis = 0;
    if (node_int(node, "new_axis")) {
        if (!infer_stacked(inference, &item, count, node_int(node, "axis"), &joined))
            return false;
    } else if (type_is_ranked(&item)) {
        if (!infer_axis(inference, node_int(node, "axis"), item.shape.rank, &axis))
            return false;
        joined.shape.dims[axis] = count;
    }
    return infer_type(inference, 0, joined);
}

static bool concat_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *sequence = node_tensor(node, 0), *const *items = tensor_items(sequence);
    int count = (int)sequence->dims[0];
    int64_t axis = node_int(node, "axis"), total = 0;
    if (!count)
        return evaluation_fail(evaluation, "the sequence is empty");
    if (node_int(node, "new_axis"))
        return evaluation_stack(evaluation, 0, &(Tensors){(const Tensor **)items, count, count},
                                NULL, axis);
    if (!evaluation_index(evaluation, axis, items[0]->rank, &axis))
        return false;
    Shape shape = tensor_shape(items[0]);
    for (int i = 0; i < count; i++) {
        Shape other = tensor_shape(items[i]);
        other.dims[axis] = shape.dims[axis];
        if (!shape_equal(&shape, &other) || items[i]->element != items[0]->element)
            return evaluation_fail(evaluation, "item %d does not fit item 0", i);
        total = integer_add(total, items[i]->dims[axis]);
    }
    shape.dims[axis] = dim_of(total);
    Tensor *y = evaluation_allocate_shape(evaluation, 0, items[0]->element, &shape);
    for (int64_t i = 0, start = 0; y && i < count; start += items[i++]->dims[axis])
        slices_move(slices_along(y, (int)axis), y, start, items[i], 0, items[i]->dims[axis]);
    return y;
}

static bool map_infer(Inference *inference, const Node *node) {
    if (!subgraph_check(node, "body", node->input_count, node->output_count, inference->error))
        return false;
    Graph *body = node_value(node, "body").graph;
    Type *inputs = ARENA_ARRAY(inference->arena, Type, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = input_type(node, i).container == CONTAINER_SEQUENCE
                        ? item_type(inference, node, i)
                        : input_type(node, i);
    if (!subgraph_infer(body, inputs, inference->error))
        return false;
    for (int i = 0; i < node->output_count; i++)
        infer_sequence(inference, i, graph_output(body, i)->type);
    return true;
}

static bool map_evaluate(Evaluation *evaluation, const Node *node) {
    if (!subgraph_check(node, "body", node->input_count, node->output_count, evaluation->error))
        return false;
    const Graph *body = node_value(node, "body").graph;
    int64_t count = node_tensor(node, 0)->dims[0];
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = node_tensor(node, i);
        if (!input || (input->container == CONTAINER_SEQUENCE && input->dims[0] != count))
            return evaluation_fail(evaluation, "input %d does not have %lld items", i,
                                   (long long)count);
    }
    for (int i = 0; i < node->output_count; i++)
        new_sequence(evaluation, i, subgraph_output_type(body, i)->element, count);
    const Tensor **inputs = ARENA_ARRAY(evaluation->scratch, const Tensor *, node->input_count);
    Arena *arena = arena_create(evaluation->scratch);
    for (int64_t position = 0; position < count; position++, arena_reset(arena)) {
        for (int i = 0; i < node->input_count; i++) {
            const Tensor *input = node_tensor(node, i);
            inputs[i] =
                input->container == CONTAINER_SEQUENCE ? tensor_items(input)[position] : input;
        }
        const Tensor **outputs = subgraph_run(evaluation, body, inputs, arena);
        if (!outputs)
            return false;
        for (int i = 0; i < node->output_count; i++) {
            const Tensor **items = evaluation->outputs[i]->data;
            items[position] = tensor_copy(evaluation->results, outputs[i]);
            evaluation->outputs[i]->element = outputs[i]->element;
        }
    }
    return true;
}

enum { SHARING = OPERATOR_UNRANKED | OPERATOR_SHARES };

const Operator sequence_operators[] = {
    {.name = "SequenceEmpty",
     .since = 11,
     .inputs = "",
     .attributes = SPECS({"dtype", .type = ATTRIBUTE_INT}),
     .infer = empty_infer,
     .evaluate = construct_evaluate},
    {.name = "SequenceConstruct",
     .since = 11,
     .flags = SHARING,
     .inputs = "A*",
     .infer = construct_infer,
     .evaluate = construct_evaluate},
    {.name = "SequenceInsert",
     .since = 11,
     .flags = SHARING,
     .inputs = "QAi",
     .infer = insert_infer,
     .evaluate = insert_evaluate},
    {.name = "SequenceErase",
     .since = 11,
     .flags = SHARING,
     .inputs = "Qi",
     .infer = erase_infer,
     .evaluate = erase_evaluate},
    {.name = "SequenceAt",
     .since = 11,
     .flags = SHARING,
     .inputs = "QI",
     .infer = at_infer,
     .evaluate = at_evaluate},
    {.name = "SequenceLength",
     .since = 11,
     .flags = OPERATOR_UNRANKED,
     .inputs = "Q",
     .infer = length_infer,
     .evaluate = length_evaluate},
    {.name = "SplitToSequence",
     .since = 11,
     .inputs = "Ai",
     .attributes =
         SPECS({"axis", .type = ATTRIBUTE_INT}, {"keepdims", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = split_infer,
     .evaluate = split_evaluate,
     .oldest_opset = split_oldest_opset},
    {.name = "ConcatFromSequence",
     .since = 11,
     .flags = OPERATOR_UNRANKED,
     .inputs = "Q",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .required = true},
                         {"new_axis", .type = ATTRIBUTE_INT}),
     .infer = concat_infer,
     .evaluate = concat_evaluate},
    {.name = "SequenceMap",
     .since = 17,
     .flags = OPERATOR_UNRANKED,
     .inputs = "Qv*",
     .max_outputs = ANY_OUTPUTS,
     .attributes = SPECS({"body", .type = ATTRIBUTE_GRAPH, .required = true}),
     .infer = map_infer,
     .evaluate = map_evaluate},
    {0},
};
