/* Names and numbers from a model as harmless C. */
#pragma once

#include "base/table.h"
#include "graph/element.h"

#include <stdint.h>

bool name_is_identifier(const char *name);

/* Only lower-case letters, digits and single underscores, and not too long. It may be empty or
 * start with a digit. */
const char *name_lower(const char *name, Arena *arena);

/* Of what is an identifier already. */
const char *name_upper(const char *name, Arena *arena);

/* name_lower, with a number after it if `taken` has it, to which it is added. */
const char *name_unique(const char *name, Table *taken);

/* Text that cannot end or continue a comment or a string. `name` may be NULL. */
const char *name_in_comment(const char *name, Arena *arena);

const char *real_literal(double real, ElementType element, Arena *arena);
const char *integer_literal(int64_t integer, ElementType element, Arena *arena);
