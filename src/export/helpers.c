#include "export/spelling.h"

#include <string.h>

/* In the text, $ is the type, and @ the suffix that libm's functions have for it. */
static const struct {
    const char *name;
    unsigned classes;
    const char *comment, *parameters, *body;
} definitions[] = {
    {"min", CLASS_REAL, NULL, "$ a, $ b", "return b < a || b != b ? b : a;"},
    {"max", CLASS_REAL, NULL, "$ a, $ b", "return b > a || b != b ? b : a;"},
    {"min", CLASS_INTEGER, NULL, "$ a, $ b", "return b < a ? b : a;"},
    {"max", CLASS_INTEGER, NULL, "$ a, $ b", "return b > a ? b : a;"},
    {"sigmoid", CLASS_REAL, NULL, "$ x", "return 1 / (1 + exp@(-x));"},
    {"modulo", CLASS_REAL, "With the sign of b.", "$ a, $ b",
     "$ rest = fmod@(a, b);\n    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;"},
    {"modulo", CLASS_SIGNED, "With the sign of b.", "$ a, $ b",
     "$ rest = b == 0 || b == -1 ? 0 : a % b;\n    return rest != 0 && (rest < 0) != (b < 0) ? "
     "rest + b : rest;"},
    {"modulo", CLASS_UNSIGNED, NULL, "$ a, $ b", "return b == 0 ? 0 : a % b;"},
    {"remainder", CLASS_SIGNED, NULL, "$ a, $ b", "return b == 0 || b == -1 ? 0 : a % b;"},
    {"remainder", CLASS_UNSIGNED, NULL, "$ a, $ b", "return b == 0 ? 0 : a % b;"},
    {"divide", CLASS_SIGNED, NULL, "$ a, $ b",
     "return b == 0 ? 0 : b == -1 ? ($)(0 - (uint64_t)a) : a / b;"},
    {"divide", CLASS_UNSIGNED, NULL, "$ a, $ b", "return b == 0 ? 0 : a / b;"},
    {"floor_divide", CLASS_SIGNED, NULL, "$ a, $ b", "return a / b - (a % b < 0);"},
    {"abs", CLASS_INTEGER, NULL, "$ x", "return x > 0 ? x : 0 - x;"},
    {"power", CLASS_INTEGER, NULL, "$ base, int64_t exponent",
     "uint64_t result = exponent >= 0 || base == 1 || base == ($)-1, square = (uint64_t)base;\n"
     "    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)\n"
     "        result *= rest & 1 ? square : 1;\n    return ($)result;"},
    {"shift_left", CLASS_INTEGER, NULL, "$ x, uint64_t bits",
     "return bits < 64 ? ($)((uint64_t)x << bits) : 0;"},
    {"shift_right", CLASS_SIGNED, NULL, "$ x, uint64_t bits",
     "return ($)((int64_t)x >> (bits < 63 ? bits : 63));"},
    {"shift_right", CLASS_UNSIGNED, NULL, "$ x, uint64_t bits",
     "return bits < 64 ? ($)((uint64_t)x >> bits) : 0;"},
    {"rescale", CLASS_SIGNED, "x / 2^bits, with halves rounded to even.", "int64_t x, int bits",
     "return ($)((x + (((int64_t)1 << (bits - 1)) - 1) + ((x >> bits) & 1)) >> bits);"},
    {"pick", CLASS_SIGNED, "Counts a negative index from the end, and keeps any index inside.",
     "int64_t index, $ size",
     "index += index < 0 ? size : 0;\n    return index < 0 ? 0 : index < size ? ($)index : size - "
     "1;"},
};

static void append_for_type(Text *text, const char *template, ElementType element) {
    for (const char *c = template; *c; c++) {
        if (*c == '$')
            text_append(text, element_c_type(element));
        else if (*c == '@')
            text_append(text, element == ELEMENT_FLOAT ? "f" : "");
        else
            text_append_bytes(text, c, 1);
    }
}

const char *helper_use(Helpers *helpers, const char *name, ElementType element) {
    Arena *arena = helpers->text.arena;
    for (int i = 0; i < COUNT_OF(definitions); i++) {
        if (strcmp(definitions[i].name, name) != 0 || !element_is(element, definitions[i].classes))
            continue;
        const char *full = string_format(arena, "%s_%s", name, element_name(element));
        if (table_get_name(&helpers->defined, full))
            return full;
        *table_name_slot(&helpers->defined, full) = helpers;
        if (definitions[i].comment)
            text_format(&helpers->text, "/* %s */\n", definitions[i].comment);
        append_for_type(&helpers->text,
                        string_format(arena, "static inline $ %s(%s) {\n    %s\n}\n\n", full,
                                      definitions[i].parameters, definitions[i].body),
                        element);
        return full;
    }
    return NULL;
}
