#include "formats/tflite/flatbuffer.h"

#include <string.h>

/* A table starts with the distance to its layout: two 16-bit sizes, then each field's offset. */
enum { LAYOUT_HEADER = 4 };

static bool holds(FlatReader *reader, size_t position, size_t size, const char *what) {
    if (position > reader->file.size || size > reader->file.size - position)
        return error_set(reader->error,
                         "byte %zu: %s of %zu bytes passes the end of the file, which has %zu",
                         position, what, size, reader->file.size);
    return !reader->error->failed;
}

static uint64_t load(FlatReader *reader, size_t position, int size, const char *what) {
    uint64_t bits = 0;
    if (holds(reader, position, size, what))
        memcpy(&bits, reader->file.data + position, size);
    return bits;
}

static int64_t load_signed(FlatReader *reader, size_t position, int size, const char *what) {
    int spare = 64 - 8 * size;
    return (int64_t)(load(reader, position, size, what) << spare) >> spare;
}

static size_t follow(FlatReader *reader, size_t reference) {
    size_t target = reference + load(reader, reference, FLAT_REFERENCE, "an offset");
    if (target == reference || target >= reader->file.size)
        error_set(reader->error, "byte %zu: an offset leads to byte %zu, of %zu in the file",
                  reference, target, reader->file.size);
    return reader->error->failed ? 0 : target;
}

static size_t find_field(FlatTable table, int field) {
    if (!table.position)
        return 0;
    FlatReader *reader = table.reader;
    int64_t layout = (int64_t)table.position - load_signed(reader, table.position, 4, "a table");
    if (layout < 0 || (size_t)layout >= reader->file.size)
        error_set(reader->error, "byte %zu: a table's layout lies outside the file",
                  table.position);
    size_t entry = LAYOUT_HEADER + 2 * (size_t)field;
    if (entry + 2 > load(reader, layout, 2, "a table's layout"))
        return 0;
    size_t offset = load(reader, layout + entry, 2, "a table's layout");
    return offset ? table.position + offset : 0;
}

FlatTable flat_root(FlatReader *reader) {
    return (FlatTable){reader, follow(reader, FLAT_ROOT)};
}

int64_t flat_integer(FlatTable table, int field, int size, int64_t absent) {
    size_t position = find_field(table, field);
    return position ? load_signed(table.reader, position, size, "a field") : absent;
}

float flat_real(FlatTable table, int field) {
    int32_t bits = (int32_t)flat_integer(table, field, sizeof bits, 0);
    float real = 0;
    memcpy(&real, &bits, sizeof real);
    return real;
}

FlatTable flat_table(FlatTable table, int field) {
    size_t position = find_field(table, field);
    return (FlatTable){table.reader, position ? follow(table.reader, position) : 0};
}

FlatVector flat_vector(FlatTable table, int field, int item_size) {
    FlatReader *reader = table.reader;
    size_t start = flat_table(table, field).position;
    size_t count = start ? load(reader, start, 4, "a vector's length") : 0;
    if (count > INT32_MAX)
        error_set(reader->error, "byte %zu: a vector claims %zu items", start, count);
    if (!start || !holds(reader, start + 4, count * item_size, "a vector"))
        return (FlatVector){reader, 0, 0, item_size};
    return (FlatVector){reader, start + 4, (int)count, item_size};
}

Bytes flat_vector_bytes(FlatVector vector) {
    return (Bytes){vector.reader->file.data + vector.position,
                   (size_t)vector.count * vector.item_size};
}

int64_t flat_integer_at(FlatVector vector, int item) {
    return load_signed(vector.reader, vector.position + (size_t)item * vector.item_size,
                       vector.item_size, "an item");
}

FlatTable flat_table_at(FlatVector vector, int item) {
    size_t reference = vector.position + (size_t)item * FLAT_REFERENCE;
    return (FlatTable){vector.reader, follow(vector.reader, reference)};
}

static void add_zeros(FlatBuilder *builder, size_t count) {
    while (count--)
        text_append_bytes(&builder->bytes, "", 1);
}

/* Pads until what comes after `header` more bytes is aligned. */
static void align(FlatBuilder *builder, size_t alignment, size_t header) {
    add_zeros(builder, (alignment - (builder->bytes.size + header) % alignment) % alignment);
}

void flat_patch(FlatBuilder *builder, size_t position, uint64_t bits, int size) {
    memcpy(builder->bytes.data + position, &bits, size);
}

static size_t begin_object(FlatBuilder *builder, size_t reference, uint32_t header) {
    size_t start = builder->bytes.size;
    flat_patch(builder, reference, start - reference, FLAT_REFERENCE);
    text_append_bytes(&builder->bytes, &header, sizeof header);
    return start;
}

FlatBuilder flat_start(Arena *arena, const char identifier[4]) {
    FlatBuilder builder = {{.arena = arena}, {.arena = arena}};
    add_zeros(&builder, FLAT_REFERENCE);
    text_append_bytes(&builder.bytes, identifier, 4);
    return builder;
}

/* Tables with the same layout share it. */
static size_t add_layout(FlatBuilder *builder, const uint16_t *layout) {
    size_t **position = (size_t **)table_slot(&builder->layouts, layout, layout[0]);
    if (!*position) {
        align(builder, 2, 0);
        *position = ARENA_COPY(builder->bytes.arena, size_t, &builder->bytes.size, 1);
        text_append_bytes(&builder->bytes, layout, layout[0]);
    }
    return **position;
}

void flat_add_table(FlatBuilder *builder, size_t reference, const FlatField *fields, int count,
                    size_t positions[MAX_FLAT_FIELDS]) {
    uint16_t layout[2 + MAX_FLAT_FIELDS] = {LAYOUT_HEADER, 4}, *offsets = layout + 2;
    size_t alignment = 4;
    for (int size = 8; size; size /= 2) {
        for (const FlatField *field = fields; field < fields + count; field++) {
            if (field->size != size)
                continue;
            alignment = size == 8 ? 8 : alignment;
            offsets[field->field] = layout[1];
            layout[1] += size;
            if (layout[0] < LAYOUT_HEADER + 2 * (field->field + 1))
                layout[0] = LAYOUT_HEADER + 2 * (field->field + 1);
        }
    }
    size_t shared = add_layout(builder, layout);
    align(builder, alignment, 4);
    size_t start = begin_object(builder, reference, builder->bytes.size - shared);
    add_zeros(builder, layout[1] - 4);
    for (const FlatField *field = fields; field < fields + count; field++) {
        positions[field->field] = start + offsets[field->field];
        flat_patch(builder, positions[field->field], field->bits, field->size);
    }
}

size_t flat_add_vector(FlatBuilder *builder, size_t reference, const void *items, int count,
                       int item_size) {
    align(builder, item_size == 8 ? 8 : 4, 4);
    size_t first = begin_object(builder, reference, count) + 4, size = (size_t)count * item_size;
    if (items)
        text_append_bytes(&builder->bytes, items, size);
    else
        add_zeros(builder, size);
    return first;
}

void flat_add_string(FlatBuilder *builder, size_t reference, const char *string) {
    flat_add_vector(builder, reference, string, (int)strlen(string), 1);
    add_zeros(builder, 1);
}
