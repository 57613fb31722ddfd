#include "formats/numpy/numpy.h"

#include "base/bytes.h"
#include "base/integer.h"
#include "base/text.h"
#include "formats/numpy/unicode.h"
#include "graph/inference.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = 6, HEADER_ALIGNMENT = 64, MAX_EMPTY_STRINGS = 1 << 24 };

/* NumPy saves ml_dtypes' bfloat16 as two plain bytes. */
static const struct {
    const char *code;
    ElementType element;
} dtypes[] = {
    {"f4", ELEMENT_FLOAT},     {"f8", ELEMENT_DOUBLE},      {"f2", ELEMENT_FLOAT16},
    {"i1", ELEMENT_INT8},      {"i2", ELEMENT_INT16},       {"i4", ELEMENT_INT32},
    {"i8", ELEMENT_INT64},     {"u1", ELEMENT_UINT8},       {"u2", ELEMENT_UINT16},
    {"u4", ELEMENT_UINT32},    {"u8", ELEMENT_UINT64},      {"b1", ELEMENT_BOOL},
    {"c8", ELEMENT_COMPLEX64}, {"c16", ELEMENT_COMPLEX128}, {"V2", ELEMENT_BFLOAT16},
};

typedef struct Header {
    Tensor tensor;
    char kind;
    size_t item_size;
    bool is_big_endian, is_fortran;
} Header;

bool npy_recognise(Bytes contents) {
    return bytes_have_prefix(contents, MAGIC);
}

/* The text of a key's value in the header, which is a Python dict; "" if it has none. */
static const char *find_value(const char *header, const char *key) {
    const char *place = strstr(header, key);
    return place ? place + strlen(key) + strspn(place + strlen(key), "'\": ") : "";
}

static bool parse_dtype(const char *text, Header *header, Arena *arena, Error *error) {
    if (text[0] == '[')
        return error_set(error, "structured arrays are not supported");
    header->is_big_endian = text[0] == '>';
    text += strspn(text, "<>|=");
    const char *code = string_from_bytes(arena, text, strcspn(text, "'\""));
    header->kind = code[0];
    if (header->kind == 'O') {
        error_set(error, "it holds pickled Python objects, which are never read");
        return error_note(error, "save arrays of numbers, or of strings with .astype(str)");
    }
    for (int row = 0; row < COUNT_OF(dtypes); row++)
        if (string_equal(code, dtypes[row].code))
            header->tensor.element = dtypes[row].element;
    if (header->kind == 'U' || header->kind == 'S')
        header->tensor.element = ELEMENT_STRING;
    if (!header->tensor.element)
        return error_set(error, "the dtype %s is not supported", string_quote(arena, code));
    header->item_size = (size_t)integer_clamp(strtoll(code + 1, NULL, 10), 0, INT32_MAX);
    header->item_size *= header->kind == 'U' ? 4 : 1;
    return true;
}

static bool parse_shape(const char *text, Tensor *tensor, Arena *arena, Error *error) {
    Shape shape = {0};
    if (*text++ != '(')
        return error_set(error, "its header gives no shape");
    for (text += strspn(text, " "); *text != ')'; text += strspn(text, "L, ")) {
        char *end = NULL;
        shape_append(&shape, dim_of(strtoll(text, &end, 10)));
        if (end == text)
            return error_set(error, "the shape in its header is damaged");
        text = end;
    }
    if (!shape_check_limits(&shape, arena, error))
        return false;
    for (; tensor->rank < shape.rank; tensor->rank++)
        tensor->dims[tensor->rank] = shape.dims[tensor->rank].constant;
    return true;
}

/* Leaves the data in `*contents`. */
static bool parse_header(Bytes *contents, Header *header, Arena *arena, Error *error) {
    if (!npy_recognise(*contents))
        return error_set(error, "not a NumPy array");
    size_t start = MAGIC_SIZE + 2;
    size_t width = contents->size > start && contents->data[MAGIC_SIZE] > 1 ? 4 : 2;
    uint32_t length = 0;
    if (contents->size >= start + width)
        memcpy(&length, contents->data + start, width);
    if (contents->size < start + width + length)
        return error_set(error, "the array is truncated in its header");
    const char *text = string_from_bytes(arena, contents->data + start + width, length);
    *contents = bytes_skip(*contents, start + width + length);
    header->is_fortran = find_value(text, "fortran_order")[0] == 'T';
    return parse_dtype(find_value(text, "descr"), header, arena, error) &&
           parse_shape(find_value(text, "shape"), &header->tensor, arena, error);
}

/* A row-major copy of items whose first axis varies fastest. */
static uint8_t *from_fortran_order(const Header *header, const uint8_t *source, Arena *arena) {
    const Tensor *tensor = &header->tensor;
    int64_t count = tensor_count(tensor);
    uint8_t *items = arena_reserve(arena, (size_t)count, header->item_size);
    for (int64_t position = 0; position < count; position++) {
        int64_t rest = position;
        int64_t target = 0;
        for (int axis = 0; axis < tensor->rank; axis++) {
            target = target * tensor->dims[axis] + rest % tensor->dims[axis];
            rest /= tensor->dims[axis];
        }
        memcpy(items + target * header->item_size, source + position * header->item_size,
               header->item_size);
    }
    return items;
}

static uint8_t *from_big_endian(const Header *header, Bytes source, Arena *arena) {
    size_t width = header->kind == 'U'   ? 4
                   : header->kind == 'S' ? 1
                   : header->kind == 'c' ? header->item_size / 2
                                         : header->item_size;
    uint8_t *swapped = arena_reserve(arena, source.size, 1);
    for (size_t position = 0; position < source.size; position++)
        swapped[position] = source.data[position ^ (width - 1)];
    return swapped;
}

/* Strings have one width, and are padded with zeros. */
static Bytes *read_strings(const Header *header, const uint8_t *items, Arena *arena) {
    int64_t count = tensor_count(&header->tensor);
    Bytes *strings = ARENA_ARRAY(arena, Bytes, count);
    for (int64_t position = 0; position < count; position++) {
        Bytes string = {items + position * header->item_size, header->item_size};
        if (header->kind == 'U')
            string = utf8_from_utf32(string, arena);
        while (string.size && !string.data[string.size - 1])
            string.size--;
        strings[position] = string;
    }
    return strings;
}

const Tensor *npy_read(Bytes contents, Arena *arena, Error *error) {
    Header header = {0};
    if (!parse_header(&contents, &header, arena, error))
        return NULL;
    int64_t count = tensor_count(&header.tensor);
    size_t size = (size_t)integer_multiply(count, (int64_t)header.item_size);
    if (size > contents.size || (!header.item_size && count > MAX_EMPTY_STRINGS)) {
        error_set(error, "the array is truncated: %" PRId64 " elements, but only %zu bytes", count,
                  contents.size);
        return NULL;
    }
    const uint8_t *items = contents.data;
    if (header.is_big_endian)
        items = from_big_endian(&header, (Bytes){items, size}, arena);
    if (header.is_fortran)
        items = from_fortran_order(&header, items, arena);
    const Tensor *tensor = &header.tensor;
    return tensor_wrap(arena, tensor->element, tensor->dims, tensor->rank,
                       tensor->element == ELEMENT_STRING
                           ? (const void *)read_strings(&header, items, arena)
                           : items);
}

/* Returns the dtype. */
static const char *spell_strings(const Tensor *tensor, Bytes *data, Arena *arena) {
    int64_t count = tensor_count(tensor);
    Bytes *wide = ARENA_ARRAY(arena, Bytes, count);
    size_t width = 4;
    for (int64_t position = 0; position < count; position++) {
        wide[position] = utf32_from_utf8(((const Bytes *)tensor->data)[position], arena);
        width = wide[position].size > width ? wide[position].size : width;
    }
    uint8_t *items = arena_allocate(arena, (size_t)count, width);
    for (int64_t position = 0; position < count; position++)
        memcpy(items + position * width, wide[position].data, wide[position].size);
    *data = (Bytes){items, (size_t)count * width};
    return string_format(arena, "<U%zu", width / 4);
}

static const char *spell_numbers(const Tensor *tensor, Bytes *data, Arena *arena) {
    if (tensor->element >= ELEMENT_BFLOAT16)
        tensor = tensor_convert(arena, tensor,
                                element_is(tensor->element, CLASS_REAL)     ? ELEMENT_FLOAT
                                : element_is(tensor->element, CLASS_SIGNED) ? ELEMENT_INT8
                                                                            : ELEMENT_UINT8);
    int row = 0;
    while (dtypes[row].element != tensor->element)
        row++;
    *data = (Bytes){tensor->data, tensor_size(tensor)};
    return string_format(arena, "%c%s", element_bits(tensor->element) == 8 ? '|' : '<',
                         dtypes[row].code);
}

bool npy_write(const Tensor *tensor, Rope *contents, Error *error) {
    if (tensor->container != CONTAINER_TENSOR)
        return error_set(error, "a .npy file holds one tensor; use .npz or .pb for this value");
    Bytes data = {0};
    const char *dtype = tensor->element == ELEMENT_STRING
                            ? spell_strings(tensor, &data, contents->arena)
                            : spell_numbers(tensor, &data, contents->arena);
    Text header = {.arena = contents->arena};
    text_append_bytes(&header, MAGIC "\1\0\0\0", MAGIC_SIZE + 4);
    text_format(&header, "{'descr': '%s', 'fortran_order': False, 'shape': (", dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&header, "%" PRId64 ", ", tensor->dims[axis]);
    text_append(&header, ")}");
    text_format(&header, "%*s", (int)(HEADER_ALIGNMENT - header.size % HEADER_ALIGNMENT), "\n");
    uint16_t length = (uint16_t)(header.size - MAGIC_SIZE - 4);
    memcpy(header.data + MAGIC_SIZE + 2, &length, sizeof length);
    rope_append(contents, header.data, header.size);
    rope_append(contents, data.data, data.size);
    return true;
}
