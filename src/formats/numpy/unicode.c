#include "formats/numpy/unicode.h"

#include <string.h>

enum { REPLACEMENT = 0xFFFD, LAST_CODE_POINT = 0x10FFFF };

Bytes utf8_from_utf32(Bytes wide, Arena *arena) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    uint8_t *narrow = arena_reserve(arena, wide.size, 1);
    size_t size = 0;
    for (size_t position = 0; position < wide.size; position += sizeof(uint32_t)) {
        uint32_t code = 0;
        memcpy(&code, wide.data + position, sizeof code);
        code = code > LAST_CODE_POINT ? REPLACEMENT : code;
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        narrow[size++] = (uint8_t)(leads[following] | code >> 6 * following);
        while (following--)
            narrow[size++] = (uint8_t)(0x80 | (code >> 6 * following & 0x3F));
    }
    return (Bytes){narrow, size};
}

Bytes utf32_from_utf8(Bytes narrow, Arena *arena) {
    uint32_t *wide = arena_reserve(arena, narrow.size, sizeof *wide);
    size_t count = 0;
    for (size_t position = 0; position < narrow.size;) {
        uint8_t lead = narrow.data[position++];
        int following = (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
        uint32_t code = following ? lead & 0x3FU >> following : lead < 0x80 ? lead : REPLACEMENT;
        for (; following && position < narrow.size && narrow.data[position] >> 6 == 2; following--)
            code = code << 6 | (narrow.data[position++] & 0x3F);
        wide[count++] = following || code > LAST_CODE_POINT ? REPLACEMENT : code;
    }
    return (Bytes){(const uint8_t *)wide, count * sizeof *wide};
}
