#include "base/printable.h"

#include <stdbool.h>

static bool moves_text(unsigned code) {
    return (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

/* The length of the character at `bytes`, or 0 if it is not printable. */
static int character_length(const unsigned char *bytes) {
    static const unsigned lowest[] = {[2] = 0xA0, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
        return bytes[0] >= ' ' && bytes[0] <= '~';
    int length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    unsigned code = bytes[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = code >= 0xD800 && code < 0xE000;
    return code >= lowest[length] && code <= 0x10FFFF && !surrogate && !moves_text(code) ? length
                                                                                         : 0;
}

size_t printable_span(const char *string) {
    size_t span = 0;
    for (int length = 0; (length = character_length((const unsigned char *)string + span));)
        span += (size_t)length;
    return span;
}
