/* TfIdfVectorizer, which counts runs of strings or integers. */
#include "base/table.h"
#include "graph/evaluation.h"
#include "ops/operands.h"

#include <math.h>

static bool counts_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    Attribute indexes = node_value(node, "ngram_indexes");
    int64_t largest = -1;
    for (int i = 0; i < indexes.count; i++) {
        if (indexes.integers[i] < 0 || indexes.integers[i] > MAX_ELEMENTS)
            return infer_fail(inference, "entry %d of ngram_indexes is out of range", i);
        largest = integer_max(largest, indexes.integers[i]);
    }
    if (!infer_rank(inference, 0, 1, 2))
        return false;
    shape.dims[shape.rank - 1] = dim_of(largest + 1);
    return infer_output(inference, 0, ELEMENT_FLOAT, &shape);
}

/* A node of the tree of all listed runs. */
typedef struct Gram {
    Table next;
    const int64_t *index; /* where this run is counted, if it is listed */
} Gram;

static Bytes token_at(const void *tokens, bool is_text, int64_t position) {
    return is_text
               ? ((const Bytes *)tokens)[position]
               : (Bytes){(const uint8_t *)((const int64_t *)tokens + position), sizeof(int64_t)};
}

static bool read_grams(Evaluation *evaluation, const Node *node, bool is_text, Gram *root) {
    Attribute pool = node_value(node, is_text ? "pool_strings" : "pool_int64s");
    Attribute starts = node_value(node, "ngram_counts"),
              indexes = node_value(node, "ngram_indexes");
    const void *tokens = is_text ? (const void *)pool.strings : pool.integers;
    for (int length = 1, listed = 0; length <= starts.count; length++) {
        int64_t at = starts.integers[length - 1],
                end = length < starts.count ? starts.integers[length] : pool.count;
        if (at < 0 || at > end || end > pool.count || (end - at) / length > indexes.count - listed)
            return evaluation_fail(evaluation,
                                   "ngram_counts does not fit the pool and its indexes");
        while (at + length <= end) {
            Gram *gram = root;
            for (int i = 0; i < length; i++) {
                Bytes token = token_at(tokens, is_text, at++);
                void **slot = table_slot(&gram->next, token.data, token.size);
                if (!*slot)
                    *slot = ARENA_COPY(root->next.arena, Gram,
                                       &(Gram){.next.arena = root->next.arena}, 1);
                gram = *slot;
            }
            gram->index = &indexes.integers[listed++];
        }
    }
    return true;
}

static bool counts_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    bool is_text = x->element == ELEMENT_STRING;
    Gram root = {.next.arena = evaluation->scratch};
    if (!read_grams(evaluation, node, is_text, &root))
        return false;
    const void *tokens = is_text ? x->data : tensor_integers(x, evaluation->scratch);
    int64_t length = x->dims[x->rank - 1], width = y->dims[y->rank - 1];
    int64_t least = node_int(node, "min_gram_length"), most = node_int(node, "max_gram_length");
    int64_t skips = integer_min(node_int(node, "max_skip_count"), length);
    float *counts = y->data;
    for (int64_t start = 0; start < tensor_count(x); start++)
        for (int64_t step = 1; step <= skips + 1; step++) {
            const Gram *gram = &root;
            for (int64_t n = 1; gram && n <= most && start % length + (n - 1) * step < length;
                 n++) {
                Bytes token = token_at(tokens, is_text, start + (n - 1) * step);
                gram = table_get(&gram->next, token.data, token.size);
                if (gram && gram->index && n >= least && (n > 1 || step == 1))
                    counts[start / length * width + *gram->index]++;
            }
        }
    Attribute weights = node_value(node, "weights");
    bool caps = node_string_is(node, "mode", "IDF"), weighs = !node_string_is(node, "mode", "TF");
    for (int64_t i = 0; weighs && i < tensor_count(y); i++)
        counts[i] = (caps ? fminf(counts[i], 1) : counts[i]) *
                    (i % width < weights.count ? weights.reals[i % width] : 1);
    return true;
}

const Operator ngram_operators[] = {
    {"TfIdfVectorizer", .since = 9, .inputs = "T", .classes = CLASS_SIGNED | CLASS_STRING,
     .attributes =
         SPECS({"max_gram_length", .type = ATTRIBUTE_INT, .required = true},
               {"max_skip_count", .type = ATTRIBUTE_INT, .required = true},
               {"min_gram_length", .type = ATTRIBUTE_INT, .required = true},
               {"mode", .type = ATTRIBUTE_STRING, .required = true, .choices = "TF|IDF|TFIDF"},
               {"ngram_counts", .type = ATTRIBUTE_INTS, .required = true},
               {"ngram_indexes", .type = ATTRIBUTE_INTS, .required = true},
               {"pool_int64s", .type = ATTRIBUTE_INTS}, {"pool_strings", .type = ATTRIBUTE_STRINGS},
               {"weights", .type = ATTRIBUTE_REALS}),
     .infer = counts_infer, .evaluate = counts_evaluate},
    {0},
};
