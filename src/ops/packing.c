/* Pack and Unpack: small codes, in groups of digits, in a stream of bits along one axis. */
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

typedef struct Packing {
    int64_t radix, group;
    int width, word; /* the bits of one group's number, and of one storage word */
    int axis;
} Packing;

static bool read_packing(const Node *node, ElementType storage, Packing *packing) {
    bool has_bits = node_attribute(node, "bits");
    int64_t bits = integer_clamp(node_int(node, "bits"), 0, 9), combinations = 1;
    *packing = (Packing){has_bits ? 1 << bits : node_int(node, "radix"),
                         has_bits ? 1 : node_int(node, "group_size"), 0, element_bits(storage),
                         node_axis(node, "axis", node_input_shape(node, 0)->rank)};
    if (packing->radix < 2 || packing->radix > 256 || packing->group < 1 ||
        (has_bits && node_attribute(node, "radix")))
        return false;
    for (int64_t i = 0; i < packing->group; i++)
        if (__builtin_mul_overflow(combinations, packing->radix, &combinations))
            return false;
    packing->width = 64 - __builtin_clzll(combinations - 1);
    return true;
}

/* Gives the packed shape for `count` codes along the axis. */
static bool infer_packed(Inference *inference, ElementType storage, Dim count, Shape *shape,
                         int *axis) {
    Packing packing;
    if (!infer_axis(inference, node_int(inference->node, "axis"), shape->rank, axis))
        return false;
    if (storage != ELEMENT_UINT8 && storage != ELEMENT_UINT32)
        return infer_fail(inference, "packed words must be uint8 or uint32");
    if (!read_packing(inference->node, storage, &packing))
        return infer_fail(inference,
                          "needs either bits from 1 to 8, or a radix from 2 to 256 and a "
                          "group_size whose groups fit 63 bits");
    Dim bits = dim_scale(dim_ceil_divide(count, dim_of(packing.group)), packing.width);
    shape->dims[*axis] = dim_ceil_divide(bits, dim_of(packing.word));
    return true;
}

static bool pack_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    ElementType storage = element_from_number(node_int(node, "output_type"));
    int axis = 0;
    if (node_element(node, 0) != ELEMENT_UINT8)
        return infer_fail(inference, "the codes must be uint8");
    return infer_axis(inference, node_int(node, "axis"), shape.rank, &axis) &&
           infer_packed(inference, storage, shape.dims[axis], &shape, &axis) &&
           infer_output(inference, 0, storage, &shape);
}

static bool unpack_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    int axis = 0;
    Dim count;
    if (!infer_scalar_size(inference, 1, &count) ||
        !infer_packed(inference, node_element(node, 0), count, &shape, &axis) ||
        !infer_input_shape(inference, 0, &shape, "X"))
        return false;
    shape.dims[axis] = count;
    return infer_output(inference, 0, ELEMENT_UINT8, &shape);
}

/* One row of codes and its words, both `step` elements apart. */
typedef struct Row {
    uint8_t *codes, *words;
    int64_t count, step;
} Row;

static uint8_t *byte_at(const Packing *packing, const Row *row, int64_t bit) {
    int64_t byte = bit / 8;
    return row->words +
           (packing->word == 8 ? byte * row->step : byte / 4 * 4 * row->step + byte % 4);
}

static void pack_row(const Packing *packing, const Row *row) {
    for (int64_t first = 0, bit = 0; first < row->count; first += packing->group) {
        uint64_t number = 0;
        for (int64_t i = integer_min(first + packing->group, row->count) - 1; i >= first; i--)
            number = number * packing->radix + row->codes[i * row->step];
        for (int i = 0; i < packing->width; i++, bit++)
            *byte_at(packing, row, bit) |= (number >> i & 1) << bit % 8;
    }
}

static void unpack_row(const Packing *packing, const Row *row) {
    for (int64_t first = 0, bit = 0; first < row->count; first += packing->group) {
        uint64_t number = 0;
        for (int done = 0, taken = 0; done < packing->width; done += taken, bit += taken) {
            taken = (int)integer_min(8 - bit % 8, packing->width - done);
            number |= (uint64_t)(*byte_at(packing, row, bit) >> bit % 8 & ((1 << taken) - 1))
                      << done;
        }
        for (int64_t i = first; i < integer_min(first + packing->group, row->count); i++) {
            row->codes[i * row->step] = number % packing->radix;
            number /= packing->radix;
        }
    }
}

static bool packing_evaluate(Evaluation *evaluation, const Node *node) {
    bool packs = node_is(node, "Pack");
    const Tensor *codes = packs ? node_tensor(node, 0) : evaluation->outputs[0];
    const Tensor *words = packs ? evaluation->outputs[0] : node_tensor(node, 0);
    Packing packing;
    if (!tensor_count(codes) || !read_packing(node, words->element, &packing))
        return true;
    Slices slices = slices_along(codes, packing.axis);
    int64_t count = codes->dims[packing.axis], inner = slices.inner;
    for (int64_t line = 0; line < slices.outer * inner; line++) {
        int64_t word = line / inner * words->dims[packing.axis] * inner + line % inner;
        Row row = {(uint8_t *)codes->data + line / inner * count * inner + line % inner,
                   (uint8_t *)words->data + word * (packing.word / 8), count, inner};
        (packs ? pack_row : unpack_row)(&packing, &row);
    }
    return true;
}

#define PACKING_SPECS                                                                              \
    {"axis", .type = ATTRIBUTE_INT, .number = -1}, {"bits", .type = ATTRIBUTE_INT},                \
        {"group_size", .type = ATTRIBUTE_INT}, {                                                   \
        "radix", .type = ATTRIBUTE_INT                                                             \
    }

const Operator packing_operators[] = {
    {"Pack", .since = 29, .inputs = "T", .classes = CLASS_UNSIGNED,
     .attributes =
         SPECS(PACKING_SPECS, {"output_type", .type = ATTRIBUTE_INT, .number = ELEMENT_UINT8}),
     .infer = pack_infer, .index = index_whole_axis, .evaluate = packing_evaluate},
    {"Unpack", .since = 29, .inputs = "II", .attributes = SPECS(PACKING_SPECS),
     .infer = unpack_infer, .index = index_whole_axis, .evaluate = packing_evaluate},
    {0},
};
