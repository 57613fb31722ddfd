/* From floats between DEQUANTIZE and QUANTIZE to integer kernels, in one sweep.
 *
 * A DEQUANTIZE sinks below each operator that only moves or picks elements. A QUANTIZE looks up
 * through such operators, and rises above those that choose among several operands, for a kernel
 * whose inputs are all dequantized. Scales are never changed:
 * an operator whose scales LiteRT does not take stays in floats. */
#include "formats/tflite/emitter.h"
#include "formats/tflite/passes.h"

#include <math.h>
#include <string.h>

typedef enum Rule {
    RULE_NONE,
    RULE_MOVES, /* input and output share their quantization, and nothing is rounded */
    RULE_KEEPS, /* they share it, but the result is rounded */
    RULE_FREE,
    RULE_FIXED, /* the output's is `scale` and `zero`, in int8 */
} Rule;

enum { FIRST = 1, SECOND = 2, BOTH = 3, THIRD = 4, ALL = 0 };

/* Of the operators that one QUANTIZE rises above. */
enum { MOST_DEPTH = 4 };

typedef struct Kernel {
    Rule rule;
    unsigned activations; /* a bit for each input that is one */
    int bias;             /* the input, or 0 if there are no weights; those are input 1 */
    int weight_axis;
    float scale;
    int zero;
    bool only_bytes;
} Kernel;

static const Kernel kernels[LITE_CODE_COUNT] = {
    [LITE_RESHAPE] = {RULE_MOVES, .activations = FIRST},
    [LITE_TRANSPOSE] = {RULE_MOVES, .activations = FIRST},
    [LITE_SLICE] = {RULE_MOVES, .activations = FIRST},
    [LITE_STRIDED_SLICE] = {RULE_MOVES, .activations = FIRST},
    [LITE_PAD] = {RULE_MOVES, .activations = FIRST},
    [LITE_MIRROR_PAD] = {RULE_MOVES, .activations = FIRST},
    [LITE_GATHER] = {RULE_MOVES, .activations = FIRST},
    [LITE_GATHER_ND] = {RULE_MOVES, .activations = FIRST},
    [LITE_TILE] = {RULE_MOVES, .activations = FIRST, .only_bytes = true},
    [LITE_PADV2] = {RULE_MOVES, .activations = FIRST | THIRD},
    [LITE_SELECT_V2] = {RULE_MOVES, .activations = SECOND | THIRD},
    [LITE_BROADCAST_TO] = {RULE_MOVES, .activations = FIRST},
    [LITE_SPLIT] = {RULE_MOVES, .activations = SECOND},
    [LITE_CONCATENATION] = {RULE_MOVES, .activations = ALL},
    [LITE_DEPTH_TO_SPACE] = {RULE_MOVES, .activations = FIRST, .only_bytes = true},
    [LITE_SPACE_TO_DEPTH] = {RULE_MOVES, .activations = FIRST, .only_bytes = true},
    [LITE_RESIZE_NEAREST_NEIGHBOR] = {RULE_MOVES, .activations = FIRST},
    [LITE_MAX_POOL_2D] = {RULE_MOVES, .activations = FIRST},
    [LITE_REDUCE_MAX] = {RULE_MOVES, .activations = FIRST},
    [LITE_REDUCE_MIN] = {RULE_MOVES, .activations = FIRST},
    [LITE_MAXIMUM] = {RULE_MOVES, .activations = BOTH},
    [LITE_MINIMUM] = {RULE_MOVES, .activations = BOTH},
    [LITE_AVERAGE_POOL_2D] = {RULE_KEEPS, .activations = FIRST},
    [LITE_RESIZE_BILINEAR] = {RULE_KEEPS, .activations = FIRST},
    [LITE_CONV_2D] = {RULE_FREE, .activations = FIRST, .bias = 2},
    [LITE_DEPTHWISE_CONV_2D] = {RULE_FREE, .activations = FIRST, .bias = 2, .weight_axis = 3},
    [LITE_FULLY_CONNECTED] = {RULE_FREE, .activations = FIRST, .bias = 2},
    [LITE_TRANSPOSE_CONV] = {RULE_FREE, .activations = THIRD, .bias = 3},
    [LITE_BATCH_MATMUL] = {RULE_FREE, .activations = BOTH},
    [LITE_ADD] = {RULE_FREE, .activations = BOTH},
    [LITE_SUB] = {RULE_FREE, .activations = BOTH},
    [LITE_MUL] = {RULE_FREE, .activations = BOTH},
    [LITE_PRELU] = {RULE_FREE, .activations = BOTH, .only_bytes = true},
    [LITE_MEAN] = {RULE_FREE, .activations = FIRST},
    [LITE_SUM] = {RULE_FREE, .activations = FIRST},
    [LITE_RELU] = {RULE_FREE, .activations = FIRST},
    [LITE_RELU6] = {RULE_FREE, .activations = FIRST, .only_bytes = true},
    [LITE_RELU_N1_TO_1] = {RULE_FREE, .activations = FIRST, .only_bytes = true},
    [LITE_LEAKY_RELU] = {RULE_FREE, .activations = FIRST},
    [LITE_ABS] = {RULE_FREE, .activations = FIRST},
    [LITE_EXP] = {RULE_FREE, .activations = FIRST},
    [LITE_HARD_SWISH] = {RULE_FREE, .activations = FIRST, .only_bytes = true},
    [LITE_GELU] = {RULE_FREE, .activations = FIRST, .only_bytes = true},
    [LITE_ELU] = {RULE_FREE, .activations = FIRST, .only_bytes = true},
    [LITE_LOGISTIC] = {RULE_FIXED, .activations = FIRST, .scale = 1.0F / 256, .zero = -128,
                       .only_bytes = true},
    [LITE_SOFTMAX] = {RULE_FIXED, .activations = FIRST, .scale = 1.0F / 256, .zero = -128},
    [LITE_TANH] = {RULE_FIXED, .activations = FIRST, .scale = 1.0F / 128, .only_bytes = true},
    [LITE_LOG_SOFTMAX] = {RULE_FIXED, .activations = FIRST, .scale = 1.0F / 16, .zero = 127,
                          .only_bytes = true},
};

bool quantization_equal(const Quantization *a, const Quantization *b) {
    return a->count == b->count &&
           (!a->count || (a->axis == b->axis &&
                          memcmp(a->scales, b->scales, a->count * sizeof *a->scales) == 0 &&
                          memcmp(a->zeros, b->zeros, a->count * sizeof *a->zeros) == 0));
}

static bool same_codes(const LiteTensor *a, const LiteTensor *b) {
    return a->element == b->element && quantization_equal(&a->quantization, &b->quantization);
}

static bool is_activation(const LiteOperator *op, int input) {
    unsigned activations = kernels[op->code].activations;
    return activations == ALL || activations >> input & 1;
}

static bool takes_element(const LiteOperator *op, ElementType element) {
    return element == ELEMENT_INT8 || (element == ELEMENT_INT16 && !kernels[op->code].only_bytes);
}

/* Between int8 and uint8, with the same real values. */
static bool changes_sign(const LiteOperator *op) {
    if (op->code != LITE_QUANTIZE)
        return false;
    const LiteTensor *from = lite_input(op, 0), *to = op->outputs.items[0];
    return from->quantization.count &&
           (from->element == ELEMENT_UINT8 || to->element == ELEMENT_UINT8);
}

/* The signed integers, with one scale, of which the tensor is only another spelling; or NULL. */
static LiteTensor *codes_of(const LiteTensor *tensor) {
    const LiteOperator *op = tensor->producer;
    if (!op || (op->code != LITE_DEQUANTIZE && !changes_sign(op)))
        return NULL;
    LiteTensor *codes = lite_input(op, 0);
    return codes->quantization.count == 1 && codes->element != ELEMENT_UINT8 ? codes : NULL;
}

/* Whether each activation has codes of the type of `pattern` and, if asked, its quantization. */
static bool reads_codes(const LiteOperator *op, const LiteTensor *pattern, bool alike) {
    for (int i = 0; i < op->inputs.count; i++) {
        const LiteTensor *codes = is_activation(op, i) ? codes_of(op->inputs.items[i]) : pattern;
        if (!codes || codes->element != pattern->element || (alike && !same_codes(codes, pattern)))
            return false;
    }
    return takes_element(op, pattern->element);
}

static void read_codes(LiteOperator *op) {
    for (int i = 0; i < op->inputs.count; i++)
        if (is_activation(op, i))
            op->inputs.items[i] = codes_of(op->inputs.items[i]);
}

static LiteTensor **first_activation(const LiteOperator *op) {
    return &op->inputs.items[kernels[op->code].activations == ALL
                                 ? 0
                                 : __builtin_ctz(kernels[op->code].activations)];
}

/* The operator is the last so far. */
static void sink_conversion(Emitter *emitter, LiteOperator *op) {
    const LiteTensor *input = *first_activation(op), *codes = codes_of(input);
    bool pads_unsigned = op->code == LITE_PAD && input->element == ELEMENT_UINT8;
    if (!codes || pads_unsigned || op->options.fused_activation_function > FUSED_RELU ||
        !reads_codes(op, codes, true))
        return;
    read_codes(op);
    LiteTensors results = op->outputs;
    op->outputs = (LiteTensors){0};
    LIST_EACH (result, &results) {
        LiteTensor *moved = lite_add_output(emitter->arena, op, codes->element, &(*result)->shape);
        moved->quantization = codes->quantization;
        lite_take_output(emit_typed(emitter, input->producer->code, TENSORS(moved), NULL,
                                    input->element, &moved->shape)
                             ->producer,
                         *result);
    }
}

static LiteTensor *symmetric_weights(const LiteOperator *op) {
    const LiteOperator *dequantize = lite_made_by(lite_input(op, 1), LITE_DEQUANTIZE);
    LiteTensor *weights = dequantize ? lite_input(dequantize, 0) : NULL;
    if (!weights || !weights->data || weights->element != ELEMENT_INT8 ||
        (weights->quantization.count > 1 &&
         weights->quantization.axis != kernels[op->code].weight_axis))
        return NULL;
    for (int i = 0; i < weights->quantization.count; i++)
        if (weights->quantization.zeros[i])
            return NULL;
    return weights;
}

/* In units of the products that it is added to; NULL if it does not fit the accumulator. */
static LiteTensor *quantize_bias(Arena *arena, const LiteTensor *bias, const LiteTensor *x,
                                 const Quantization *weights) {
    if (!bias->data)
        return NULL;
    ElementType element = x->element == ELEMENT_INT8 ? ELEMENT_INT32 : ELEMENT_INT64;
    Tensor *codes = tensor_create(arena, element, bias->data->dims, 1);
    float *scales = ARENA_ARRAY(arena, float, weights->count);
    for (int i = 0; i < weights->count; i++)
        scales[i] = x->quantization.scales[0] * weights->scales[i];
    for (int64_t i = 0; i < codes->dims[0]; i++) {
        double code = nearbyint(tensor_real(bias->data, i) / scales[i % weights->count]);
        if (!(fabs(code) < (element == ELEMENT_INT32 ? 0x1p31 : 0x1p39)))
            return NULL;
        tensor_set_real(codes, i, code);
    }
    LiteTensor *result = lite_constant(arena, codes);
    result->quantization = (Quantization){weights->count, 0, scales, weights->zeros};
    return result;
}

static bool read_weights(Arena *arena, LiteOperator *op) {
    int position = kernels[op->code].bias;
    LiteTensor *weights = symmetric_weights(op), *bias = lite_input(op, position);
    if (!weights || (bias && !(bias = quantize_bias(arena, bias, codes_of(*first_activation(op)),
                                                    &weights->quantization))))
        return false;
    op->inputs.items[1] = weights;
    op->inputs.items[position] = bias;
    return true;
}

static bool gives_scale(const Kernel *kernel, const LiteTensor *result) {
    if (result->element == ELEMENT_INT16)
        return result->quantization.scales[0] == 1.0F / 32768;
    return result->quantization.scales[0] == kernel->scale &&
           result->quantization.zeros[0] == kernel->zero;
}

static bool use_integer_kernel(Arena *arena, LiteOperator *op, const LiteTensor *result) {
    const Kernel *kernel = &kernels[op->code];
    if (kernel->rule <= RULE_MOVES || !reads_codes(op, result, kernel->rule == RULE_KEEPS) ||
        (kernel->rule == RULE_FIXED && !gives_scale(kernel, result)) ||
        (kernel->bias && !read_weights(arena, op)))
        return false;
    read_codes(op);
    return true;
}

/* The operator that makes the tensor, if nothing else reads what it gives. */
static LiteOperator *sole_producer(const LiteTensor *tensor) {
    return tensor->producer && tensor->readers == 1 && tensor->producer->outputs.count == 1
               ? tensor->producer
               : NULL;
}

static void absorb_quantize(Arena *arena, LiteOperator *quantize) {
    LiteTensor *result = quantize->outputs.items[0], *input = lite_input(quantize, 0);
    LiteOperator *op = sole_producer(input);
    while (op && kernels[op->code].rule == RULE_MOVES && kernels[op->code].activations == FIRST &&
           takes_element(op, result->element) && !op->options.fused_activation_function)
        op = sole_producer(lite_input(op, 0));
    if (!op || !use_integer_kernel(arena, op, result))
        return;
    for (LiteTensor *moved = input; moved->producer != op;) {
        moved = lite_input(moved->producer, 0);
        moved->element = result->element;
        moved->quantization = result->quantization;
        moved->name = NULL;
    }
    lite_take_output(input->producer, result);
}

/* Whether the operator's results are elements of several operands, which may be coded apart. */
static bool chooses(const LiteOperator *op) {
    return op && kernels[op->code].rule == RULE_MOVES &&
           __builtin_popcount(kernels[op->code].activations) != 1;
}

/* Whether the floats come from constants and codes alone, within so many operators. */
static bool comes_from_codes(const LiteTensor *tensor, int depth) {
    const LiteOperator *op = sole_producer(tensor);
    if (tensor->data || codes_of(tensor))
        return true;
    bool does = op && depth > 0 && kernels[op->code].rule != RULE_NONE;
    for (int i = 0; does && i < op->inputs.count; i++)
        does = !is_activation(op, i) || comes_from_codes(op->inputs.items[i], depth - 1);
    return does;
}

static LiteTensor *encode_constant(Arena *arena, const Tensor *reals, const LiteTensor *pattern) {
    Tensor *codes = tensor_create(arena, pattern->element, reals->dims, reals->rank);
    const Quantization *coding = &pattern->quantization;
    for (int64_t i = 0; i < tensor_count(codes); i++) {
        double code =
            nearbyintf((float)tensor_real(reals, i) / coding->scales[0]) + (double)coding->zeros[0];
        tensor_set_real(codes, i,
                        fmin(fmax(code, (double)element_lowest(codes->element)),
                             (double)element_highest(codes->element)));
    }
    return lite_constant(arena, codes);
}

static void simplify_quantize(Emitter *emitter, LiteOperator *quantize, int depth);

static LiteTensor *emit_coded_like(Emitter *emitter, LiteTensor *part, const LiteTensor *pattern,
                                   int depth) {
    LiteTensor *codes = codes_of(part);
    if (codes && same_codes(codes, pattern))
        return codes;
    codes = part->data ? encode_constant(emitter->arena, part->data, pattern)
                       : emit_typed(emitter, LITE_QUANTIZE, TENSORS(part), NULL, pattern->element,
                                    &part->shape);
    codes->quantization = pattern->quantization;
    if (codes->producer)
        simplify_quantize(emitter, codes->producer, depth);
    return codes;
}

/* Choosing and then rounding is rounding each operand and then choosing. */
static void quantize_parts(Emitter *emitter, LiteOperator *quantize, int depth) {
    const LiteOperator *op = lite_input(quantize, 0)->producer;
    LiteTensor *result = quantize->outputs.items[0];
    LiteTensors parts = {0};
    for (int i = 0; i < op->inputs.count; i++) {
        LiteTensor *part = op->inputs.items[i];
        LIST_PUSH(emitter->arena, &parts,
                  is_activation(op, i) ? emit_coded_like(emitter, part, result, depth) : part);
    }
    lite_take_output(
        emit_typed(emitter, op->code, parts, &op->options, result->element, &result->shape)
            ->producer,
        result);
}

static void simplify_quantize(Emitter *emitter, LiteOperator *quantize, int depth) {
    LiteTensor *input = lite_input(quantize, 0), *codes = codes_of(input);
    const LiteOperator *op = sole_producer(input);
    if (input->element != ELEMENT_FLOAT || quantize->outputs.items[0]->quantization.count != 1)
        return;
    if (codes && !codes->data)
        quantize->inputs.items[0] = codes;
    else if (depth > 0 && chooses(op) &&
             (op->code == LITE_CONCATENATION || comes_from_codes(input, depth)))
        quantize_parts(emitter, quantize, depth - 1);
    else
        absorb_quantize(emitter->arena, quantize);
}

void lite_quantize(LiteGraph *graph, Arena *arena) {
    LiteOperators operators = graph->operators;
    graph->operators = (LiteOperators){0};
    Emitter emitter = {.arena = arena, .graph = graph};
    Table aliases = {.arena = arena};
    LIST_EACH (entry, &operators) {
        LiteOperator *op = *entry;
        LIST_EACH (input, &op->inputs) {
            LiteTensor *alias = table_get_pointer(&aliases, *input);
            *input = alias ? alias : *input;
        }
        LIST_PUSH(arena, &graph->operators, op);
        LiteTensor *codes = op->code == LITE_QUANTIZE ? codes_of(lite_input(op, 0)) : NULL;
        if (codes && same_codes(codes, op->outputs.items[0]))
            *table_pointer_slot(&aliases, op->outputs.items[0]) = codes;
        if (op->code == LITE_QUANTIZE)
            simplify_quantize(&emitter, op, MOST_DEPTH);
        else if (kernels[op->code].rule == RULE_MOVES)
            sink_conversion(&emitter, op);
        else if (op->code == LITE_SHAPE && codes_of(lite_input(op, 0)))
            op->inputs.items[0] = codes_of(lite_input(op, 0));
    }
    lite_prune(graph);
}
