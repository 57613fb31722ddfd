/* A YAML document as a tree whose nodes know their file and line.
 *
 * The readers below keep the first error, as "file:line: cause", and return a harmless value after
 * it, so a caller reads a whole record and tests `error->failed` once. */
#pragma once

#include "base/limits.h"
#include "base/list.h"

typedef enum YamlKind { YAML_NULL, YAML_SCALAR, YAML_LIST, YAML_MAP } YamlKind;

typedef struct Yaml Yaml;

struct Yaml {
    YamlKind kind;
    const char *file;
    int line;
    const char *text; /* of a scalar; "" otherwise */
    int earlier_line; /* of an item of the same key that it replaced, or 0 */
    const Yaml *key;  /* the scalar that names it, if it is an item of a map */
    LIST(Yaml) items; /* of a list or map, in the file's order; a map's keys are distinct */
};

/* A key that is repeated is an error, or replaces the first, as in the tools that use PyYAML. */
typedef enum YamlRepeats { YAML_REPEATS_FAIL, YAML_REPEATS_REPLACE } YamlRepeats;

/* Both return NULL on failure. An empty file is a null node; merge keys (<<) are applied. */
const Yaml *yaml_parse(Bytes bytes, const char *file, YamlRepeats repeats, Arena *arena,
                       Error *error);
const Yaml *yaml_read(const char *path, YamlRepeats repeats, Arena *arena, Error *error);

/* Fails at the node's line, naming its key if it has one. */
PRINTF_LIKE(3) bool yaml_fail(const Yaml *node, Error *error, const char *format, ...);

/* The item with this key; NULL if there is none, it is null, or `map` is NULL or no map. */
const Yaml *yaml_find(const Yaml *map, const char *key);

/* The same, but failing if it is absent. */
const Yaml *yaml_require(const Yaml *map, const char *key, Error *error);

/* Whether the node is of this kind, failing if not. A NULL node is of no kind, and no failure. */
bool yaml_expect(const Yaml *node, YamlKind kind, Error *error);

/* The same for a map that has no key outside `keys`, which is written as "name|size|ports". */
bool yaml_expect_keys(const Yaml *map, const char *keys, Error *error);

/* Visits the items of a list that may be NULL, and fails if the node is something else. */
#define YAML_EACH(item, list, error)                                                               \
    if (yaml_expect(list, YAML_LIST, error))                                                       \
        LIST_EACH (item, &(list)->items)

/* Each gives `fallback` for a NULL node or after a failure. Numbers may hold underscores. */
const char *yaml_string(const Yaml *node, const char *fallback, Error *error);
int64_t yaml_integer(const Yaml *node, int64_t lowest, int64_t highest, int64_t fallback,
                     Error *error);
double yaml_real(const Yaml *node, double lowest, double highest, double fallback, Error *error);
bool yaml_bool(const Yaml *node, bool fallback, Error *error);

/* The position of the scalar among `choices`, which is written as "link|bus". */
int yaml_choice(const Yaml *node, const char *choices, int fallback, Error *error);

/* A scalar such as "K, 32" as the list of its parts, without their blanks; a list as it is. */
const Yaml *yaml_split(const Yaml *node, Arena *arena);
