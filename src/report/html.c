#include "report/html.h"

#include <string.h>

extern const char asset_page_css[];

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

void html_begin(Text *html, const char *title) {
    title = html_text(title, html->arena);
    text_format(html,
                "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
                "<meta name=viewport content='width=device-width'>\n"
                "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
                "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                "<title>%s</title>\n<style>%s</style>\n<h1>%s</h1>\n",
                title, asset_page_css, title);
}

void html_add_data(Text *html, const char *json) {
    text_append(html, "<script id=data type=application/json>");
    /* Only a < can end the element, and in JSON it is always inside a string. */
    for (const char *sign = NULL; (sign = strchr(json, '<')); json = sign + 1) {
        text_append_bytes(html, json, (size_t)(sign - json));
        text_append(html, "\\u003c");
    }
    text_format(html, "%s</script>\n", json);
}
