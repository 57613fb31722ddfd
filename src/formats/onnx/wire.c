#include "formats/onnx/wire.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are used as files have them");

typedef enum WireType {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5,
} WireType;

/* Shorter bytes are copied into the output rather than borrowed. */
enum { MAX_VARINT_SIZE = 10, BORROWED_SIZE = 1024 };

/* Stands for any list of pointers to messages. */
typedef struct __attribute__((may_alias)) MessageList {
    void **items;
    int count, capacity;
} MessageList;

static WireType item_type(FieldKind kind) {
    switch (kind) {
    case FIELD_INTEGER:
    case FIELD_INTEGERS:
    case FIELD_PACKED_VARINTS:
        return WIRE_VARINT;
    case FIELD_FLOAT:
    case FIELD_FLOATS:
    case FIELD_PACKED_FLOATS:
        return WIRE_FIXED32;
    case FIELD_PACKED_DOUBLES:
        return WIRE_FIXED64;
    default:
        return WIRE_SIZED;
    }
}

/* The messages in a field of any kind. */
static MessageList children_of(const Field *field, const void *member) {
    if (field->kind == FIELD_MESSAGES)
        return *(const MessageList *)member;
    bool present = field->kind == FIELD_MESSAGE && *(void *const *)member;
    return (MessageList){(void **)member, present, 0};
}

bool wire_take_varint(Bytes *input, uint64_t *number) {
    *number = 0;
    for (size_t size = 0; size < input->size && size < MAX_VARINT_SIZE; size++) {
        uint8_t byte = input->data[size];
        *number |= (uint64_t)(byte & 0x7F) << (7 * size);
        if (byte < 0x80) {
            *input = (Bytes){input->data + size + 1, input->size - size - 1};
            return true;
        }
    }
    return false;
}

static size_t spell_varint(uint64_t number, uint8_t *bytes) {
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size] = (uint8_t)number;
    return size + 1;
}

void packed_append(WirePacked *packed, const void *bytes, size_t size, Arena *arena) {
    for (size_t position = 0; position < size; position++)
        LIST_PUSH(arena, packed, ((const uint8_t *)bytes)[position]);
}

void packed_append_varint(WirePacked *packed, uint64_t number, Arena *arena) {
    uint8_t bytes[MAX_VARINT_SIZE];
    packed_append(packed, bytes, spell_varint(number, bytes), arena);
}

typedef struct Decoder {
    Bytes whole;
    int levels_left;
    Arena *arena;
    Error *error;
} Decoder;

/* One field as the wire has it. */
typedef struct Record {
    uint64_t number, integer;
    WireType type;
    Bytes payload;
} Record;

static bool fail_at(const Decoder *decoder, const uint8_t *place, const char *cause) {
    return error_set(decoder->error, "%s at byte %zu", cause,
                     (size_t)(place - decoder->whole.data));
}

static bool take_record(const Decoder *decoder, Bytes *input, Record *record) {
    const uint8_t *start = input->data;
    uint64_t tag = 0;
    bool whole = wire_take_varint(input, &tag);
    *record = (Record){.number = tag >> 3, .type = tag & 7, .payload = *input};
    uint64_t size = record->type == WIRE_FIXED32 ? 4 : record->type == WIRE_FIXED64 ? 8 : 0;
    if (whole && (!record->number || tag > UINT32_MAX ||
                  (!size && record->type != WIRE_VARINT && record->type != WIRE_SIZED)))
        return fail_at(decoder, start, "the file is damaged: no protobuf field");
    if (whole && !size)
        whole = wire_take_varint(input, record->type == WIRE_SIZED ? &size : &record->integer);
    if (!whole || size > input->size)
        return fail_at(decoder, start, "the file is truncated or damaged: unfinished field");
    if (record->type == WIRE_SIZED)
        record->payload.data = input->data;
    *input = (Bytes){input->data + size, input->size - size};
    record->payload.size = (size_t)(input->data - record->payload.data);
    return true;
}

/* The field that the record fills. Repeated numbers may come packed or one by one. */
static const Field *find_field(const Schema *schema, const Record *record) {
    for (const Field *field = schema->fields; field->name; field++)
        if ((uint64_t)field->number == record->number) {
            bool packed = record->type == WIRE_SIZED && field->kind >= FIELD_INTEGERS;
            return packed || record->type == item_type(field->kind) ? field : NULL;
        }
    return NULL;
}

static bool decode_string(const Decoder *decoder, Bytes payload, const char **string) {
    *string = string_from_bytes(decoder->arena, payload.data, payload.size);
    return strlen(*string) == payload.size ||
           fail_at(decoder, payload.data, "a name holds a zero byte");
}

static bool decode_integers(const Decoder *decoder, Bytes payload, WireIntegers *integers) {
    while (payload.size) {
        uint64_t number = 0;
        if (!wire_take_varint(&payload, &number))
            return fail_at(decoder, payload.data, "the file is damaged: unfinished number");
        LIST_PUSH(decoder->arena, integers, (int64_t)number);
    }
    return true;
}

static bool decode_packed(const Decoder *decoder, Bytes payload, WireType type,
                          WirePacked *packed) {
    size_t width = type == WIRE_FIXED32 ? 4 : type == WIRE_FIXED64 ? 8 : 1;
    if (payload.size % width || payload.size > INT_MAX)
        return fail_at(decoder, payload.data, "the file is damaged: wrong length of numbers");
    if (packed->count)
        packed_append(packed, payload.data, payload.size, decoder->arena);
    else
        *packed = (WirePacked){(uint8_t *)payload.data, (int)payload.size, 0};
    return true;
}

static bool decode_message(Decoder *decoder, const Schema *schema, Bytes input, void **message);

static bool decode_field(Decoder *decoder, const Field *field, const Record *record, void *member) {
    Arena *arena = decoder->arena;
    WireStrings *strings = member;
    MessageList *messages = member;
    WireFloat *real = member;
    switch (field->kind) {
    case FIELD_INTEGER:
        *(WireInteger *)member = wire_integer((int64_t)record->integer);
        return true;
    case FIELD_FLOAT:
        memcpy(&real->value, record->payload.data, sizeof real->value);
        real->present = true;
        return true;
    case FIELD_STRING:
        return decode_string(decoder, record->payload, member);
    case FIELD_BYTES:
        *(Bytes *)member = record->payload;
        return true;
    case FIELD_PIECE:
        ((RopePiece *)member)->bytes = record->payload;
        return true;
    case FIELD_MESSAGE:
        return decode_message(decoder, field->schema, record->payload, member);
    case FIELD_INTEGERS:
        return decode_integers(decoder, record->payload, member);
    case FIELD_STRINGS:
        LIST_PUSH(arena, strings, NULL);
        return decode_string(decoder, record->payload, &strings->items[strings->count - 1]);
    case FIELD_BLOBS:
        LIST_PUSH(arena, (WireBlobs *)member, record->payload);
        return true;
    case FIELD_MESSAGES:
        LIST_PUSH(arena, messages, NULL);
        return decode_message(decoder, field->schema, record->payload,
                              &messages->items[messages->count - 1]);
    default:
        return decode_packed(decoder, record->payload, item_type(field->kind), member);
    }
}

/* A message that comes twice is merged, as protobuf prescribes. */
static bool decode_message(Decoder *decoder, const Schema *schema, Bytes input, void **message) {
    if (decoder->levels_left-- == 0)
        return fail_at(decoder, input.data, "graphs or types are nested too deeply");
    if (!*message)
        *message = arena_allocate(decoder->arena, 1, schema->size);
    while (input.size) {
        const uint8_t *start = input.data;
        Record record;
        if (!take_record(decoder, &input, &record))
            return false;
        const Field *field = find_field(schema, &record);
        if (field && schema->is_choice)
            memset((UnknownFields *)*message + 1, 0, schema->size - sizeof(UnknownFields));
        if (!field)
            LIST_PUSH(decoder->arena, (UnknownFields *)*message,
                      (Bytes){start, (size_t)(input.data - start)});
        else if (!decode_field(decoder, field, &record, (char *)*message + field->offset))
            return false;
    }
    decoder->levels_left++;
    return true;
}

void *wire_decode(const Schema *schema, Bytes input, int max_depth, Arena *arena, Error *error) {
    Decoder decoder = {input, max_depth, arena, error};
    void *message = NULL;
    return decode_message(&decoder, schema, input, &message) ? message : NULL;
}

/* What goes in at a position of the encoder's buffer: a piece or, without data and maker, the
 * length of a message, which is known only after its contents. */
typedef struct Splice {
    size_t position;
    RopePiece piece;
} Splice;

typedef struct Encoder {
    Text buffer;
    LIST(Splice) splices;
    size_t size; /* of the buffer and the splices */
    const Substitution *substitution;
} Encoder;

static void put_piece(Encoder *encoder, RopePiece piece) {
    if (piece.bytes.size >= BORROWED_SIZE || piece.maker)
        LIST_PUSH(encoder->buffer.arena, &encoder->splices, (Splice){encoder->buffer.size, piece});
    else if (piece.bytes.size)
        text_append_bytes(&encoder->buffer, piece.bytes.data, piece.bytes.size);
    encoder->size += piece.bytes.size;
}

static void put_bytes(Encoder *encoder, const void *data, size_t size) {
    put_piece(encoder, (RopePiece){.bytes = {data, size}});
}

static void put_varint(Encoder *encoder, uint64_t number) {
    uint8_t bytes[MAX_VARINT_SIZE];
    put_bytes(encoder, bytes, spell_varint(number, bytes));
}

static void put_tag(Encoder *encoder, const Field *field, WireType type) {
    put_varint(encoder, (uint64_t)field->number << 3 | type);
}

static void put_integer(Encoder *encoder, const Field *field, int64_t integer) {
    put_tag(encoder, field, WIRE_VARINT);
    put_varint(encoder, (uint64_t)integer);
}

static void put_floats(Encoder *encoder, const Field *field, const void *floats, size_t size) {
    for (size_t offset = 0; offset < size; offset += sizeof(float)) {
        put_tag(encoder, field, WIRE_FIXED32);
        put_bytes(encoder, (const char *)floats + offset, sizeof(float));
    }
}

static void put_sized_piece(Encoder *encoder, const Field *field, RopePiece piece) {
    put_tag(encoder, field, WIRE_SIZED);
    put_varint(encoder, piece.bytes.size);
    put_piece(encoder, piece);
}

static void put_sized(Encoder *encoder, const Field *field, Bytes bytes) {
    put_sized_piece(encoder, field, (RopePiece){.bytes = bytes});
}

static void put_string(Encoder *encoder, const Field *field, const char *string) {
    if (string)
        put_sized(encoder, field, (Bytes){(const uint8_t *)string, strlen(string)});
}

static void encode_message(Encoder *encoder, const Schema *schema, const void *message);

static void put_messages(Encoder *encoder, const Field *field, MessageList children) {
    LIST_EACH (child, &children) {
        put_tag(encoder, field, WIRE_SIZED);
        int splice = encoder->splices.count;
        size_t start = encoder->size;
        LIST_PUSH(encoder->buffer.arena, &encoder->splices,
                  (Splice){.position = encoder->buffer.size});
        encode_message(encoder, field->schema, *child);
        uint8_t length[MAX_VARINT_SIZE];
        encoder->splices.items[splice].piece.bytes.size = encoder->size - start;
        encoder->size += spell_varint(encoder->size - start, length);
    }
}

static void encode_field(Encoder *encoder, const Field *field, const void *member) {
    const WireInteger *integer = member;
    const WireFloat *real = member;
    const Bytes *bytes = member;
    const RopePiece *piece = member;
    const WirePacked *packed = member;
    switch (field->kind) {
    case FIELD_INTEGER:
        if (integer->present)
            put_integer(encoder, field, integer->value);
        break;
    case FIELD_FLOAT:
        put_floats(encoder, field, &real->value, real->present * sizeof real->value);
        break;
    case FIELD_STRING:
        put_string(encoder, field, *(const char *const *)member);
        break;
    case FIELD_BYTES:
        if (bytes->data)
            put_sized(encoder, field, *bytes);
        break;
    case FIELD_PIECE:
        if (piece->bytes.data || piece->maker)
            put_sized_piece(encoder, field, *piece);
        break;
    case FIELD_INTEGERS:
        LIST_EACH (item, (const WireIntegers *)member)
            put_integer(encoder, field, *item);
        break;
    case FIELD_FLOATS:
        put_floats(encoder, field, packed->items, (size_t)packed->count);
        break;
    case FIELD_STRINGS:
        LIST_EACH (item, (const WireStrings *)member)
            put_string(encoder, field, *item);
        break;
    case FIELD_BLOBS:
        LIST_EACH (item, (const WireBlobs *)member)
            put_sized(encoder, field, *item);
        break;
    case FIELD_MESSAGE:
    case FIELD_MESSAGES:
        put_messages(encoder, field, children_of(field, member));
        break;
    default:
        if (packed->count)
            put_sized(encoder, field, packed_bytes(packed));
    }
}

static void encode_message(Encoder *encoder, const Schema *schema, const void *message) {
    const Substitution *substitution = encoder->substitution;
    if (substitution && substitution->schema == schema)
        message = substitution->replace(substitution->user, message);
    for (const Field *field = schema->fields; field->name; field++)
        encode_field(encoder, field, (const char *)message + field->offset);
    LIST_EACH (unknown, (const UnknownFields *)message)
        put_bytes(encoder, unknown->data, unknown->size);
}

/* Puts the lengths in, and breaks the result into pieces only around borrowed bytes. */
static void assemble(const Encoder *encoder, Rope *output) {
    const char *buffer = text_string(&encoder->buffer);
    size_t room = encoder->buffer.size + (size_t)encoder->splices.count * MAX_VARINT_SIZE;
    uint8_t *piece = arena_reserve(output->arena, room, 1);
    uint8_t *end = piece;
    size_t copied = 0;
    LIST_EACH (splice, &encoder->splices) {
        memcpy(end, buffer + copied, splice->position - copied);
        end += splice->position - copied;
        copied = splice->position;
        if (splice->piece.bytes.data || splice->piece.maker) {
            rope_append(output, piece, (size_t)(end - piece));
            rope_append_piece(output, splice->piece);
            piece = end;
        } else {
            end += spell_varint(splice->piece.bytes.size, end);
        }
    }
    memcpy(end, buffer + copied, encoder->buffer.size - copied);
    rope_append(output, piece, (size_t)(end - piece) + encoder->buffer.size - copied);
}

void wire_encode(const Schema *schema, const void *message, const Substitution *substitution,
                 Rope *output) {
    Encoder encoder = {.buffer.arena = arena_create(output->arena), .substitution = substitution};
    encode_message(&encoder, schema, message);
    assemble(&encoder, output);
    arena_destroy(encoder.buffer.arena);
}

bool wire_visit(const Schema *schema, void *message, const Schema *wanted,
                bool (*visit)(void *user, void *message), void *user) {
    if (schema == wanted)
        return visit(user, message);
    for (const Field *field = schema->fields; field->name; field++) {
        MessageList children = children_of(field, (char *)message + field->offset);
        LIST_EACH (child, &children)
            if (!wire_visit(field->schema, *child, wanted, visit, user))
                return false;
    }
    return true;
}
