#include "export/names.h"

#include "base/decimal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LONGEST_IDENTIFIER = 32, LONGEST_COMMENT = 72 };

/* Those of ctype.h depend on the locale. */
static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_letter_or_digit(char c) {
    return is_letter(c) || (c >= '0' && c <= '9');
}

bool name_is_identifier(const char *name) {
    const char *end = name;
    while (is_letter_or_digit(*end) || *end == '_')
        end++;
    return is_letter(*name) && !*end && end - name <= LONGEST_IDENTIFIER;
}

const char *name_lower(const char *name, Arena *arena) {
    char *result = ARENA_ARRAY(arena, char, LONGEST_IDENTIFIER + 2), *end = result;
    for (bool has_gap = false; *name && end - result < LONGEST_IDENTIFIER; name++) {
        if (has_gap && is_letter_or_digit(*name) && end > result)
            *end++ = '_';
        has_gap = !is_letter_or_digit(*name);
        if (!has_gap)
            *end++ = (char)(*name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
    }
    return result;
}

const char *name_upper(const char *name, Arena *arena) {
    char *result = string_copy(arena, name);
    for (char *c = result; *c; c++)
        *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    return result;
}

const char *name_unique(const char *name, Table *taken) {
    const char *stem = name_lower(name, taken->arena), *unique = *stem ? stem : "0";
    for (size_t number = taken->count; table_get_name(taken, unique); number++)
        unique = string_format(taken->arena, "%s_%zu", stem, number);
    *table_name_slot(taken, unique) = taken;
    return unique;
}

const char *name_in_comment(const char *name, Arena *arena) {
    char *result =
        string_from_bytes(arena, name ? name : "", name ? strnlen(name, LONGEST_COMMENT) : 0);
    for (char *c = result; *c; c++)
        if (*c < ' ' || *c > '~' || strchr("*?\\\"", *c))
            *c = '_';
    return result;
}

const char *real_literal(double real, ElementType element, Arena *arena) {
    if (!isfinite(real))
        return isnan(real) ? "NAN" : real > 0 ? "INFINITY" : "-INFINITY";
    Text text = {.arena = arena};
    decimal_append(&text, real, element == ELEMENT_FLOAT ? PRECISION_FLOAT : PRECISION_DOUBLE);
    text_append(&text, element == ELEMENT_FLOAT ? "f" : "");
    return text_string(&text);
}

const char *integer_literal(int64_t integer, ElementType element, Arena *arena) {
    if (element == ELEMENT_UINT32 || element == ELEMENT_UINT64)
        return string_format(arena, "%" PRIu64 "u", (uint64_t)integer);
    if (integer == INT64_MIN || integer == INT32_MIN)
        return integer == INT64_MIN ? "INT64_MIN" : "INT32_MIN";
    return string_format(arena, "%" PRId64, integer);
}
