/* What may reach a terminal as it is. */
#pragma once

#include <stddef.h>

/* How many bytes at the start of `string` are valid UTF-8 without a control character, nor one
 * that breaks the line or turns its direction. */
size_t printable_span(const char *string);
