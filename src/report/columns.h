/* Text in aligned columns. */
#pragma once

#include "base/list.h"
#include "base/text.h"

typedef struct Columns {
    Arena *arena;
    const char *alignment; /* a letter for each column: l for left, r for right */
    LIST(const char *) cells;
} Columns;

/* Adds a row with a cell for each column. The cells are borrowed, and must be printable. */
void columns_add(Columns *columns, const char *const *cells);
#define COLUMNS_ADD(columns, ...) columns_add(columns, (const char *const[]){__VA_ARGS__})

/* A very long cell pushes its own row aside rather than widening its column. */
void columns_print(const Columns *columns, Text *text);
