/* What all pages share. They load nothing, and names from a model stay text in them. */
#pragma once

#include "base/text.h"

/* The printable string, safe as the text of an element or as a quoted attribute. */
const char *html_text(const char *string, Arena *arena);

/* Starts a page with the common style and a heading. The title is plain text. */
void html_begin(Text *html, const char *title);

/* Adds JSON for a script to read from the element "data". */
void html_add_data(Text *html, const char *json);
