#include "formats/tflite/passes.h"

#include "formats/tflite/emitter.h"
#include "formats/tflite/forms.h"
#include "formats/tflite/tflite.h"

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

/* Compares the bits of the magnitudes, in groups of a fixed length, which compilers vectorize. */
static bool fits_half(const char *floats, int64_t count) {
    enum { GROUP = 64, HALF_MAX_BITS = 0x477FE000, INFINITY_BITS = 0x7F800000 };
    int overflows = 0;
    for (int64_t first = 0; first < count && !overflows; first += GROUP) {
        int32_t bits[GROUP] = {0};
        memcpy(bits, floats + first * sizeof(float),
               integer_min(GROUP, count - first) * sizeof(float));
        for (int i = 0; i < GROUP; i++)
            overflows |=
                ((bits[i] & INT32_MAX) > HALF_MAX_BITS) & ((bits[i] & INT32_MAX) < INFINITY_BITS);
    }
    return !overflows;
}

bool tflite_halves(const Tensor *constant) {
    enum { MIN_WEIGHTS = 16 };
    return constant->element == ELEMENT_FLOAT && tensor_count(constant) >= MIN_WEIGHTS &&
           fits_half(constant->data, tensor_count(constant));
}

void lite_halve_weights(LiteGraph *graph, Arena *arena) {
    LiteOperators operators = graph->operators;
    graph->operators = (LiteOperators){0};
    Emitter emitter = {.arena = arena, .graph = graph};
    LIST_EACH (op, &operators) {
        LIST_EACH (entry, &(*op)->inputs) {
            LiteTensor *input = *entry;
            if (!input || !input->data || !tflite_halves(input->data))
                continue;
            LiteTensor *stored = ARENA_COPY(arena, LiteTensor, input, 1);
            stored->name = NULL;
            stored->element = ELEMENT_FLOAT16;
            LiteOperator *widening =
                emit_operator(&emitter, LITE_DEQUANTIZE, TENSORS(stored), NULL);
            LIST_PUSH(arena, &widening->outputs, input);
            input->producer = widening;
            input->data = NULL;
        }
        LIST_PUSH(arena, &graph->operators, *op);
    }
}
