#include "export/data.h"

#include "base/integer.h"
#include "export/names.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <string.h>

/* A compiler reads strings some thirty times as fast as lists of numbers. */
enum { MOST_NUMBERS = 1 << 18, SMALL_COUNT = 64, ROW_BYTES = 64, LINE_WIDTH = 100 };

typedef struct Entry {
    const Tensor *tensor;
    const char *expression;
} Entry;

Data data_start(const char *prefix, Arena *arena) {
    return (Data){
        prefix, {.arena = arena}, .by_hash = {.arena = arena}, .numbers_left = MOST_NUMBERS};
}

static void write_numbers(Text *text, const Tensor *tensor, const char *name) {
    Arena *scratch = arena_create(text->arena);
    int64_t count = tensor_count(tensor);
    text_format(text, "static const %s %s[%" PRId64 "] = {%s", element_c_type(tensor->element),
                name, integer_max(count, 1), count ? "" : "0");
    size_t column = LINE_WIDTH;
    for (int64_t i = 0; i < count; i++) {
        const char *number =
            element_is(tensor->element, CLASS_REAL)
                ? real_literal(tensor_real(tensor, i), tensor->element, scratch)
                : integer_literal(tensor_integer(tensor, i), tensor->element, scratch);
        size_t width = strlen(number) + 2;
        bool wraps = column + width > LINE_WIDTH;
        text_format(text, "%s %s,", wraps ? "\n   " : "", number);
        column = (wraps ? 3 : column) + width;
    }
    text_append(text, "\n};\n\n");
    arena_destroy(scratch);
}

/* Each row is a string that just fills it, so that no string passes C's limit on their length. */
static void write_row(Text *text, const uint8_t *bytes, size_t size) {
    char row[4 * ROW_BYTES + 4] = "\"", *end = row + 1;
    for (const uint8_t *byte = bytes; byte < bytes + size; byte++) {
        if (*byte >= ' ' && *byte <= '~' && !strchr("\"\\?", *byte)) {
            *end++ = (char)*byte;
            continue;
        }
        *end++ = '\\';
        for (int shift = 6; shift >= 0; shift -= 3)
            *end++ = (char)('0' + (*byte >> shift & 7));
    }
    text_append_bytes(text, row, (size_t)(end - row));
    text_append(text, "\",\n");
}

static void write_bytes(Data *data, const Tensor *tensor, const char *name) {
    if (!data->has_raw_bytes)
        text_append(&data->text,
                    "#if defined __BYTE_ORDER__ && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__\n"
                    "#error \"large arrays are written as little-endian bytes\"\n#endif\n\n");
    data->has_raw_bytes = true;
    int64_t size = (int64_t)tensor_size(tensor);
    text_format(&data->text,
                "static const union {\n    unsigned char bytes[%" PRId64
                "][%d];\n    %s values[%" PRId64 "];\n} %s = {{\n",
                integer_ceil_divide(size, ROW_BYTES), ROW_BYTES, element_c_type(tensor->element),
                tensor_count(tensor), name);
    for (int64_t start = 0; start < size; start += ROW_BYTES)
        write_row(&data->text, (const uint8_t *)tensor->data + start,
                  (size_t)integer_min(ROW_BYTES, size - start));
    text_append(&data->text, "}};\n\n");
}

const char *data_add(Data *data, const Tensor *tensor, const char *name) {
    Arena *arena = data->text.arena;
    uint64_t hash = tensor_hash(tensor);
    Entry **entry = (Entry **)table_slot(&data->by_hash, &hash, sizeof hash);
    if (*entry && tensor_equal((*entry)->tensor, tensor))
        return (*entry)->expression;
    const char *identifier = string_format(arena, "%s_%d", data->prefix, data->count++);
    int64_t count = tensor_count(tensor);
    bool is_spelled = count <= integer_max(SMALL_COUNT, data->numbers_left);
    if (name)
        text_format(&data->text, "/* %s */\n", name_in_comment(name, arena));
    if (is_spelled)
        write_numbers(&data->text, tensor, identifier);
    else
        write_bytes(data, tensor, identifier);
    data->numbers_left -= is_spelled ? count : 0;
    data->bytes += (int64_t)tensor_size(tensor);
    *entry = ARENA_NEW(arena, Entry);
    **entry =
        (Entry){tensor, is_spelled ? identifier : string_format(arena, "%s.values", identifier)};
    return (*entry)->expression;
}
