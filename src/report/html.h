/* Names from a model as HTML. */
#pragma once

#include "base/arena.h"

/* The printable string, safe as the text of an element or as a quoted attribute. */
const char *html_text(const char *string, Arena *arena);
