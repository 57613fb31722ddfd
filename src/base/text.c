#include "base/text.h"

#include "base/printable.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { QUOTED_END = 200 };

static char *extend(Text *text, size_t size) {
    if (text->size + size >= text->capacity) {
        size_t capacity = text->size + size + text->capacity + 16;
        char *larger = arena_reserve(text->arena, capacity, 1);
        text->data = text->size ? memcpy(larger, text->data, text->size) : larger;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_append_bytes(Text *text, const void *bytes, size_t size) {
    char *end = extend(text, size);
    if (size)
        memcpy(end, bytes, size);
}

void text_append(Text *text, const char *string) {
    text_append_bytes(text, string, strlen(string));
}

void text_format_list(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = vsnprintf(NULL, 0, format, arguments);
    vsnprintf(extend(text, size), size + 1, format, again);
    va_end(again);
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_format_list(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}

char *string_from_bytes(Arena *arena, const void *bytes, size_t size) {
    Text text = {.arena = arena};
    text_append_bytes(&text, bytes, size);
    return text.data;
}

char *string_copy(Arena *arena, const char *string) {
    return string_from_bytes(arena, string, strlen(string));
}

char *string_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

bool string_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

int string_position_among(const char *word, const char *choices) {
    size_t length = strlen(word);
    for (int position = 0;; position++) {
        size_t span = strcspn(choices, "|");
        if (span == length && !strncmp(word, choices, length))
            return position;
        if (!choices[span])
            return -1;
        choices += span + 1;
    }
}

bool string_has_suffix(const char *string, const char *suffix) {
    size_t length = strlen(string);
    size_t tail = strlen(suffix);
    return length >= tail && strcasecmp(string + length - tail, suffix) == 0;
}

const char *string_printable(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    while (*string) {
        size_t span = printable_span(string);
        text_append_bytes(&text, string, span);
        string += span;
        if (*string)
            text_format(&text, "\\x%02x", (unsigned char)*string++);
    }
    return text_string(&text);
}

/* The middle of a very long name is left out, so that a message keeps room for its cause. */
const char *string_quote(Arena *arena, const char *string) {
    size_t length = strlen(string);
    if (length > (size_t)2 * QUOTED_END)
        string =
            string_format(arena, "%.*s...%s", QUOTED_END, string, string + length - QUOTED_END);
    return string_format(arena, "\"%s\"", string_printable(arena, string));
}
