/* Indices and scalar expressions as C. */
#pragma once

#include "base/text.h"
#include "export/nest.h"

/* The small functions that the code calls, each written once and only if it is needed. */
typedef struct Helpers {
    Table defined;
    Text text;
} Helpers;

/* Returns the name of helper `name` for this type, or NULL if there is no such helper. */
const char *helper_use(Helpers *helpers, const char *name, ElementType element);

/* An argument of a step's function. */
typedef struct Parameter {
    Array *array;
    const char *name;
} Parameter;

/* What names mean inside one function. */
typedef struct Speller {
    Arena *arena;
    Helpers *helpers;
    bool uses_line;
    const char *loops[MAX_LOOPS + 2];
    LIST(Parameter) parameters;
    int input_count, constant_count;
    Table names;  /* of scalars that a variable holds */
    Table picks;  /* from a symbol's terms to the index that it stands for */
    Table tables; /* from the entries of an index's look-up to their array */
} Speller;

const char *spell_index(Speller *speller, Dim index);
const char *spell_scalar(Speller *speller, const Scalar *scalar);

/* `total` with one more term, as an assignment. */
const char *spell_accumulation(Speller *speller, const Scalar *reduction, const char *total);
