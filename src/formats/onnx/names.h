/* The names that values get in a file: each unique among those that its graph can see, and the
 * value's own wherever that is possible. */
#pragma once

#include "graph/model.h"

typedef struct Namer {
    Arena *arena;
    const char **names; /* by value id */
    Table wanted;       /* every name that the model or a new name uses, with its last suffix */
} Namer;

typedef struct NameScope {
    const struct NameScope *outer;
    Table taken;
    const char **ports; /* where one differs from its value's name, an Identity must join them */
} NameScope;

Namer namer_create(const Model *model, Arena *arena);

/* Names the values and outputs of a graph, after those of the graphs around it. */
NameScope namer_open_scope(Namer *namer, const Graph *graph, const NameScope *outer);

/* "" for an omitted input or output. */
const char *namer_name(const Namer *namer, const Value *value);

/* The stem with a number that makes it new to the whole model. */
const char *namer_invent(Namer *namer, const char *stem);
