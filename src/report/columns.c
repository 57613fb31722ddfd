#include "report/columns.h"

#include "base/integer.h"

#include <string.h>

enum { USUAL_WIDTH = 48, GAP = 2 };

void columns_add(Columns *columns, const char *const *cells) {
    for (int i = 0; columns->alignment[i]; i++)
        LIST_PUSH(columns->arena, &columns->cells, cells[i]);
}

/* In characters of UTF-8. */
static int width_of(const char *cell) {
    int width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xC0) != 0x80;
    return width;
}

/* A cell far wider than the rest of its column overflows it, and does not widen every row. */
static int64_t column_width(const Columns *columns, int column, int count) {
    int64_t total = 0, rows = 0, widest = 0;
    for (int i = column; i < columns->cells.count; i += count, rows++)
        total += width_of(columns->cells.items[i]);
    for (int i = column; i < columns->cells.count; i += count) {
        int64_t width = width_of(columns->cells.items[i]);
        if (width <= USUAL_WIDTH || width * rows <= 2 * total)
            widest = integer_max(widest, width);
    }
    return widest;
}

void columns_print(const Columns *columns, Text *text) {
    int count = (int)strlen(columns->alignment);
    int64_t *widths = ARENA_ARRAY(columns->arena, int64_t, count);
    for (int column = 0; column < count; column++)
        widths[column] = column_width(columns, column, count);
    for (int row = 0; row < columns->cells.count; row += count) {
        int owed = 0; /* spaces, written only if a cell follows */
        for (int column = 0; column < count; column++) {
            const char *cell = columns->cells.items[row + column];
            int padding = (int)integer_max(widths[column] - width_of(cell), 0);
            int before = columns->alignment[column] == 'r' ? padding : 0;
            owed += before;
            if (*cell) {
                text_format(text, "%*s%s", owed, "", cell);
                owed = 0;
            }
            owed += padding - before + GAP;
        }
        text_append(text, "\n");
    }
}
