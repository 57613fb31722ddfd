#include "base/suggestion.h"

#include "base/integer.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 128, MOST_EDITS = 3 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int rows[3][LONGEST_NAME + 1] = {0};
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            int64_t least = integer_min(above[j - 1] + !same_letter(a[i - 1], b[j - 1]),
                                        integer_min(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = integer_min(least, rows[(i + 1) % 3][j - 2] + 1);
            row[j] = (int)least;
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    int typed_length = (int)strnlen(suggestion->typed, LONGEST_NAME);
    int length = (int)strnlen(candidate, LONGEST_NAME);
    int allowed = (int)integer_clamp((typed_length + 1) / 3, 1, MOST_EDITS);
    int distance = MOST_EDITS + 1;
    if (abs(length - typed_length) <= allowed)
        distance = edit_distance(suggestion->typed, typed_length, candidate, length);
    bool is_part = typed_length >= 3 && strstr(candidate, suggestion->typed);
    if ((distance <= allowed || is_part) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(const Suggestion *suggestion, Arena *arena) {
    if (!suggestion->best)
        return "";
    return string_format(arena, "; did you mean %s?", string_quote(arena, suggestion->best));
}
