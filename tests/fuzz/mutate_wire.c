/* Changes one field of a decoded model, by the tables that describe its messages. */
#include "fuzz/mutate.h"

#include "base/bytes.h"
#include "base/text.h"
#include "formats/onnx/proto.h"

typedef struct Slot {
    const Field *field;
    void *member;
} Slot;

typedef LIST(Slot) Slots;
typedef LIST(void *) Pointers;

typedef struct Mutation {
    Slots slots;
    Random *random;
    Arena *arena;
} Mutation;

/* Every kind of field begins with a number or a pointer that is 0 if it is absent or empty. */
static bool is_set(Slot slot) {
    return *(const uint64_t *)slot.member;
}

static void collect(Mutation *mutation, const Schema *schema, void *message) {
    for (const Field *field = schema->fields; field->name; field++) {
        Slot slot = {field, (char *)message + field->offset};
        if (is_set(slot) ||
            mutate_pick(mutation->random, field->kind == FIELD_INTEGER ? 3 : 24) == 0)
            LIST_PUSH(mutation->arena, &mutation->slots, slot);
        if (field->kind == FIELD_MESSAGE && is_set(slot))
            collect(mutation, field->schema, *(void **)slot.member);
        if (field->kind == FIELD_MESSAGES)
            LIST_EACH (child, (Pointers *)slot.member)
                collect(mutation, field->schema, *child);
    }
}

/* A name or a message from elsewhere in the model that could stand in this slot. */
static void *borrow(const Mutation *mutation, Slot slot) {
    const Schema *schema = slot.field->schema;
    Pointers found = {0};
    LIST_EACH (other, &mutation->slots) {
        FieldKind kind = other->field->kind;
        if (other->field->schema != schema || !is_set(*other))
            continue;
        if (kind == FIELD_STRING || kind == FIELD_MESSAGE)
            LIST_PUSH(mutation->arena, &found, *(void **)other->member);
        if (kind == FIELD_STRINGS || kind == FIELD_MESSAGES)
            LIST_EACH (item, (Pointers *)other->member)
                LIST_PUSH(mutation->arena, &found, *item);
    }
    if (!found.count || mutate_pick(mutation->random, 8) == 0)
        return schema ? arena_allocate(mutation->arena, 1, schema->size) : "";
    void *item = found.items[mutate_pick(mutation->random, found.count)];
    if (!schema)
        return item;
    /* A deep copy, as the message may be one that holds the slot. */
    Rope copy = {.arena = mutation->arena};
    wire_encode(schema, item, NULL, &copy);
    return wire_decode(schema, rope_join(&copy, mutation->arena), MAX_MESSAGE_DEPTH,
                       mutation->arena, &(Error){0});
}

/* Replaces, drops or adds an item. */
static void change_list(const Mutation *mutation, void *member, const void *item, size_t size) {
    struct {
        char *items;
        int count, capacity;
    } *list = member;
    char *items = arena_allocate(mutation->arena, (size_t)list->count + 1, size);
    if (list->count)
        memcpy(items, list->items, (size_t)list->count * size);
    int position = mutate_pick(mutation->random, list->count + 1);
    if (position < list->count && mutate_pick(mutation->random, 4) == 0)
        memmove(items + position * size, items + (position + 1) * size,
                (size_t)(--list->count - position) * size);
    else
        memcpy(items + position * size, item, size);
    list->count += position == list->count && mutate_pick(mutation->random, 2);
    list->items = items;
}

static void change_varints(const Mutation *mutation, WirePacked *packed) {
    WireIntegers numbers = {0};
    Bytes rest = packed_bytes(packed);
    for (uint64_t number = 0; wire_take_varint(&rest, &number);)
        LIST_PUSH(mutation->arena, &numbers, (int64_t)number);
    change_list(mutation, &numbers, &(int64_t){mutate_integer(mutation->random)}, sizeof(int64_t));
    *packed = (WirePacked){0};
    LIST_EACH (number, &numbers)
        packed_append_varint(packed, (uint64_t)*number, mutation->arena);
}

/* Writes a number over an aligned part of the bytes. */
static uint8_t *overwrite(const Mutation *mutation, Bytes bytes, const void *number, size_t size) {
    uint8_t *data = arena_copy(mutation->arena, bytes.data, bytes.size, 1);
    if (bytes.size >= size)
        memcpy(data + size * mutate_pick(mutation->random, (int)(bytes.size / size)), number, size);
    return data;
}

static void change(const Mutation *mutation, Slot slot) {
    int64_t integer = mutate_integer(mutation->random);
    float real = mutate_real(mutation->random);
    Bytes *bytes = slot.member;
    WirePacked *packed = slot.member;
    switch (slot.field->kind) {
    case FIELD_INTEGER:
        *(WireInteger *)slot.member = wire_integer(integer);
        break;
    case FIELD_FLOAT:
        *(WireFloat *)slot.member = (WireFloat){real, true};
        break;
    case FIELD_STRING:
    case FIELD_MESSAGE:
        *(const void **)slot.member = string_equal(slot.field->name, "op_type")
                                          ? mutate_operator(mutation->random, mutation->arena)->name
                                          : borrow(mutation, slot);
        break;
    case FIELD_STRINGS:
    case FIELD_MESSAGES:
        change_list(mutation, slot.member, &(void *){borrow(mutation, slot)}, sizeof(void *));
        break;
    case FIELD_INTEGERS:
        change_list(mutation, slot.member, &integer, sizeof integer);
        break;
    case FIELD_BLOBS:
        change_list(mutation, slot.member, &(Bytes){(const uint8_t *)"a", integer & 1},
                    sizeof(Bytes));
        break;
    case FIELD_BYTES:
    case FIELD_PIECE: /* which begins with its bytes */
        bytes->data =
            overwrite(mutation, *bytes, &integer, (size_t)1 << mutate_pick(mutation->random, 4));
        break;
    case FIELD_PACKED_VARINTS:
        change_varints(mutation, packed);
        break;
    default:
        packed->items = overwrite(mutation, packed_bytes(packed), &real, sizeof real);
    }
}

Bytes mutate_onnx(Bytes contents, Random *random, Arena *arena) {
    void *model = wire_decode(&schema_model, contents, MAX_MESSAGE_DEPTH, arena, &(Error){0});
    Mutation mutation = {.random = random, .arena = arena};
    if (model)
        collect(&mutation, &schema_model, model);
    if (!mutation.slots.count)
        return contents;
    change(&mutation, mutation.slots.items[mutate_pick(random, mutation.slots.count)]);
    Rope changed = {.arena = arena};
    wire_encode(&schema_model, model, NULL, &changed);
    return rope_join(&changed, arena);
}
