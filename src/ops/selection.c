/* Operators that pick or rank elements by their values: TopK, Unique, NonZero, Compress. */
#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

#include <stdlib.h>
#include <string.h>

/* Ties go to the earlier position. */
typedef struct Ranked {
    uint64_t key;
    int64_t position;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static bool top_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    int axis = 0;
    Dim k;
    if (!infer_axis(inference, node_int(node, "axis"), shape.rank, &axis) ||
        !infer_scalar_size(inference, 1, &k))
        return false;
    if (dim_compare_less(shape.dims[axis], k) == TRUTH_YES)
        return infer_fail(inference, "cannot take the top %s of %s", dim_text(k, inference->arena),
                          dim_text(shape.dims[axis], inference->arena));
    shape.dims[axis] = k;
    return infer_output(inference, 0, node_element(node, 0), &shape) &&
           infer_output(inference, 1, ELEMENT_INT64, &shape);
}

/* Candidates gather in a buffer of 2k that is cut back to the best k when full: O(n log k). */
static void find_best(const uint64_t *keys, int64_t step, int64_t size, uint64_t flip, int64_t k,
                      Ranked *best) {
    int64_t count = 0;
    for (int64_t i = 0; i < size; i++) {
        uint64_t key = keys[i * step] ^ flip;
        if (i < 2 * k || key < best[k - 1].key)
            best[count++] = (Ranked){key, i};
        if (count == 2 * k || i == size - 1) {
            qsort(best, count, sizeof *best, compare_ranked);
            count = k;
        }
    }
}

static bool top_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *values = evaluation->outputs[0], *indices = evaluation_output(evaluation, node, 1);
    if (!tensor_count(values))
        return true;
    int axis = node_axis(node, "axis", x->rank);
    Slices slices = slices_along(x, axis);
    int64_t size = x->dims[axis], k = values->dims[axis], inner = slices.inner;
    const uint64_t *keys = tensor_order_keys(x, evaluation->scratch);
    uint64_t flip = node_int(node, "largest") ? UINT64_MAX : 0;
    Ranked *best = ARENA_ARRAY(evaluation->scratch, Ranked, 2 * k);
    for (int64_t line = 0; line < slices.outer * inner; line++) {
        int64_t from = line / inner * size * inner + line % inner;
        int64_t to = line / inner * k * inner + line % inner;
        find_best(keys + from, inner, size, flip, k, best);
        for (int64_t i = 0; i < k; i++) {
            tensor_move(values, to + i * inner, x, from + best[i].position * inner, 1);
            if (indices)
                tensor_set_integer(indices, to + i * inner, best[i].position);
        }
    }
    return true;
}

static int top_oldest_opset(const Node *node) {
    return node_has_element(node, ELEMENT_BFLOAT16)           ? 24
           : element_is(node_element(node, 0), CLASS_INTEGER) ? 11
                                                              : 0;
}

/* Without an axis, Unique and Compress work on the flattened input. */
static bool infer_picked(Inference *inference, const Node *node, Dim count, Dim *size) {
    Shape shape = *node_input_shape(node, 0);
    int axis = 0;
    if (!node_attribute(node, "axis"))
        shape = *SHAPE(shape_count(&shape));
    else if (!infer_axis(inference, node_int(node, "axis"), shape.rank, &axis))
        return false;
    *size = shape.dims[axis];
    shape.dims[axis] = count;
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

static Tensor picked_input(const Node *node, int *axis) {
    Tensor x = *node_tensor(node, 0);
    *axis = node_attribute(node, "axis") ? node_axis(node, "axis", x.rank) : 0;
    if (!node_attribute(node, "axis")) {
        x.dims[0] = tensor_count(&x);
        x.rank = 1;
    }
    return x;
}

static bool pick(Evaluation *evaluation, const Tensor *x, int axis, const int64_t *positions,
                 int64_t count) {
    Shape shape = tensor_shape(x);
    shape.dims[axis] = dim_of(count);
    Tensor *y = evaluation_allocate_shape(evaluation, 0, x->element, &shape);
    for (int64_t i = 0; y && i < count; i++)
        slices_move(slices_along(x, axis), y, i, x, positions[i], 1);
    return y;
}

static bool unique_infer(Inference *inference, const Node *node) {
    Dim count = dim_fresh_size(inference->symbols), size = {0};
    return infer_picked(inference, node, count, &size) &&
           infer_output(inference, 1, ELEMENT_INT64, SHAPE(count)) &&
           infer_output(inference, 2, ELEMENT_INT64, SHAPE(size)) &&
           infer_output(inference, 3, ELEMENT_INT64, SHAPE(count));
}

typedef struct Comparer {
    const Tensor *x;
    const uint64_t *keys; /* NULL for strings */
    Slices slices;
    int64_t size;
} Comparer;

typedef struct Slice {
    const Comparer *comparer;
    int64_t position;
} Slice;

/* Orders as memcmp does, and a prefix first. */
static int bytes_compare(Bytes a, Bytes b) {
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_contents(const Slice *a, const Slice *b) {
    const Comparer *comparer = a->comparer;
    int64_t inner = comparer->slices.inner;
    for (int64_t i = 0; i < comparer->slices.outer * inner; i++) {
        int64_t base = i / inner * comparer->size * inner + i % inner;
        int64_t left = base + a->position * inner, right = base + b->position * inner;
        const uint64_t *keys = comparer->keys;
        const Bytes *strings = tensor_strings(comparer->x);
        int order = keys ? (keys[left] > keys[right]) - (keys[left] < keys[right])
                         : bytes_compare(strings[left], strings[right]);
        if (order)
            return order;
    }
    return 0;
}

static int compare_slices(const void *left, const void *right) {
    const Slice *a = left, *b = right;
    int order = compare_contents(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static bool unique_evaluate(Evaluation *evaluation, const Node *node) {
    Arena *arena = evaluation->scratch;
    int axis = 0;
    Tensor x = picked_input(node, &axis);
    int64_t size = x.dims[axis], count = 0;
    Comparer comparer = {&x, x.element == ELEMENT_STRING ? NULL : tensor_order_keys(&x, arena),
                         slices_along(&x, axis), size};
    Slice *sorted = ARENA_ARRAY(arena, Slice, size);
    for (int64_t i = 0; i < size; i++)
        sorted[i] = (Slice){&comparer, i};
    qsort(sorted, size, sizeof *sorted, compare_slices);
    int64_t *leader = ARENA_ARRAY(arena, int64_t, size); /* the first position that is equal */
    for (int64_t i = 0; i < size; i++)
        leader[sorted[i].position] = i && !compare_contents(&sorted[i - 1], &sorted[i])
                                         ? leader[sorted[i - 1].position]
                                         : sorted[i].position;
    int64_t *firsts = ARENA_ARRAY(arena, int64_t, size),
            *groups = ARENA_ARRAY(arena, int64_t, size);
    int64_t *counts = ARENA_ARRAY(arena, int64_t, size);
    bool by_value = node_int(node, "sorted");
    for (int64_t i = 0; i < size; i++) {
        int64_t position = by_value ? sorted[i].position : i;
        if (leader[position] == position)
            firsts[count] = position;
        groups[position] = leader[position] == position ? count++ : groups[leader[position]];
        counts[groups[position]]++;
    }
    const int64_t *lists[] = {NULL, firsts, groups, counts};
    for (int i = 1; i < node->output_count; i++)
        evaluation->outputs[i] =
            tensor_copy(evaluation->results,
                        tensor_wrap(arena, ELEMENT_INT64, i == 2 ? &size : &count, 1, lists[i]));
    return pick(evaluation, &x, axis, firsts, count);
}

/* The positions of the elements that are not zero or empty, and how many there are. */
static int64_t *find_nonzero(const Tensor *x, int64_t *count, Arena *arena) {
    int64_t total = tensor_count(x), *positions = arena_reserve(arena, total, sizeof *positions);
    const double *reals = x->element == ELEMENT_STRING ? NULL : tensor_reals(x, arena);
    *count = 0;
    for (int64_t i = 0; i < total; i++)
        if (reals ? reals[i] != 0 : tensor_strings(x)[i].size != 0)
            positions[(*count)++] = i;
    return positions;
}

static bool nonzero_infer(Inference *inference, const Node *node) {
    Dim rank = dim_of(node_input_shape(node, 0)->rank);
    return infer_output(inference, 0, ELEMENT_INT64,
                        SHAPE(rank, dim_fresh_size(inference->symbols)));
}

static bool nonzero_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    int64_t count = 0, *positions = find_nonzero(x, &count, evaluation->scratch);
    Tensor *y = evaluation_allocate(evaluation, 0, ELEMENT_INT64, INTEGERS(x->rank, count));
    for (int axis = x->rank - 1; y && axis >= 0; axis--)
        for (int64_t i = 0, *row = (int64_t *)y->data + axis * count; i < count; i++) {
            row[i] = positions[i] % x->dims[axis];
            positions[i] /= x->dims[axis];
        }
    return y;
}

static bool compress_infer(Inference *inference, const Node *node) {
    Dim size;
    return infer_rank(inference, 1, 1, 1) &&
           infer_picked(inference, node, dim_fresh_size(inference->symbols), &size);
}

static bool compress_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    bool has_axis = node_attribute(node, "axis");
    index_across(map, node, 0, has_axis ? 1U << node_axis(node, "axis", map->rank) : ~0U,
                 LOOP_DATA);
    index_whole(map, node, 1);
    return true;
}

static bool compress_evaluate(Evaluation *evaluation, const Node *node) {
    int axis = 0;
    Tensor x = picked_input(node, &axis);
    int64_t count = 0, *positions = find_nonzero(node_tensor(node, 1), &count, evaluation->scratch);
    while (count && positions[count - 1] >= x.dims[axis])
        count--;
    return pick(evaluation, &x, axis, positions, count);
}

enum { ORDERED = CLASS_NUMBER | CLASS_BOOL | CLASS_STRING };

const Operator selection_operators[] = {
    {"TopK", .since = 1, .flags = OPERATOR_ALONG_AXIS | OPERATOR_JUMPS, .inputs = "TI",
     .max_outputs = 2,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = -1},
                         {"k", .type = ATTRIBUTE_INT, .input = 1, .until = 10, .as_vector = true},
                         {"largest", .type = ATTRIBUTE_INT, .number = 1, .since = 11},
                         {"sorted", .type = ATTRIBUTE_INT, .number = 1, .since = 11}),
     .infer = top_infer, .index = index_whole_axis, .evaluate = top_evaluate,
     .oldest_opset = top_oldest_opset},
    {"Unique", .since = 11, .flags = OPERATOR_JUMPS, .inputs = "T", .classes = ORDERED,
     .max_outputs = 4,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .has_no_default = true},
                         {"sorted", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = unique_infer, .evaluate = unique_evaluate, .oldest_opset = bfloat16_since_28},
    {"NonZero", .since = 9, .flags = OPERATOR_JUMPS, .inputs = "T", .classes = ORDERED,
     .infer = nonzero_infer, .evaluate = nonzero_evaluate},
    {"Compress", .since = 9, .inputs = "AB",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .has_no_default = true}),
     .infer = compress_infer, .index = compress_index, .evaluate = compress_evaluate,
     .oldest_opset = bfloat16_since_28},
    {0},
};
