#include "formats/tflite/passes.h"

#include "formats/tflite/emitter.h"
#include "formats/tflite/forms.h"

#include <math.h>
#include <string.h>

static void count_readers(const LiteTensors *tensors, int more) {
    LIST_EACH (tensor, tensors)
        if (*tensor)
            (*tensor)->readers = more ? (*tensor)->readers + more : 0;
}

void lite_prune(LiteGraph *graph) {
    LiteOperator **operators = graph->operators.items;
    LIST_EACH (op, &graph->operators) {
        count_readers(&(*op)->inputs, 0);
        count_readers(&(*op)->outputs, 0);
    }
    count_readers(&graph->outputs, 1);
    int first = graph->operators.count;
    for (int i = graph->operators.count - 1; i >= 0; i--) {
        bool is_needed = false;
        LIST_EACH (output, &operators[i]->outputs) {
            is_needed |= (*output)->readers && (*output)->producer == operators[i];
        }
        if (is_needed) {
            count_readers(&operators[i]->inputs, 1);
            operators[--first] = operators[i];
        }
    }
    int count = graph->operators.count - first;
    graph->operators = (LiteOperators){count ? operators + first : NULL, count, count};
}

static bool fuses_activation(const LiteOperator *op) {
    static const LiteCode codes[] = {LITE_CONV_2D,
                                     LITE_DEPTHWISE_CONV_2D,
                                     LITE_CONV_3D,
                                     LITE_TRANSPOSE_CONV,
                                     LITE_FULLY_CONNECTED,
                                     LITE_ADD,
                                     LITE_SUB,
                                     LITE_MUL,
                                     LITE_DIV,
                                     LITE_AVERAGE_POOL_2D,
                                     LITE_MAX_POOL_2D};
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (op->code == codes[i])
            return !op->options.fused_activation_function;
    return false;
}

static void fuse_activation(LiteOperator *op) {
    LiteTensor *x = lite_input(op, 0);
    for (const Clamp *clamp = clamps; clamp < clamps + COUNT_OF(clamps); clamp++) {
        if (op->code == clamp->code && x->readers == 1 && x->producer &&
            fuses_activation(x->producer)) {
            x->producer->options.fused_activation_function = clamp->fused;
            lite_take_output(x->producer, op->outputs.items[0]);
        }
    }
}

static void fuse_bias(LiteOperator *add, int side, Arena *arena) {
    LiteTensor *product = lite_input(add, side), *bias = lite_input(add, !side);
    LiteOperator *op = lite_made_by(product, LITE_FULLY_CONNECTED);
    if (!op || product->readers != 1 || lite_input(op, 2) || !fuses_activation(op) || !bias->data ||
        !bias->shape.rank || bias->shape.rank > product->shape.rank)
        return;
    int64_t count = tensor_count(bias->data);
    if (bias->data->dims[bias->shape.rank - 1] != count ||
        !dim_is(lite_input(op, 1)->shape.dims[0], count))
        return;
    op->inputs.items[2] =
        lite_constant(arena, tensor_wrap(arena, ELEMENT_FLOAT, &count, 1, bias->data->data));
    lite_take_output(op, add->outputs.items[0]);
}

void lite_fuse(LiteGraph *graph, Arena *arena) {
    lite_prune(graph);
    LIST_EACH (op, &graph->operators) {
        for (int side = 0; (*op)->code == LITE_ADD && side < 2; side++)
            fuse_bias(*op, side, arena);
        fuse_activation(*op);
    }
    lite_prune(graph);
}

static bool overwrites(const LiteOperator *op) {
    return op && (op->code == LITE_ADD || op->code == LITE_SUB || op->code == LITE_MUL ||
                  op->code == LITE_DIV || op->code == LITE_SOFTMAX);
}

static bool is_shared_unseen(const LiteTensor *input) {
    const LiteTensor *tensor = input;
    while (tensor->readers == 1 && lite_made_by(tensor, LITE_RESHAPE))
        tensor = lite_input(tensor->producer, 0);
    return tensor != input && tensor->readers > 1 &&
           (overwrites(tensor->producer) || lite_made_by(tensor, LITE_RESHAPE));
}

/* XNNPACK takes a SLICE, but that has at most five axes. */
static LiteTensor *emit_real_copy(Emitter *emitter, LiteTensor *x) {
    int rank = x->shape.rank;
    if (rank > 5)
        return emit_move(emitter, LITE_CONCATENATION, TENSORS(x), NULL, &x->shape);
    LiteTensor *begin = emit_vector(emitter, (int64_t[]){0, 0, 0, 0, 0}, rank);
    LiteTensor *size = emit_vector(emitter, (int64_t[]){-1, -1, -1, -1, -1}, rank);
    return emit_move(emitter, LITE_SLICE, TENSORS(x, begin, size), NULL, &x->shape);
}

void lite_guard_shared(LiteGraph *graph, Arena *arena) {
    LiteOperators operators = graph->operators;
    graph->operators = (LiteOperators){0};
    Emitter emitter = {.arena = arena, .graph = graph, .shared = &(Table){.arena = arena}};
    LIST_EACH (op, &operators) {
        for (int i = 0; overwrites(*op) && i < (*op)->inputs.count; i++) {
            LiteTensor **input = &(*op)->inputs.items[i];
            bool is_smaller =
                dim_compare_less(shape_count(&(*input)->shape),
                                 shape_count(&(*op)->outputs.items[0]->shape)) == TRUTH_YES;
            if ((*input)->shape.rank && !is_smaller && is_shared_unseen(*input))
                *input = emit_real_copy(&emitter, *input);
        }
        LIST_PUSH(arena, &graph->operators, *op);
    }
}

/* NULL for a tensor that is too small to matter, as thresholds are, or that float16 cannot hold. */
static const Tensor *halve(const Tensor *data, Table *halves) {
    enum { MIN_WEIGHTS = 16, HALF_MAX = 65504 };
    int64_t count = tensor_count(data);
    if (data->element != ELEMENT_FLOAT || count < MIN_WEIGHTS)
        return NULL;
    void **bytes = table_slot(halves, &(Bytes){data->data, count}, sizeof(Bytes));
    if (!*bytes) {
        for (int64_t i = 0; i < count; i++) {
            float weight = 0;
            memcpy(&weight, (const char *)data->data + i * sizeof weight, sizeof weight);
            if (fabsf(weight) > HALF_MAX && !isinf(weight))
                return NULL;
        }
        *bytes = tensor_convert(halves->arena, data, ELEMENT_FLOAT16)->data;
    }
    return tensor_wrap(halves->arena, ELEMENT_FLOAT16, data->dims, data->rank, *bytes);
}

void lite_halve_weights(LiteGraph *graph, Table *halves) {
    LiteOperators operators = graph->operators;
    graph->operators = (LiteOperators){0};
    Emitter emitter = {.arena = halves->arena, .graph = graph};
    LIST_EACH (op, &operators) {
        LIST_EACH (input, &(*op)->inputs) {
            const Tensor *half = *input && (*input)->data ? halve((*input)->data, halves) : NULL;
            if (!half)
                continue;
            LiteTensor *stored = lite_constant(emitter.arena, half);
            lite_take_output(emit_typed(&emitter, LITE_DEQUANTIZE, TENSORS(stored), NULL,
                                        ELEMENT_FLOAT, &stored->shape)
                                 ->producer,
                             *input);
            (*input)->data = NULL;
        }
        LIST_PUSH(emitter.arena, &graph->operators, *op);
    }
}
