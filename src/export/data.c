#include "export/data.h"

#include "base/integer.h"
#include "base/text.h"
#include "export/names.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <string.h>

/* A compiler reads strings some thirty times as fast as lists of numbers. */
enum { MOST_NUMBERS = 1 << 18, SMALL_COUNT = 64, ROW_BYTES = 64, LINE_WIDTH = 100 };

/* The text of a large array is made only as it is written, for so many bytes at a time. */
enum { BLOCK_BYTES = 1024 * ROW_BYTES };

typedef struct Entry {
    const Tensor *tensor;
    const char *expression;
} Entry;

Data data_start(const char *prefix, Arena *arena) {
    return (Data){
        prefix, {.arena = arena}, .by_hash = {.arena = arena}, .numbers_left = MOST_NUMBERS};
}

static const char *spell_numbers(const Tensor *tensor, const char *name, Arena *arena) {
    Arena *scratch = arena_create(arena);
    Text *text = &(Text){.arena = arena};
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
    return text->data;
}

static bool stands_for_itself(uint8_t byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?';
}

typedef struct Block {
    Maker maker;
    Bytes bytes;
    size_t text_size;
} Block;

/* Each row is a string that just fills it, so that no string passes C's limit on their length. */
static Bytes spell_block(const Maker *maker, size_t offset, Arena *arena) {
    const Block *block = (const Block *)maker;
    char *text = arena_reserve(arena, block->text_size, 1), *end = text;
    for (size_t i = 0; i < block->bytes.size; i++) {
        uint8_t byte = block->bytes.data[i];
        if (i % ROW_BYTES == 0)
            *end++ = '"';
        *end++ = stands_for_itself(byte) ? (char)byte : '\\';
        for (int shift = 6; shift >= 0 && !stands_for_itself(byte); shift -= 3)
            *end++ = (char)('0' + (byte >> shift & 7));
        for (const char *c = "\",\n";
             *c && ((i + 1) % ROW_BYTES == 0 || i + 1 == block->bytes.size); c++)
            *end++ = *c;
    }
    return (Bytes){(const uint8_t *)text + offset, block->text_size - offset};
}

static void add_block(Rope *rope, Bytes bytes) {
    Block *block = ARENA_NEW(rope->arena, Block);
    *block =
        (Block){{spell_block},
                bytes,
                strlen("\"\",\n") * (size_t)integer_ceil_divide((int64_t)bytes.size, ROW_BYTES)};
    for (size_t i = 0; i < bytes.size; i++)
        block->text_size += stands_for_itself(bytes.data[i]) ? 1 : strlen("\\000");
    rope_append_piece(rope, (RopePiece){{.size = block->text_size}, &block->maker});
}

static void add_string(Rope *rope, const char *string) {
    rope_append(rope, string, strlen(string));
}

static void write_bytes(Data *data, const Tensor *tensor, const char *name) {
    Rope *rope = &data->text;
    if (!data->has_raw_bytes)
        add_string(rope, "#if defined __BYTE_ORDER__ && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__\n"
                         "#error \"large arrays are written as little-endian bytes\"\n#endif\n\n");
    data->has_raw_bytes = true;
    int64_t size = (int64_t)tensor_size(tensor);
    add_string(rope, string_format(rope->arena,
                                   "static const union {\n    unsigned char bytes[%" PRId64
                                   "][%d];\n    %s values[%" PRId64 "];\n} %s = {{\n",
                                   integer_ceil_divide(size, ROW_BYTES), ROW_BYTES,
                                   element_c_type(tensor->element), tensor_count(tensor), name));
    for (int64_t start = 0; start < size; start += BLOCK_BYTES)
        add_block(rope, (Bytes){(const uint8_t *)tensor->data + start,
                                (size_t)integer_min(BLOCK_BYTES, size - start)});
    add_string(rope, "}};\n\n");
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
        add_string(&data->text, string_format(arena, "/* %s */\n", name_in_comment(name, arena)));
    if (is_spelled)
        add_string(&data->text, spell_numbers(tensor, identifier, arena));
    else
        write_bytes(data, tensor, identifier);
    data->numbers_left -= is_spelled ? count : 0;
    data->bytes += (int64_t)tensor_size(tensor);
    *entry = ARENA_NEW(arena, Entry);
    **entry =
        (Entry){tensor, is_spelled ? identifier : string_format(arena, "%s.values", identifier)};
    return (*entry)->expression;
}
