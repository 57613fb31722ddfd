/* FlatBuffers: a reader that checks every offset, and a builder that writes front to back. */
#pragma once

#include "base/table.h"
#include "base/text.h"

#include "base/list.h"

/* After the first fault, which the error places, every read gives an absent table or a default. */
typedef struct FlatReader {
    Bytes file;
    Error *error;
} FlatReader;

/* A position of 0 marks a table or vector that is absent. */
typedef struct FlatTable {
    FlatReader *reader;
    size_t position;
} FlatTable;

typedef struct FlatVector {
    FlatReader *reader;
    size_t position; /* of the first item */
    int count, item_size;
} FlatVector;

FlatTable flat_root(FlatReader *reader);

/* A signed field of `size` bytes. */
int64_t flat_integer(FlatTable table, int field, int size, int64_t absent);
float flat_real(FlatTable table, int field);
FlatTable flat_table(FlatTable table, int field);
FlatVector flat_vector(FlatTable table, int field, int item_size);

Bytes flat_vector_bytes(FlatVector vector);
int64_t flat_integer_at(FlatVector vector, int item);
FlatTable flat_table_at(FlatVector vector, int item);

/* Each object is added after the one that refers to it, and fills in that `reference`. */
typedef struct FlatBuilder {
    Text bytes;
    Table layouts;
} FlatBuilder;

/* A field that refers to another object is 4 bytes of zeros at first. A size of 0 leaves it out. */
typedef struct FlatField {
    int field, size;
    int64_t bits;
} FlatField;

enum { FLAT_ROOT = 0, FLAT_REFERENCE = 4, MAX_FLAT_FIELDS = 16 };

FlatBuilder flat_start(Arena *arena, const char identifier[4]);

/* Stores where each field lies in `positions`, which is indexed by the field's number. */
void flat_add_table(FlatBuilder *builder, size_t reference, const FlatField *fields, int count,
                    size_t positions[MAX_FLAT_FIELDS]);

/* Returns where the first item lies. With NULL for `items` they are zeros, as references are. */
size_t flat_add_vector(FlatBuilder *builder, size_t reference, const void *items, int count,
                       int item_size);
void flat_add_string(FlatBuilder *builder, size_t reference, const char *string);

/* Overwrites what was added before. */
void flat_patch(FlatBuilder *builder, size_t position, uint64_t bits, int size);
