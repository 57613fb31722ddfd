/* Changes the shapes, operands, constants, options and codes of a TFLite file where they lie. */
#include "fuzz/mutate.h"

#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"

#include <string.h>

enum { WORD = 4, TABLE_WORDS = 10 };

typedef struct Patcher {
    FlatBuilder copy;
    Random *random;
} Patcher;

static FlatTable pick_table(Patcher *patcher, FlatTable owner, int field) {
    FlatVector tables = flat_vector(owner, field, FLAT_REFERENCE);
    return tables.count ? flat_table_at(tables, mutate_pick(patcher->random, tables.count))
                        : (FlatTable){owner.reader, 0};
}

static void poke(Patcher *patcher, size_t position, int64_t number, int size) {
    if (position + (size_t)size <= patcher->copy.bytes.size)
        flat_patch(&patcher->copy, position, (uint64_t)number, size);
}

static int64_t peek(const Patcher *patcher, size_t position, int size) {
    uint32_t number = 0;
    if (position + (size_t)size <= patcher->copy.bytes.size)
        memcpy(&number, patcher->copy.bytes.data + position, (size_t)size);
    return number;
}

static void change_item(Patcher *patcher, FlatVector vector, int64_t number) {
    int words = vector.count * vector.item_size / WORD;
    if (words)
        poke(patcher, vector.position + WORD * (size_t)mutate_pick(patcher->random, words), number,
             WORD);
}

/* A longer vector takes the place of the old one, at the end of the file. */
static void change_vector(Patcher *patcher, FlatTable owner, int field, int64_t number) {
    FlatVector vector = flat_vector(owner, field, WORD);
    int choice = mutate_pick(patcher->random, 4);
    if (choice > 1)
        change_item(patcher, vector, number);
    if (choice == 1 && vector.count)
        poke(patcher, vector.position - WORD, vector.count - 1, WORD);
    for (size_t word = 1; !choice && vector.position && word < TABLE_WORDS; word++) {
        size_t reference = owner.position + WORD * word;
        if (reference + (size_t)peek(patcher, reference, WORD) + WORD != vector.position)
            continue;
        size_t first = flat_add_vector(&patcher->copy, reference, NULL, vector.count + 1, WORD);
        for (int i = 0; i <= vector.count; i++)
            poke(patcher, first + WORD * (size_t)i,
                 i < vector.count ? flat_integer_at(vector, i) : number, WORD);
    }
}

static void change_field(Patcher *patcher, FlatTable table) {
    int size = mutate_pick(patcher->random, 2) ? WORD : 1;
    int place = WORD + size * mutate_pick(patcher->random, WORD * TABLE_WORDS / 2 / size);
    if (table.position)
        poke(patcher, table.position + (size_t)place, mutate_integer(patcher->random), size);
}

/* Each byte near the table's start that holds the old number gets the new one. */
static void change_code(Patcher *patcher, FlatTable table, int64_t old, int limit) {
    int code = mutate_pick(patcher->random, limit);
    for (size_t place = WORD; table.position && old && place < WORD * TABLE_WORDS / 2; place++)
        if (peek(patcher, table.position + place, 1) == old)
            poke(patcher, table.position + place, code, 1);
}

Bytes mutate_tflite(Bytes contents, Random *random, Arena *arena) {
    Patcher patcher = {{.bytes.arena = arena}, random};
    text_append_bytes(&patcher.copy.bytes, contents.data, contents.size);
    FlatTable root = flat_root(&(FlatReader){contents, &(Error){0}});
    FlatTable graph = pick_table(&patcher, root, MODEL_SUBGRAPHS);
    FlatTable tensor = pick_table(&patcher, graph, SUBGRAPH_TENSORS);
    FlatTable op = pick_table(&patcher, graph, SUBGRAPH_OPERATORS);
    FlatTable code = pick_table(&patcher, root, MODEL_OPERATOR_CODES);
    int64_t operand =
        random_between(random, -1, flat_vector(graph, SUBGRAPH_TENSORS, FLAT_REFERENCE).count);
    switch (mutate_pick(random, 10)) {
    case 0:
    case 1:
        change_vector(&patcher, tensor, TENSOR_SHAPE, mutate_integer(random));
        break;
    case 2:
        change_vector(&patcher, op, OPERATOR_INPUTS + mutate_pick(random, 3) / 2, operand);
        break;
    case 3:
        change_vector(&patcher, graph, SUBGRAPH_INPUTS + mutate_pick(random, 2), operand);
        break;
    case 4:
    case 5:
        change_item(&patcher,
                    flat_vector(pick_table(&patcher, root, MODEL_BUFFERS), BUFFER_DATA, 1),
                    mutate_integer(random));
        break;
    case 6:
        change_field(&patcher, flat_table(op, OPERATOR_BUILTIN_OPTIONS));
        break;
    case 7:
        change_field(&patcher, tensor);
        break;
    default:
        change_code(&patcher, code, flat_integer(code, CODE_BUILTIN_CODE, WORD, 0),
                    LITE_RIGHT_SHIFT + 1);
    }
    return (Bytes){(const uint8_t *)patcher.copy.bytes.data, patcher.copy.bytes.size};
}
