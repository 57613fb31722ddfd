#include "formats/nnef/data.h"

#include "base/bytes.h"
#include "base/text.h"
#include "graph/numbers.h"

#include <strings.h>

enum { MAX_STORED_RANK = 8, TRACT_VENDOR = 0x5452, BLOCK_LENGTH = 32, BLOCK_SIZE = 18 };

typedef enum ItemType {
    ITEM_TYPE_FLOAT,
    ITEM_TYPE_UNSIGNED,
    ITEM_TYPE_QUANTIZED_UNSIGNED,
    ITEM_TYPE_QUANTIZED_SIGNED,
    ITEM_TYPE_SIGNED,
    ITEM_TYPE_BOOL,
    ITEM_TYPE_INTERLEAVED_BLOCKS = 0x2040, /* this and the next are tract's */
    ITEM_TYPE_BLOCKS = 0x3040,
} ItemType;

typedef struct Header {
    uint8_t magic[2], version[2];
    uint32_t size, rank, dims[MAX_STORED_RANK], bits;
    uint16_t item_type, vendor;
    uint32_t is_signed; /* how files of before 2020 mark a signed integer */
    uint8_t reserved[72];
} Header;

_Static_assert(sizeof(Header) == 128, "the header is copied as it is");

static const struct {
    const char *name;
    ElementType element;
    ItemType item_type;
} datums[] = {
    {"f32", ELEMENT_FLOAT, ITEM_TYPE_FLOAT},   {"f16", ELEMENT_FLOAT16, ITEM_TYPE_FLOAT},
    {"f64", ELEMENT_DOUBLE, ITEM_TYPE_FLOAT},  {"bool", ELEMENT_BOOL, ITEM_TYPE_BOOL},
    {"i8", ELEMENT_INT8, ITEM_TYPE_SIGNED},    {"u8", ELEMENT_UINT8, ITEM_TYPE_UNSIGNED},
    {"i16", ELEMENT_INT16, ITEM_TYPE_SIGNED},  {"u16", ELEMENT_UINT16, ITEM_TYPE_UNSIGNED},
    {"i32", ELEMENT_INT32, ITEM_TYPE_SIGNED},  {"u32", ELEMENT_UINT32, ITEM_TYPE_UNSIGNED},
    {"i64", ELEMENT_INT64, ITEM_TYPE_SIGNED},  {"u64", ELEMENT_UINT64, ITEM_TYPE_UNSIGNED},
    {"tdim", ELEMENT_INT64, ITEM_TYPE_SIGNED},
};

static int datum_row(ElementType element) {
    for (int row = 0; row < COUNT_OF(datums); row++)
        if (datums[row].element == element)
            return row;
    return -1;
}

const char *datum_name(ElementType element) {
    return datum_row(element) < 0 ? NULL : datums[datum_row(element)].name;
}

ElementType datum_element(const char *name) {
    for (int row = 0; row < COUNT_OF(datums); row++)
        if (!strcasecmp(datums[row].name, name))
            return datums[row].element;
    return ELEMENT_UNKNOWN;
}

static bool holds_blocks(const Header *header) {
    return header->vendor == TRACT_VENDOR && (header->item_type == ITEM_TYPE_BLOCKS ||
                                              header->item_type == ITEM_TYPE_INTERLEAVED_BLOCKS);
}

static ElementType header_element(const Header *header) {
    ItemType type = header->item_type;
    if (header->vendor)
        return holds_blocks(header) ? ELEMENT_FLOAT : ELEMENT_UNKNOWN;
    if (type == ITEM_TYPE_BOOL && header->bits == 1)
        return ELEMENT_BOOL;
    if (type == ITEM_TYPE_QUANTIZED_SIGNED || (type == ITEM_TYPE_UNSIGNED && header->is_signed))
        type = ITEM_TYPE_SIGNED;
    else if (type == ITEM_TYPE_QUANTIZED_UNSIGNED)
        type = ITEM_TYPE_UNSIGNED;
    for (int row = 0; row < COUNT_OF(datums); row++)
        if (datums[row].item_type == type &&
            (uint32_t)element_bits(datums[row].element) == header->bits)
            return datums[row].element;
    return ELEMENT_UNKNOWN;
}

static const Tensor *unpack_bools(const Tensor *packed, uint32_t bits, Arena *arena) {
    Tensor *tensor = tensor_reserve(arena, ELEMENT_BOOL, packed->dims, packed->rank);
    const uint8_t *source = packed->data;
    uint8_t *target = tensor->data;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        target[i] = bits == 1 ? source[i / 8] >> (7 - i % 8) & 1 : source[i] != 0;
    return tensor;
}

/* A block is a float16 scale and 32 numbers of 4 bits, each 8 above what it stands for. */
static const Tensor *unpack_blocks(const Tensor *packed, bool is_interleaved, Arena *arena) {
    Tensor *tensor = tensor_reserve(arena, ELEMENT_FLOAT, packed->dims, packed->rank);
    uint8_t *block = packed->data;
    float *target = tensor->data;
    for (int64_t left = tensor_count(tensor) / BLOCK_LENGTH; left; left--, block += BLOCK_SIZE) {
        double scale = tensor_real(&(Tensor){.element = ELEMENT_FLOAT16, .data = block}, 0);
        for (int i = 0; i < BLOCK_LENGTH; i++) {
            int nibble = is_interleaved ? i : i % 16 * 2 + i / 16;
            *target++ = (float)(scale * ((block[2 + nibble / 2] >> nibble % 2 * 4 & 15) - 8));
        }
    }
    return tensor;
}

static bool read_header(Bytes contents, Header *header, Error *error) {
    if (contents.size < sizeof *header || !bytes_have_prefix(contents, "\x4E\xEF"))
        return error_set(error, "byte 0: it does not begin with the header of a tensor");
    memcpy(header, contents.data, sizeof *header);
    if (header->size != contents.size - sizeof *header)
        return error_set(error, "byte 4: the header promises %u bytes of data, but %zu follow",
                         header->size, contents.size - sizeof *header);
    if (header->rank > MAX_STORED_RANK)
        return error_set(error, "byte 8: the rank %u is above %d", header->rank, MAX_STORED_RANK);
    return header_element(header) ||
           error_set(error, "byte 44: items of type 0x%x and %u bits are not supported",
                     header->item_type, header->bits);
}

const Tensor *data_read(Bytes contents, Arena *arena, Error *error) {
    Header header = {0};
    if (!read_header(contents, &header, error))
        return NULL;
    int64_t dims[MAX_STORED_RANK];
    for (int axis = 0; axis < MAX_STORED_RANK; axis++)
        dims[axis] = header.dims[axis];
    const Tensor *tensor = tensor_wrap(arena, header_element(&header), dims, (int)header.rank,
                                       contents.data + sizeof header);
    int64_t count = tensor_count(tensor);
    bool fits = count <= MAX_ELEMENTS &&
                (holds_blocks(&header)
                     ? count % BLOCK_LENGTH == 0 && count / BLOCK_LENGTH * BLOCK_SIZE == header.size
                     : (count * header.bits + 7) / 8 == header.size);
    if (!fits) {
        Shape shape = tensor_shape(tensor);
        error_set(error, "byte 12: %u bytes are not a tensor of shape %s", header.size,
                  shape_text(&shape, arena));
        return NULL;
    }
    if (holds_blocks(&header))
        return unpack_blocks(tensor, header.item_type == ITEM_TYPE_INTERLEAVED_BLOCKS, arena);
    return tensor->element == ELEMENT_BOOL ? unpack_bools(tensor, header.bits, arena) : tensor;
}

static Bytes pack_bools(const Tensor *tensor, Arena *arena) {
    size_t count = (size_t)tensor_count(tensor);
    uint8_t *packed = arena_allocate(arena, (count + 7) / 8, 1);
    for (size_t i = 0; i < count; i++)
        packed[i / 8] |= (uint8_t)((((const uint8_t *)tensor->data)[i] != 0) << (7 - i % 8));
    return (Bytes){packed, (count + 7) / 8};
}

bool data_write(const Tensor *tensor, Rope *contents, Error *error) {
    int row = datum_row(tensor->element);
    if (tensor->missing)
        return error_set(error, "its weights are absent: %s", tensor->missing);
    if (row < 0)
        return error_set(error, "NNEF has no tensors of %s", element_name(tensor->element));
    bool is_bool = tensor->element == ELEMENT_BOOL;
    Bytes data =
        is_bool ? pack_bools(tensor, contents->arena) : (Bytes){tensor->data, tensor_size(tensor)};
    if (tensor->rank > MAX_STORED_RANK || data.size > UINT32_MAX)
        return error_set(error, "an NNEF variable has at most %d axes and 4 GiB", MAX_STORED_RANK);
    Header *header = ARENA_NEW(contents->arena, Header);
    *header = (Header){{0x4E, 0xEF},
                       {1, 0},
                       (uint32_t)data.size,
                       (uint32_t)tensor->rank,
                       .bits = is_bool ? 1 : (uint32_t)element_bits(tensor->element),
                       .item_type = datums[row].item_type};
    for (int axis = 0; axis < tensor->rank; axis++)
        header->dims[axis] = (uint32_t)tensor->dims[axis];
    rope_append(contents, header, sizeof *header);
    rope_append(contents, data.data, data.size);
    return true;
}
