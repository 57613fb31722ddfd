#include "formats/tflite/emitter.h"

#include "base/text.h"
#include "index/block.h"
#include "index/order.h"
#include "ops/evaluation_parts.h"

#include <string.h>

LiteTensor *lite_constant(Arena *arena, const Tensor *data) {
    LiteTensor *tensor = ARENA_NEW(arena, LiteTensor);
    *tensor = (LiteTensor){.element = data->element, .shape = tensor_shape(data), .data = data};
    return tensor;
}

/* Equal small constants share their buffer. */
static LiteTensor *emit_constant(Emitter *emitter, const Tensor *data) {
    enum { MAX_SHARED = 256 };
    if (tensor_size(data) > MAX_SHARED || !tensor_size(data))
        return lite_constant(emitter->arena, data);
    void **bytes = table_slot(emitter->shared, data->data, tensor_size(data));
    *bytes = *bytes ? *bytes : data->data;
    return lite_constant(
        emitter->arena, tensor_wrap(emitter->arena, data->element, data->dims, data->rank, *bytes));
}

LiteTensor *emit_scalar(Emitter *emitter, ElementType element, double number) {
    Tensor *data = tensor_create(emitter->arena, element, NULL, 0);
    tensor_set_real(data, 0, number);
    return emit_constant(emitter, data);
}

LiteTensor *emit_integers(Emitter *emitter, ElementType element, const int64_t *integers,
                          const Shape *shape) {
    Type type = type_tensor(element, shape);
    Tensor *data = tensor_create_like(emitter->arena, &type);
    for (int64_t i = 0; i < tensor_count(data); i++)
        tensor_set_integer(
            data, i, integer_clamp(integers[i], element_lowest(element), element_highest(element)));
    return emit_constant(emitter, data);
}

LiteTensor *emit_vector(Emitter *emitter, const int64_t *integers, int count) {
    return emit_integers(emitter, ELEMENT_INT32, integers, SHAPE(dim_of(count)));
}

void emit_bind(Emitter *emitter, const Value *value, LiteTensor *tensor) {
    *table_pointer_slot(&emitter->tensors, value) = tensor;
    if (!tensor->name)
        tensor->name = value->name;
    emit_note_sizes(emitter, tensor);
}

LiteTensor *emit_value(Emitter *emitter, const Value *value) {
    LiteTensor *tensor = table_get_pointer(&emitter->tensors, value);
    if (tensor)
        return tensor;
    if (!value->constant || value->constant->missing) {
        error_set(emitter->error, "%s has no data: %s", value_label(value, emitter->arena),
                  value->constant ? value->constant->missing : "nothing computes it");
        return emit_scalar(emitter, ELEMENT_FLOAT, 0);
    }
    tensor = emit_constant(emitter, value->constant);
    emit_bind(emitter, value, tensor);
    return tensor;
}

LiteTensor *emit_operand(Emitter *emitter, const Node *node, int input) {
    return node_input(node, input) ? emit_value(emitter, node_input(node, input)) : NULL;
}

LiteOperator *emit_operator(Emitter *emitter, LiteCode code, LiteTensors inputs,
                            const LiteOptions *options) {
    LiteOperator *op = ARENA_NEW(emitter->arena, LiteOperator);
    op->code = code;
    op->inputs = (LiteTensors){ARENA_COPY(emitter->arena, LiteTensor *, inputs.items, inputs.count),
                               inputs.count, inputs.count};
    if (options)
        op->options = *options;
    LIST_PUSH(emitter->arena, &emitter->graph->operators, op);
    return op;
}

LiteTensor *lite_add_output(Arena *arena, LiteOperator *op, ElementType element,
                            const Shape *shape) {
    LiteTensor *tensor = ARENA_NEW(arena, LiteTensor);
    *tensor = (LiteTensor){.element = element, .shape = *shape, .producer = op};
    LIST_PUSH(arena, &op->outputs, tensor);
    return tensor;
}

LiteTensor *emit_typed(Emitter *emitter, LiteCode code, LiteTensors inputs,
                       const LiteOptions *options, ElementType element, const Shape *shape) {
    return lite_add_output(emitter->arena, emit_operator(emitter, code, inputs, options), element,
                           shape);
}

LiteTensor *emit_result(Emitter *emitter, const Node *node, LiteCode code, LiteTensors inputs,
                        const LiteOptions *options) {
    return emit_typed(emitter, code, inputs, options, node->outputs[0]->type.element,
                      result_shape(node));
}

LiteTensor *emit_move(Emitter *emitter, LiteCode code, LiteTensors inputs,
                      const LiteOptions *options, const Shape *shape) {
    LiteTensor *result =
        emit_typed(emitter, code, inputs, options, inputs.items[0]->element, shape);
    result->quantization = inputs.items[0]->quantization;
    return result;
}

LiteTensor *emit_binary(Emitter *emitter, LiteCode code, LiteTensor *a, LiteTensor *b) {
    Shape shape = a->shape;
    shape_broadcast(&a->shape, &b->shape, &shape);
    bool compares = code == LITE_LESS || code == LITE_EQUAL || code == LITE_NOT_EQUAL;
    return emit_typed(emitter, code, TENSORS(a, b), NULL, compares ? ELEMENT_BOOL : a->element,
                      &shape);
}

/* Constant sizes, with -1 for a single symbolic one, keep every later tensor's shape static. */
static LiteTensor *emit_target(Emitter *emitter, const Shape *shape, LiteTensor *target) {
    Shape spelled = *shape;
    int open = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!dim_is_constant(shape->dims[axis])) {
            spelled.dims[axis] = dim_of(-1);
            open++;
        }
    }
    bool is_plain = open == 1 && !dim_is(shape_count(shape), 0);
    return emit_sizes(emitter, is_plain ? spelled.dims : shape->dims, shape->rank, target);
}

/* Weights stay integers through a reshape that keeps the axis of their scales; else NULL. */
static LiteTensor *reshape_weights(Emitter *emitter, const LiteTensor *codes, const Shape *shape) {
    Quantization quantization = codes->quantization;
    Dim before = shape_product(&codes->shape, 0, quantization.axis);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (quantization.count > 1 && !(dim_is(shape->dims[axis], quantization.count) &&
                                        dim_equal(shape_product(shape, 0, axis), before)))
            continue;
        LiteTensor *weights =
            emit_reshape(emitter, lite_constant(emitter->arena, codes->data), shape, NULL);
        weights->quantization = quantization;
        weights->quantization.axis = axis;
        return emit_typed(emitter, LITE_DEQUANTIZE, TENSORS(weights), NULL, ELEMENT_FLOAT, shape);
    }
    return NULL;
}

LiteTensor *emit_reshape(Emitter *emitter, LiteTensor *tensor, const Shape *shape,
                         LiteTensor *target) {
    if (shape_equal(&tensor->shape, shape))
        return tensor;
    const LiteTensor *codes =
        lite_made_by(tensor, LITE_DEQUANTIZE) ? lite_input(tensor->producer, 0) : NULL;
    LiteTensor *weights = codes && codes->data && shape_is_constant(shape)
                              ? reshape_weights(emitter, codes, shape)
                              : NULL;
    if (weights)
        return weights;
    if (!tensor->data || !shape_is_constant(shape))
        return emit_move(emitter, LITE_RESHAPE,
                         TENSORS(tensor, emit_target(emitter, shape, target)), NULL, shape);
    Tensor *data = ARENA_COPY(emitter->arena, Tensor, tensor->data, 1);
    data->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        data->dims[axis] = shape->dims[axis].constant;
    return lite_constant(emitter->arena, data);
}

LiteTensor *emit_copy(Emitter *emitter, LiteTensor *tensor) {
    return emit_typed(emitter, LITE_RESHAPE,
                      TENSORS(tensor, emit_target(emitter, &tensor->shape, NULL)), NULL,
                      tensor->element, &tensor->shape);
}

LiteTensor *emit_cast(Emitter *emitter, LiteTensor *tensor, ElementType element) {
    if (tensor->element == element)
        return tensor;
    if (tensor->data && element_bits(element) <= element_bits(tensor->element))
        return emit_constant(emitter, tensor_convert(emitter->arena, tensor->data, element));
    return emit_typed(emitter, LITE_CAST, TENSORS(tensor), NULL, element, &tensor->shape);
}

LiteTensor *emit_join(Emitter *emitter, LiteTensors parts, int axis, const Shape *shape) {
    if (parts.count == 1)
        return parts.items[0];
    return emit_move(emitter, LITE_CONCATENATION, parts, OPTIONS(.axis = axis), shape);
}

/* A plane of the first and last axes at a time. */
static Tensor *transpose_data(Arena *arena, const Tensor *data, const int64_t *permutation) {
    int64_t sizes[MAX_RANK], strides[MAX_RANK], position[MAX_RANK] = {0};
    int64_t item = (int64_t)element_storage(data->element, 1);
    for (int axis = 0; axis < data->rank; axis++) {
        sizes[axis] = data->dims[permutation[axis]];
        strides[axis] = tensor_product(data, (int)permutation[axis] + 1, data->rank) * item;
    }
    Tensor *result = tensor_reserve(arena, data->element, sizes, data->rank);
    int last = data->rank - 1;
    int64_t row = tensor_product(result, 1, data->rank) * item;
    Block plane = {sizes[0], sizes[last], strides[0], strides[last], row, item};
    for (int64_t target = 0; target < row; target += sizes[last] * item) {
        int64_t source = 0;
        for (int axis = 1; axis < last; axis++)
            source += position[axis] * strides[axis];
        block_copy((char *)result->data + target, (const char *)data->data + source, plane, item);
        position_next(position + 1, sizes + 1, last - 1);
    }
    return result;
}

static LiteTensor *transpose_constant(Emitter *emitter, const LiteTensor *tensor,
                                      const int64_t *permutation) {
    /* The padding makes the key longer than any small constant. */
    struct {
        const void *bytes;
        int64_t sizes[MAX_RANK], permutation[MAX_RANK], padding[MAX_RANK];
    } key = {tensor->data->data, {0}, {0}, {tensor->element}};
    memcpy(key.sizes, tensor->data->dims, tensor->shape.rank * sizeof *key.sizes);
    memcpy(key.permutation, permutation, tensor->shape.rank * sizeof *permutation);
    void **data = table_slot(emitter->shared, &key, sizeof key);
    *data = *data ? *data : transpose_data(emitter->arena, tensor->data, permutation);
    LiteTensor *result = lite_constant(emitter->arena, *data);
    result->quantization = tensor->quantization;
    if (tensor->quantization.count > 1)
        result->quantization.axis = (int)order_inverse(order_of(permutation, tensor->shape.rank))
                                        .axes[tensor->quantization.axis];
    return result;
}

LiteTensor *emit_transpose(Emitter *emitter, LiteTensor *tensor, const int64_t *permutation) {
    Order order = order_of(permutation, tensor->shape.rank);
    Shape shape = order_shape(order, &tensor->shape);
    const LiteOperator *dequantize = lite_made_by(tensor, LITE_DEQUANTIZE);
    if (order_is_identity(order))
        return tensor;
    if (tensor->data)
        return transpose_constant(emitter, tensor, permutation);
    if (dequantize && lite_input(dequantize, 0)->data)
        return emit_typed(
            emitter, LITE_DEQUANTIZE,
            TENSORS(transpose_constant(emitter, lite_input(dequantize, 0), permutation)), NULL,
            tensor->element, &shape);
    if (order_equal(order_without_units(order, &tensor->shape),
                    order_without_units(order_identity(order.rank), &tensor->shape)))
        return emit_reshape(emitter, tensor, &shape, NULL);
    return emit_move(emitter, LITE_TRANSPOSE,
                     TENSORS(tensor, emit_vector(emitter, permutation, order.rank)), NULL, &shape);
}

LiteTensor *emit_slice(Emitter *emitter, LiteTensor *tensor, const Dim *starts,
                       const Shape *shape) {
    if (shape_equal(&tensor->shape, shape))
        return tensor;
    Dim lengths[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        lengths[axis] = shape->dims[axis];
        if (lengths[axis].terms &&
            dim_same(dim_add(starts[axis], lengths[axis]), tensor->shape.dims[axis]))
            lengths[axis] = dim_of(-1);
    }
    LiteTensor *begin = emit_sizes(emitter, starts, shape->rank, NULL);
    LiteTensor *size = emit_sizes(emitter, lengths, shape->rank, NULL);
    return emit_move(emitter, LITE_SLICE, TENSORS(tensor, begin, size), NULL, shape);
}

LiteTensor *emit_pad(Emitter *emitter, LiteTensor *tensor, const Dim *before, const Dim *after,
                     LiteTensor *fill) {
    Shape shape = tensor->shape;
    Dim amounts[MAX_RANK][2];
    for (int axis = 0; axis < shape.rank; axis++) {
        amounts[axis][0] = before[axis];
        amounts[axis][1] = after[axis];
        shape.dims[axis] = dim_add(shape.dims[axis], dim_add(before[axis], after[axis]));
    }
    if (shape_equal(&shape, &tensor->shape))
        return tensor;
    LiteTensor *pairs =
        emit_reshape(emitter, emit_sizes(emitter, (Dim *)amounts, 2 * shape.rank, NULL),
                     SHAPE(dim_of(shape.rank), dim_of(2)), NULL);
    if (!fill && !tensor->quantization.count)
        return emit_move(emitter, LITE_PAD, TENSORS(tensor, pairs), NULL, &shape);
    fill = emit_relabel(emitter, fill ? fill : emit_scalar(emitter, tensor->element, 0),
                        tensor->quantization);
    return emit_move(emitter, LITE_PADV2, TENSORS(tensor, pairs, fill), NULL, &shape);
}
