/* Operators on strings. */
#include "base/text.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"

#include <ctype.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static bool concat_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    return infer_broadcast(inference, &shape, node_input_shape(node, 1)) &&
           infer_output(inference, 0, ELEMENT_STRING, &shape);
}

static bool concat_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    int64_t position[MAX_RANK] = {0};
    for (int64_t i = 0; i < tensor_count(y); i++, position_next(position, y->dims, y->rank)) {
        Text text = {.arena = evaluation->scratch};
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
            tensor_strings(y)[i * width + piece] = rows[i].items[piece];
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

static Pieces normalize(const Node *node, Arena *scratch) {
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
        Bytes key = is_exact ? (Bytes){word.size ? word.data : (const uint8_t *)"", word.size}
                             : change_case(word, towlower, scratch);
        if (table_get(&stops, key.data, key.size))
            continue;
        bool lowers = node_string_is(node, "case_change_action", "LOWER");
        LIST_PUSH(scratch, &kept,
                  node_string_is(node, "case_change_action", "NONE")
                      ? word
                      : change_case(word, lowers ? towlower : towupper, scratch));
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
    Pieces kept = normalize(node, evaluation->scratch);
    Shape shape = *node_input_shape(node, 0);
    shape.dims[shape.rank - 1] = dim_of(integer_max(kept.count, 1));
    Tensor *y = evaluation_allocate_shape(evaluation, 0, ELEMENT_STRING, &shape);
    for (int i = 0; y && i < kept.count; i++)
        tensor_strings(y)[i] = kept.items[i];
    return y;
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
    {0},
};
