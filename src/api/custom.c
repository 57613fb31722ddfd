#include "api/custom.h"

#include "api/value.h"
#include "base/text.h"
#include "graph/evaluation.h"
#include "graph/inference.h"

/* Symbolic size number k is shown to the shape callback as FIRST_SYMBOL - k. */
enum { UNKNOWN_SIZE = -1, FIRST_SYMBOL = -2 };

typedef struct Call {
    gimbal_call visible;
    const Node *node;
    Arena *arena;
    Inference *inference; /* one of these two is set */
    Evaluation *evaluation;
    LIST(Dim) symbols;
    bool *is_set;
    Error error;
} Call;

typedef struct Answer {
    Call *call;
    int position;
    const gimbal_value *value;
} Answer;

static bool describe_attribute(const Attribute *attribute, gimbal_value *value, Arena *arena) {
    const Tensor *tensor = attribute_to_tensor(attribute, arena);
    if (!tensor->element || tensor->missing)
        return false;
    *value = value_from_tensor(tensor_copy(arena, tensor), attribute->name, arena);
    return true;
}

static int64_t label_size(Call *call, Dim size) {
    if (dim_is_constant(size))
        return size.constant;
    int known = 0;
    while (known < call->symbols.count && !dim_equal(call->symbols.items[known], size))
        known++;
    if (known == call->symbols.count)
        LIST_PUSH(call->arena, &call->symbols, size);
    return FIRST_SYMBOL - known;
}

static gimbal_value describe_input(Call *call, const Value *input) {
    if (!input)
        return value_from_tensor(NULL, NULL, call->arena);
    if (call->evaluation) /* a copy is aligned, which a weight in a mapped file may not be */
        return value_from_tensor(tensor_copy(call->arena, input->constant), NULL, call->arena);
    gimbal_value value = {.element = (gimbal_element)input->type.element,
                          .rank = input->type.shape.rank};
    for (int axis = 0; axis < value.rank; axis++)
        value.dims[axis] = label_size(call, input->type.shape.dims[axis]);
    return value;
}

static bool invoke(Call *call, bool (*callback)(void *user, gimbal_call *call)) {
    const Node *node = call->node;
    gimbal_value *inputs = ARENA_ARRAY(call->arena, gimbal_value, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = describe_input(call, node_input(node, i));
    gimbal_value *attributes = ARENA_ARRAY(call->arena, gimbal_value, node->attributes.count);
    size_t described = 0;
    LIST_EACH (attribute, &node->attributes)
        described += describe_attribute(attribute, &attributes[described], call->arena);
    call->visible =
        (gimbal_call){inputs, node->input_count, attributes, described, node->output_count};
    call->is_set = ARENA_ARRAY(call->arena, bool, node->output_count);

    if (!callback(((const gimbal_operator *)node->op->data)->user, &call->visible))
        return error_set(&call->error, "its callback failed");
    for (int i = 0; i < node->output_count; i++)
        if (!call->is_set[i])
            return error_set(&call->error, "its callback did not set output %d", i);
    return !call->error.failed;
}

static bool accept_type(void *argument) {
    const Answer *answer = argument;
    Call *call = answer->call;
    const gimbal_value *value = answer->value;
    ElementType element = element_from_number(value->element);
    if (value->kind != GIMBAL_TENSOR || !element || value->rank < 0 || value->rank > MAX_RANK)
        return error_set(&call->error, "it is not the type of a tensor");
    Shape shape = {.rank = value->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = value->dims[axis];
        if (size <= FIRST_SYMBOL - call->symbols.count)
            return error_set(&call->error, "the size of axis %d is none of its inputs'", axis);
        if (size == UNKNOWN_SIZE)
            shape.dims[axis] = dim_fresh_size(call->inference->symbols);
        else
            shape.dims[axis] = size < 0 ? call->symbols.items[FIRST_SYMBOL - size] : dim_of(size);
    }
    return infer_output(call->inference, answer->position, element, &shape);
}

static bool accept_tensor(void *argument) {
    const Answer *answer = argument;
    Call *call = answer->call;
    const Tensor *tensor = tensor_from_value(answer->value, call->arena, &call->error);
    if (!tensor)
        return false;
    Tensor **output = &call->evaluation->outputs[answer->position];
    if (*output) {
        Type promised = type_of_tensor(*output, call->arena);
        Type given = type_of_tensor(tensor, call->arena);
        if (given.container != promised.container || given.element != promised.element ||
            !shape_equal(&given.shape, &promised.shape))
            return error_set(&call->error, "it is %s, where the shape callback gave %s",
                             type_text(&given, call->arena), type_text(&promised, call->arena));
    }
    *output = tensor_copy(call->evaluation->results, tensor);
    return true;
}

bool gimbal_call_set_output(gimbal_call *call, size_t position, const gimbal_value *value) {
    Call *whole = (Call *)call;
    if (whole->error.failed)
        return false;
    if (position >= call->output_count)
        return error_set(&whole->error, "its callback set output %zu, and the node has %zu",
                         position, call->output_count);
    whole->is_set[position] = true;
    /* Running out of memory must not unwind through the user's frames. */
    Answer answer = {whole, (int)position, value};
    return arena_guard(whole->inference ? accept_type : accept_tensor, &answer, &whole->error) ||
           error_locate(&whole->error, "output %zu", position);
}

bool gimbal_call_fail(gimbal_call *call, const char *cause) {
    return error_set(&((Call *)call)->error, "%s", cause);
}

static bool infer_custom(Inference *inference, const Node *node) {
    const gimbal_operator *callbacks = node->op->data;
    bool can_tell = callbacks->infer;
    for (int i = 0; i < node->input_count; i++)
        can_tell &= !node_input(node, i) || type_is_ranked(&node_input(node, i)->type);
    if (!can_tell) {
        for (int i = 0; i < node->output_count; i++)
            infer_type(inference, i, type_unknown());
        return true;
    }
    Call call = {.node = node, .arena = inference->arena, .inference = inference};
    return invoke(&call, callbacks->infer) || infer_fail(inference, "%s", call.error.message);
}

static bool evaluate_custom(Evaluation *evaluation, const Node *node) {
    Call call = {.node = node, .arena = evaluation->scratch, .evaluation = evaluation};
    return invoke(&call, ((const gimbal_operator *)node->op->data)->evaluate) ||
           evaluation_fail(evaluation, "%s", call.error.message);
}

const Operator *custom_operator(const gimbal_operator *callbacks, Arena *arena) {
    Operator op = {
        .name = string_copy(arena, callbacks->name),
        .domain =
            callbacks->domain && *callbacks->domain ? string_copy(arena, callbacks->domain) : NULL,
        .since = 1,
        /* Nothing says that a callback is pure, so it is never folded or merged. */
        .flags = OPERATOR_RANDOM | OPERATOR_UNRANKED | OPERATOR_ANY_ATTRIBUTES,
        .inputs = "v*",
        .max_outputs = ANY_OUTPUTS,
        .infer = infer_custom,
        .evaluate = evaluate_custom,
        .data = ARENA_COPY(arena, gimbal_operator, callbacks, 1),
    };
    return ARENA_COPY(arena, Operator, &op, 1);
}
