/* Inputs that hold several files. A line "=== NAME" begins each, and what comes before the first
 * such line has the name "". */
#pragma once

#include "base/bytes.h"
#include "base/random.h"

typedef struct Part {
    const char *name;
    Bytes contents;
} Part;

typedef LIST(Part) Parts;

/* There is always the nameless one, which comes first. */
Parts parts_split(Bytes contents, Arena *arena);
Bytes parts_join(const Parts *parts, Arena *arena);

/* NULL if there is none. */
const Bytes *parts_find(const Parts *parts, const char *name);
