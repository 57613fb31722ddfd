/* Finding what a mistyped name was meant to be. */
#pragma once

#include "base/arena.h"

/* `(Suggestion){.typed = name}` has seen no candidate. */
typedef struct Suggestion {
    const char *typed;
    const char *best; /* NULL until one is near enough */
    int distance;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *candidate);

/* For the end of a message: `; did you mean "BEST"?`, or "" if nothing was near. */
const char *suggestion_text(const Suggestion *suggestion, Arena *arena);
