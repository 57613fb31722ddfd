/* Protobuf's wire format, decoded into and encoded from structs that tables describe.
 *
 * Bytes and packed numbers point into the input and reach the output without a copy. Fields that
 * a table does not list are kept as they came and written back. */
#pragma once

#include "base/limits.h"
#include "base/rope.h"

/* The first member of every message. */
typedef LIST(Bytes) UnknownFields;

typedef struct WireInteger {
    int64_t value;
    bool present;
} WireInteger;

typedef struct WireFloat {
    float value;
    bool present;
} WireFloat;

typedef LIST(int64_t) WireIntegers;
typedef LIST(const char *) WireStrings;
typedef LIST(Bytes) WireBlobs;

/* Repeated numbers as the wire has them, one after another. */
typedef LIST(uint8_t) WirePacked;

typedef enum FieldKind {
    FIELD_INTEGER,        /* WireInteger */
    FIELD_FLOAT,          /* WireFloat */
    FIELD_STRING,         /* const char *, NULL if absent; a zero byte inside is refused */
    FIELD_BYTES,          /* Bytes, with NULL data if absent */
    FIELD_PIECE,          /* RopePiece, without data and maker if absent */
    FIELD_MESSAGE,        /* a pointer, NULL if absent */
    FIELD_INTEGERS,       /* WireIntegers */
    FIELD_FLOATS,         /* WirePacked, but written one by one */
    FIELD_STRINGS,        /* WireStrings */
    FIELD_BLOBS,          /* WireBlobs */
    FIELD_MESSAGES,       /* a LIST of pointers */
    FIELD_PACKED_VARINTS, /* WirePacked, as are the next two */
    FIELD_PACKED_FLOATS,
    FIELD_PACKED_DOUBLES,
} FieldKind;

typedef struct Field {
    const char *name;
    size_t offset;
    int number;
    FieldKind kind;
    const struct Schema *schema; /* of a message */
} Field;

typedef struct Schema {
    const char *name;
    size_t size;
    const Field *fields; /* closed by a zeroed entry */
    bool is_choice;      /* its fields are one `oneof`: of several, the last counts */
} Schema;

/* A new message, or NULL. Nesting past `max_depth` messages is refused. */
void *wire_decode(const Schema *schema, Bytes input, int max_depth, Arena *arena, Error *error);

/* What is encoded in place of each message of one schema. */
typedef struct Substitution {
    const Schema *schema;
    const void *(*replace)(void *user, const void *message);
    void *user;
} Substitution;

/* Appends the message. `substitution` may be NULL. */
void wire_encode(const Schema *schema, const void *message, const Substitution *substitution,
                 Rope *output);

/* Calls `visit` for each message of schema `wanted` in the tree, until it returns false. */
bool wire_visit(const Schema *schema, void *message, const Schema *wanted,
                bool (*visit)(void *user, void *message), void *user);

/* Takes one varint from the front of `input`; false if there is no whole one. */
bool wire_take_varint(Bytes *input, uint64_t *number);

void packed_append(WirePacked *packed, const void *bytes, size_t size, Arena *arena);
void packed_append_varint(WirePacked *packed, uint64_t number, Arena *arena);

static inline Bytes packed_bytes(const WirePacked *packed) {
    return (Bytes){packed->items, (size_t)packed->count};
}

static inline WireInteger wire_integer(int64_t value) {
    return (WireInteger){value, true};
}

static inline const char *wire_string(const char *string) {
    return string ? string : "";
}
