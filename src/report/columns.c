#include "report/columns.h"

#include "base/integer.h"

#include <string.h>

enum { WIDEST_COLUMN = 48, GAP = 2 };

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

void columns_print(const Columns *columns, Text *text) {
    int count = (int)strlen(columns->alignment);
    int64_t *widths = ARENA_ARRAY(columns->arena, int64_t, count);
    for (int i = 0; i < columns->cells.count; i++) {
        int width = width_of(columns->cells.items[i]);
        if (width <= WIDEST_COLUMN)
            widths[i % count] = integer_max(widths[i % count], width);
    }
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
