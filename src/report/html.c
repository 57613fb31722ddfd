#include "report/html.h"

#include "base/text.h"

#include <string.h>

const char *html_text(const char *string, Arena *arena) {
    Text text = {.arena = arena};
    for (const char *rest = string_printable(arena, string); *rest;) {
        size_t plain = strcspn(rest, "&<>\"'");
        text_append_bytes(&text, rest, plain);
        rest += plain;
        if (*rest)
            text_format(&text, "&#%d;", *rest++);
    }
    return text_string(&text);
}
