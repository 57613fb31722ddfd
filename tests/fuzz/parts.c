#include "fuzz/parts.h"

#include "base/text.h"

static const char separator[] = "\n=== ";

Parts parts_split(Bytes contents, Arena *arena) {
    Parts parts = {0};
    const char *name = "";
    for (;;) {
        const uint8_t *next = memmem(contents.data, contents.size, separator, strlen(separator));
        size_t size = next ? (size_t)(next - contents.data) : contents.size;
        /* A copy, so that a sanitizer sees a read past its end. */
        LIST_PUSH(arena, &parts, (Part){name, {arena_copy(arena, contents.data, size, 1), size}});
        if (!next)
            return parts;
        contents = bytes_skip(contents, size + strlen(separator));
        const uint8_t *end = memchr(contents.data, '\n', contents.size);
        size = end ? (size_t)(end - contents.data) : contents.size;
        name = string_from_bytes(arena, contents.data, size);
        contents = bytes_skip(contents, size + (end != NULL));
    }
}

Bytes parts_join(const Parts *parts, Arena *arena) {
    Text text = {.arena = arena};
    LIST_EACH (part, parts) {
        if (part > parts->items)
            text_format(&text, "%s%s\n", separator, part->name);
        text_append_bytes(&text, part->contents.data, part->contents.size);
    }
    return (Bytes){(const uint8_t *)text.data, text.size};
}

const Bytes *parts_find(const Parts *parts, const char *name) {
    LIST_EACH (part, parts)
        if (string_equal(part->name, name))
            return &part->contents;
    return NULL;
}
