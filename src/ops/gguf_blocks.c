/* DequantizePacked, for the GGUF formats that need no codebook of vectors. */
#include "base/text.h"
#include "graph/evaluation.h"
#include "ops/forms.h"
#include "ops/inference_parts.h"

static float real_at(const uint8_t *bytes, ElementType element) {
    return (float)tensor_real(&(Tensor){.element = element, .data = (void *)bytes}, 0);
}

static float half(const uint8_t *bytes) {
    return real_at(bytes, ELEMENT_FLOAT16);
}

/* Code `i`, where each run of `span` bytes gives up its lowest `bits` first, then the next. */
static int code(const uint8_t *bytes, int i, int bits, int span) {
    int planes = 8 / bits;
    return bytes[i / (span * planes) * span + i % span] >> (i / span % planes * bits) &
           ((1 << bits) - 1);
}

static int five_bits(const uint8_t *bytes, int i) {
    return code(bytes + 4, i, 4, 16) | code(bytes, i, 1, 1) << 4;
}

static float q4_0(const uint8_t *block, int i) {
    return half(block) * (float)(code(block + 2, i, 4, 16) - 8);
}

static float q4_1(const uint8_t *block, int i) {
    return half(block) * (float)code(block + 4, i, 4, 16) + half(block + 2);
}

static float q5_0(const uint8_t *block, int i) {
    return half(block) * (float)(five_bits(block + 2, i) - 16);
}

static float q5_1(const uint8_t *block, int i) {
    return half(block) * (float)five_bits(block + 4, i) + half(block + 2);
}

static float q8_0(const uint8_t *block, int i) {
    return half(block) * (float)(int8_t)block[2 + i];
}

static float q8_1(const uint8_t *block, int i) {
    return half(block) * (float)(int8_t)block[4 + i];
}

static float q2_k(const uint8_t *block, int i) {
    int scale = block[i / 16] & 15, least = block[i / 16] >> 4;
    return half(block + 80) * (float)scale * (float)code(block + 16, i, 2, 32) -
           half(block + 82) * (float)least;
}

static float q3_k(const uint8_t *block, int i) {
    int scale = (code(block + 96, i / 16, 4, 8) | code(block + 104, i / 16, 2, 4) << 4) - 32;
    int value = (code(block + 32, i, 2, 32) | code(block, i, 1, 32) << 2) - 4;
    return half(block + 108) * (float)scale * (float)value;
}

/* Each group of 32 has a scale and a minimum of 6 bits, packed into 12 bytes. */
static float scale_group(const uint8_t *block, int i, int value) {
    const uint8_t *own = block + 4 + i / 32 % 4;
    int scale = i < 128 ? own[0] & 63 : (own[8] & 15) | own[0] >> 6 << 4;
    int least = i < 128 ? own[4] & 63 : own[8] >> 4 | own[4] >> 6 << 4;
    return half(block) * (float)scale * (float)value - half(block + 2) * (float)least;
}

static float q4_k(const uint8_t *block, int i) {
    return scale_group(block, i, code(block + 16, i, 4, 32));
}

static float q5_k(const uint8_t *block, int i) {
    return scale_group(block, i, code(block + 48, i, 4, 32) | code(block + 16, i, 1, 32) << 4);
}

static float q6_k(const uint8_t *block, int i) {
    int value = (code(block, i, 4, 64) | code(block + 128, i, 2, 32) << 4) - 32;
    return half(block + 208) * (float)(int8_t)block[192 + i / 16] * (float)value;
}

static float q8_k(const uint8_t *block, int i) {
    return real_at(block, ELEMENT_FLOAT) * (float)(int8_t)block[4 + i];
}

static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                               1,    13,   25,  38,  53,  69,  89,  113};

static float iq4_nl(const uint8_t *block, int i) {
    return half(block) * levels[code(block + 2, i, 4, 16)];
}

static float iq4_xs(const uint8_t *block, int i) {
    int scale = (code(block + 4, i / 32, 4, 1) | code(block + 2, i / 32, 2, 1) << 4) - 32;
    return half(block) * (float)scale * levels[code(block + 8, i, 4, 16)];
}

static float mxfp4(const uint8_t *block, int i) {
    uint8_t value = code(block + 1, i, 4, 16);
    return ldexpf(real_at(&value, ELEMENT_FLOAT4E2M1), block[0] - 127);
}

typedef struct BlockFormat {
    const char *name;
    int elements, bytes;
    float (*decode)(const uint8_t *block, int i);
} BlockFormat;

static const BlockFormat *find_format(const char *name) {
    static const BlockFormat formats[] = {
        {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
        {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
        {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
        {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
        {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
        {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
        {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
        {"gguf:mxfp4", 32, 17, mxfp4},
    };
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (string_equal(name, formats[i].name))
            return &formats[i];
    return NULL;
}

const char *block_format_refusal(const char *format, Arena *arena) {
    return find_format(format)
               ? NULL
               : string_format(arena, "with the format %s", string_quote(arena, format));
}

/* A format that we cannot decode still has its shape, so that such a model can be rewritten. */
static bool blocks_infer(Inference *inference, const Node *node) {
    Attribute sizes = node_value(node, "shape");
    if (sizes.count < 1 || sizes.count > MAX_RANK || node_element(node, 0) != ELEMENT_UINT8)
        return infer_fail(inference, "needs uint8 bytes and a shape of 1 to %d axes", MAX_RANK);
    Shape shape = shape_of_sizes(sizes.integers, sizes.count);
    const BlockFormat *format = find_format(node_string(node, "format"));
    if (format && sizes.integers[sizes.count - 1] % format->elements)
        return infer_fail(inference, "the last size must be a multiple of %d", format->elements);
    Dim blocks = dim_floor_divide(shape_count(&shape), dim_of(format ? format->elements : 1));
    ElementType element;
    return (!format || infer_count(inference, 0, dim_scale(blocks, format->bytes))) &&
           infer_element(inference, "output_dtype", ELEMENT_FLOAT, CLASS_REAL, &element) &&
           infer_output(inference, 0, element, &shape);
}

static bool blocks_evaluate(Evaluation *evaluation, const Node *node) {
    const BlockFormat *format = find_format(node_string(node, "format"));
    if (!format)
        return evaluation_fail(evaluation, "the format %s is not supported",
                               string_quote(evaluation->scratch, node_string(node, "format")));
    const uint8_t *block = node_tensor(node, 0)->data;
    Tensor *y = evaluation->outputs[0];
    double reals[256];
    for (int64_t start = 0; start < tensor_count(y);
         start += format->elements, block += format->bytes) {
        for (int i = 0; i < format->elements; i++)
            reals[i] = format->decode(block, i);
        tensor_store_reals(y, start, format->elements, reals);
    }
    return true;
}

const Operator gguf_block_operators[] = {
    {"DequantizePacked", .since = 29, .flags = OPERATOR_QUANTIZING, .inputs = "I",
     .attributes = SPECS({"format", .type = ATTRIBUTE_STRING, .required = true},
                         {"output_dtype", .type = ATTRIBUTE_INT},
                         {"shape", .type = ATTRIBUTE_INTS, .required = true}),
     .infer = blocks_infer, .evaluate = blocks_evaluate},
    {0},
};
