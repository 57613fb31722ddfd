/* Typed access to the nodes of a document. */
#include "formats/yaml/document.h"

#include "base/decimal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_NUMBER_LENGTH = 64 };

bool yaml_fail(const Yaml *node, Error *error, const char *format, ...) {
    if (error->failed)
        return false;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, format, arguments);
    va_end(arguments);
    if (node->key)
        error_locate(error, "%s", node->key->text);
    return error_locate(error, "%s:%d", node->file, node->line);
}

const Yaml *yaml_find(const Yaml *map, const char *key) {
    if (!map || map->kind != YAML_MAP)
        return NULL;
    LIST_EACH (item, &map->items) {
        if (string_equal(item->key->text, key))
            return item->kind == YAML_NULL ? NULL : item;
    }
    return NULL;
}

const Yaml *yaml_require(const Yaml *map, const char *key, Error *error) {
    const Yaml *item = yaml_find(map, key);
    if (!item && yaml_expect(map, YAML_MAP, error))
        yaml_fail(map, error, "\"%s\" is missing", key);
    return item;
}

bool yaml_expect(const Yaml *node, YamlKind kind, Error *error) {
    static const char *const names[] = {"nothing", "a single value", "a list", "keys and values"};
    return node && (node->kind == kind || yaml_fail(node, error, "expected %s, found %s",
                                                    names[kind], names[node->kind]));
}

bool yaml_expect_keys(const Yaml *map, const char *keys, Error *error) {
    if (!yaml_expect(map, YAML_MAP, error))
        return false;
    LIST_EACH (item, &map->items) {
        if (string_position_among(item->key->text, keys) < 0)
            return yaml_fail(item->key, error, "unknown key \"%s\"; the keys here are %s",
                             item->key->text, keys);
    }
    return true;
}

const char *yaml_string(const Yaml *node, const char *fallback, Error *error) {
    return yaml_expect(node, YAML_SCALAR, error) ? node->text : fallback;
}

/* The scalar as a number, or NaN. */
static double number_of(const Yaml *node) {
    char digits[MAX_NUMBER_LENGTH];
    size_t length = 0;
    for (const char *cursor = node->text; *cursor; cursor++) {
        if (length == sizeof digits - 1)
            return NAN;
        if (*cursor != '_')
            digits[length++] = *cursor;
    }
    digits[length] = 0;
    double number = NAN;
    return decimal_parse(digits, PRECISION_DOUBLE, &number) && isfinite(number) ? number : NAN;
}

int64_t yaml_integer(const Yaml *node, int64_t lowest, int64_t highest, int64_t fallback,
                     Error *error) {
    if (!yaml_expect(node, YAML_SCALAR, error))
        return fallback;
    double number = number_of(node);
    if (number >= (double)lowest && number <= (double)highest && fabs(number) < 0x1p63 &&
        number == floor(number))
        return (int64_t)number;
    yaml_fail(node, error, "\"%s\" is not a whole number from %" PRId64 " to %" PRId64, node->text,
              lowest, highest);
    return fallback;
}

double yaml_real(const Yaml *node, double lowest, double highest, double fallback, Error *error) {
    if (!yaml_expect(node, YAML_SCALAR, error))
        return fallback;
    double number = number_of(node);
    if (number >= lowest && number <= highest)
        return number;
    yaml_fail(node, error, "\"%s\" is not a number from %g to %g", node->text, lowest, highest);
    return fallback;
}

bool yaml_bool(const Yaml *node, bool fallback, Error *error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    if (!yaml_expect(node, YAML_SCALAR, error))
        return fallback;
    for (int word = 0; word < COUNT_OF(words); word++) {
        if (!strcasecmp(node->text, words[word]))
            return word % 2;
    }
    yaml_fail(node, error, "\"%s\" is neither true nor false", node->text);
    return fallback;
}

int yaml_choice(const Yaml *node, const char *choices, int fallback, Error *error) {
    if (!yaml_expect(node, YAML_SCALAR, error))
        return fallback;
    int position = string_position_among(node->text, choices);
    if (position < 0)
        yaml_fail(node, error, "\"%s\" is none of %s", node->text, choices);
    return position < 0 ? fallback : position;
}

const Yaml *yaml_split(const Yaml *node, Arena *arena) {
    if (!node || node->kind != YAML_SCALAR)
        return node;
    Yaml *list = ARENA_COPY(arena, Yaml, node, 1);
    list->kind = YAML_LIST;
    char *rest = NULL;
    for (char *part = strtok_r(string_copy(arena, node->text), ", \t", &rest); part;
         part = strtok_r(NULL, ", \t", &rest)) {
        Yaml item = *node;
        item.text = part;
        LIST_PUSH(arena, &list->items, item);
    }
    return list;
}
