#include "formats/nnef/names.h"

#include "base/bytes.h"

#include <stdlib.h>

/* With a suffix and ".dat" it still fits the name field of a plain tar header. */
enum { LONGEST_STEM = 80 };

static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";

static const char keywords[] =
    "version|extension|graph|fragment|tensor|integer|scalar|logical|string|for|in|if|else|yield|"
    "length_of|shape_of|range_of";

static bool is_identifier_character(char character) {
    return strchr(letters, character) || (character >= '0' && character <= '9');
}

/* tract takes an identifier that begins like a literal for that literal. */
static bool needs_prefix(const char *stem) {
    Bytes bytes = bytes_of_string(stem);
    return !*stem || !strchr(letters, *stem) || string_position_among(stem, keywords) >= 0 ||
           bytes_have_prefix(bytes, "inf") || bytes_have_prefix(bytes, "true") ||
           bytes_have_prefix(bytes, "false");
}

static void **slot_in_any_case(Table *taken, const char *identifier) {
    char key[2 * LONGEST_STEM];
    size_t size = strlen(identifier);
    for (size_t i = 0; i < size; i++)
        key[i] = (char)(identifier[i] | 0x20);
    return table_slot(taken, key, size);
}

const char *identifier_create(Table *taken, const char *name) {
    Arena *arena = taken->arena;
    char *stem = string_format(arena, "%.*s", LONGEST_STEM, name);
    for (char *next = stem; *next; next++)
        if (!is_identifier_character(*next))
            *next = '_';
    stem = needs_prefix(stem) ? string_format(arena, "t_%s", stem) : stem;
    const char *identifier = stem;
    int *suffix = *slot_in_any_case(taken, stem);
    while (*slot_in_any_case(taken, identifier))
        identifier = string_format(arena, "%s_%d", stem, ++*suffix);
    *slot_in_any_case(taken, identifier) = ARENA_NEW(arena, int);
    return identifier;
}

const char *identifier_extend(Table *taken, const char *name) {
    Text text = {.arena = taken->arena};
    bool is_plain = true;
    text_append(&text, "i\"");
    for (const char *next = name; *next; next++) {
        is_plain &= is_identifier_character(*next);
        text_format(&text, "%s%c", strchr("\\\"'", *next) ? "\\" : "", *next);
    }
    text_append(&text, "\"");
    void **slot = table_name_slot(taken, text.data);
    if (is_plain || *slot || !string_equal(string_printable(taken->arena, name), name))
        return NULL;
    return *slot = text.data;
}

void names_record(Text *comments, const char *role, const char *identifier, const char *name) {
    text_format(comments, "# %s %s is \"", role, identifier);
    for (; *name; name++)
        if (*name < ' ' || *name > '~' || *name == '"' || *name == '%')
            text_format(comments, "%%%02X", (unsigned char)*name);
        else
            text_append_bytes(comments, name, 1);
    text_append(comments, "\"\n");
}

static void unescape(char *name) {
    char *end = name;
    for (; *name && *name != '"'; name++) {
        bool is_escape = name[0] == '%' && name[1] && name[2];
        *end++ = is_escape ? (char)strtol((char[]){name[1], name[2], 0}, NULL, 16) : *name;
        name += is_escape ? 2 : 0;
    }
    *end = '\0';
}

Table names_read(Bytes text, Arena *arena) {
    static const char separator[] = " is \"";
    Table names = {.arena = arena};
    for (char *rest = string_from_bytes(arena, text.data, text.size); rest;) {
        char *line = strsep(&rest, "\r\n");
        char *middle = line[0] == '#' && line[1] == ' ' ? strstr(line + 2, separator) : NULL;
        if (!middle)
            continue;
        *middle = '\0';
        unescape(middle + strlen(separator));
        *table_name_slot(&names, line + 2) = middle + strlen(separator);
    }
    return names;
}

const char *names_find(const Table *names, const char *role, const char *identifier) {
    return names->count
               ? table_get_name(names, string_format(names->arena, "%s %s", role, identifier))
               : NULL;
}
