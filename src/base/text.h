/* Strings and growing buffers in an arena. */
#pragma once

#include "base/arena.h"

typedef struct Text {
    Arena *arena; /* `(Text){.arena = arena}` is empty */
    char *data;   /* NULL until something is appended; then always followed by a zero byte */
    size_t size, capacity;
} Text;

void text_append(Text *text, const char *string);
void text_append_bytes(Text *text, const void *bytes, size_t size);
PRINTF_LIKE(2) void text_format(Text *text, const char *format, ...);
void text_format_list(Text *text, const char *format, va_list arguments);
const char *text_string(const Text *text);

char *string_copy(Arena *arena, const char *string);
char *string_from_bytes(Arena *arena, const void *bytes, size_t size);
PRINTF_LIKE(2) char *string_format(Arena *arena, const char *format, ...);
bool string_equal(const char *a, const char *b);

/* Which of `choices`, written as "link|bus", the word is; -1 for none. */
int string_position_among(const char *word, const char *choices);

/* Whatever the case of either, as befits a file's extension. */
bool string_has_suffix(const char *string, const char *suffix);

/* The string with control characters and invalid UTF-8 spelled as \xNN, so that a name from a
 * model is only text to a terminal or a JSON reader. */
const char *string_printable(Arena *arena, const char *string);

/* The printable string between double quotes, as messages show a name. */
const char *string_quote(Arena *arena, const char *string);
