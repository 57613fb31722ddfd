/* From a lowered graph to a program. */
#pragma once

#include "export/fusion.h"
#include "export/program.h"

/* Whether a node of constant shapes can be translated as it is. */
bool node_translates(const Node *node, Arena *arena);

bool node_reduces(const Node *node);

/* Its stages are in the graph's order, and its arrays have no place yet. */
Program *model_translate(const Model *model, const Library *library, bool shares_joins,
                         Arena *arena);

typedef struct Translator {
    Program *program;
    Pool *pool;
    const Library *library;
    const Storage *storage;
    const Scalar **definitions; /* for each value by id, in terms of the loops along its axes */
    const Scalar **places;      /* where a stored one goes, likewise */
    const char **operators;     /* of the nodes that are fused into a definition */
} Translator;

/* The element of a value at an index for each of its axes. */
const Scalar *translator_read(Translator *translator, const Value *value, const Dim *index);

/* The array of a plain value that is about to be written, which readers will then load from. */
Array *translator_open(Translator *translator, const Value *value);

/* One element of an output of any node but a Concat, a recurrent cell or a call. In define.c. */
const Scalar *translator_define(Translator *translator, const Node *node, int output);

/* In recurrent.c. */
void translator_add_recurrent(Translator *translator, const Node *node);
