#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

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

/* The length of the character at `bytes`, or 0 if it is a control or not valid UTF-8. */
static int printable_length(const unsigned char *bytes) {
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
    return code >= lowest[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

const char *string_printable(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        int length = printable_length(at);
        if (length)
            text_append_bytes(&text, at, length);
        else
            text_format(&text, "\\x%02x", *at);
        at += length ? length : 1;
    }
    return text_string(&text);
}

const char *string_quote(Arena *arena, const char *string) {
    return string_format(arena, "\"%s\"", string_printable(arena, string));
}
