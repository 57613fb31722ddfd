/* Operators on strings, and TfIdfVectorizer, which counts runs of strings or integers. */
#include "base/text.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"

#include <ctype.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static Bytes bytes_own(Bytes bytes, Arena *arena) {
    return (Bytes){(const uint8_t *)string_from_bytes(arena, bytes.data, bytes.size), bytes.size};
}

static bool concat_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    return infer_broadcast(inference, &shape, node_input_shape(node, 1)) &&
           infer_output(inference, 0, ELEMENT_STRING, &shape);
}

static bool concat_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    int64_t position[MAX_RANK] = {0};
    for (int64_t i = 0; i < tensor_count(y); i++, position_next(position, y->dims, y->rank)) {
        Text text = {.arena = evaluation->results};
        for (int input = 0; input < 2; input++) {
            const Tensor *x = node_tensor(node, input);
            int64_t at = 0;
            for (int axis = 0; axis < x->rank; axis++)
                at = at * x->dims[axis] + position[y->rank - x->rank + axis] % x->dims[axis];
            text_append_bytes(&text, tensor_strings(x)[at].data, tensor_strings(x)[at].size);
        }
        tensor_strings(y)[i] = (Bytes){(const uint8_t *)text_string(&text), text.size};
    }
    return true;
}

static bool split_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    infer_output(inference, 1, ELEMENT_INT64, &shape);
    shape_append(&shape, dim_fresh_size(inference->symbols));
    return infer_output(inference, 0, ELEMENT_STRING, &shape);
}

typedef LIST(Bytes) Pieces;

static bool is_blank(uint8_t byte) {
    return byte < 128 && isspace(byte);
}

/* An empty delimiter stands for runs of white space, which yield no empty pieces. */
static Pieces split(Bytes text, Attribute delimiter, int64_t cuts, Arena *arena) {
    Pieces pieces = {0};
    size_t width = delimiter.count;
    for (size_t start = 0, end = 0; start <= text.size; start = end + (width ? width : 1)) {
        while (!width && start < text.size && is_blank(text.data[start]))
            start++;
        if (!width && start == text.size)
            break;
        end = pieces.count == cuts ? text.size : start;
        while (end < text.size && !(width ? width <= text.size - end &&
                                                !memcmp(text.data + end, delimiter.string, width)
                                          : is_blank(text.data[end])))
            end++;
        LIST_PUSH(arena, &pieces, (Bytes){end > start ? text.data + start : NULL, end - start});
    }
    return pieces;
}

static bool split_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    int64_t count = tensor_count(x), width = 0;
    Pieces *rows = ARENA_ARRAY(evaluation->scratch, Pieces, count);
    for (int64_t i = 0; i < count; i++) {
        rows[i] = split(tensor_strings(x)[i], node_value(node, "delimiter"),
                        node_int(node, "maxsplit"), evaluation->scratch);
        width = integer_max(width, rows[i].count);
        if (node->output_count > 1)
            tensor_set_integer(evaluation->outputs[1], i, rows[i].count);
    }
    Shape shape = tensor_shape(x);
    shape_append(&shape, dim_of(width));
    Tensor *y = evaluation_allocate_shape(evaluation, 0, ELEMENT_STRING, &shape);
    for (int64_t i = 0; y && i < count; i++)
        for (int piece = 0; piece < rows[i].count; piece++)
            tensor_strings(y)[i * width + piece] =
                bytes_own(rows[i].items[piece], evaluation->results);
    return y;
}

/* Needs a UTF-8 locale on this thread. Bytes that are no character stay as they are. */
static Bytes change_case(Bytes bytes, wint_t (*change)(wint_t character), Arena *arena) {
    Text text = {.arena = arena};
    for (size_t at = 0, size = 0; at < bytes.size; at += size) {
        wchar_t character = 0;
        char encoded[16];
        size = mbrtowc(&character, (const char *)bytes.data + at, bytes.size - at, &(mbstate_t){0});
        if (size == 0 || size > bytes.size - at)
            text_append_bytes(&text, bytes.data + at, size = 1);
        else
            text_append_bytes(&text, encoded,
                              wcrtomb(encoded, (wchar_t)change(character), &(mbstate_t){0}));
    }
    return (Bytes){(const uint8_t *)text_string(&text), text.size};
}

static bool normalize_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    if (!infer_rank(inference, 0, 1, 2) ||
        (shape.rank == 2 && !infer_same(inference, &shape.dims[0], dim_of(1), "rows")))
        return false;
    shape.dims[shape.rank - 1] = dim_fresh_size(inference->symbols);
    return infer_output(inference, 0, ELEMENT_STRING, &shape);
}

static Pieces normalize(const Node *node, Arena *scratch, Arena *results) {
    bool is_exact = node_int(node, "is_case_sensitive");
    Attribute stopwords = node_value(node, "stopwords");
    Table stops = {.arena = scratch};
    for (int i = 0; i < stopwords.count; i++) {
        Bytes word =
            is_exact ? stopwords.strings[i] : change_case(stopwords.strings[i], towlower, scratch);
        *table_slot(&stops, word.data, word.size) = &stops;
    }
    Pieces kept = {0};
    for (int64_t i = 0; i < tensor_count(node_tensor(node, 0)); i++) {
        Bytes word = tensor_strings(node_tensor(node, 0))[i];
        Bytes key = is_exact ? bytes_own(word, scratch) : change_case(word, towlower, scratch);
        if (table_get(&stops, key.data, key.size))
            continue;
        bool lowers = node_string_is(node, "case_change_action", "LOWER");
        LIST_PUSH(scratch, &kept,
                  node_string_is(node, "case_change_action", "NONE")
                      ? bytes_own(word, results)
                      : change_case(word, lowers ? towlower : towupper, results));
    }
    return kept;
}

static void restore_locale(void *previous) {
    freelocale(uselocale(previous));
}

/* Case follows Unicode's simple mappings, whatever `locale` says. If no word is left, the result
 * is one empty string. */
static bool normalize_evaluate(Evaluation *evaluation, const Node *node) {
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!unicode)
        return evaluation_fail(evaluation, "the locale C.UTF-8 is not installed");
    arena_defer(evaluation->scratch, restore_locale, uselocale(unicode));
    Pieces kept = normalize(node, evaluation->scratch, evaluation->results);
    Shape shape = *node_input_shape(node, 0);
    shape.dims[shape.rank - 1] = dim_of(integer_max(kept.count, 1));
    Tensor *y = evaluation_allocate_shape(evaluation, 0, ELEMENT_STRING, &shape);
    for (int i = 0; y && i < kept.count; i++)
        tensor_strings(y)[i] = kept.items[i];
    return y;
}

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

const Operator string_operators[] = {
    {"StringConcat", .since = 20, .inputs = "SS", .infer = concat_infer,
     .index = index_broadcast_inputs, .evaluate = concat_evaluate},
    {"StringSplit", .since = 20, .inputs = "S", .max_outputs = 2,
     .attributes = SPECS({"delimiter", .type = ATTRIBUTE_STRING, .string = ""},
                         {"maxsplit", .type = ATTRIBUTE_INT, .number = -1}),
     .infer = split_infer, .evaluate = split_evaluate},
    {"StringNormalizer", .since = 10, .inputs = "S",
     .attributes = SPECS({"case_change_action", .type = ATTRIBUTE_STRING, .string = "NONE",
                          .choices = "NONE|LOWER|UPPER"},
                         {"is_case_sensitive", .type = ATTRIBUTE_INT},
                         {"locale", .type = ATTRIBUTE_STRING, .string = ""},
                         {"stopwords", .type = ATTRIBUTE_STRINGS}),
     .infer = normalize_infer, .evaluate = normalize_evaluate},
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
