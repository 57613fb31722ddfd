#include "adapt/description.h"

#include "base/suggestion.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

typedef struct Reader {
    const Vocabulary *vocabulary;
    Arena *arena;
    Error *error;
} Reader;

/* A list, a scalar such as "a, b", or NULL. */
static const Yaml *list_of(const Reader *reader, const Yaml *map, const char *key) {
    const Yaml *node = yaml_find(map, key);
    return node ? yaml_split(node, reader->arena) : NULL;
}

static Elements read_elements(const Reader *reader, const Yaml *map) {
    static const char *const aliases[][2] = {{"float32", "float"}, {"float64", "double"}};
    const Yaml *list = list_of(reader, map, "types");
    Elements elements = 0;
    YAML_EACH (item, list, reader->error) {
        const char *name = yaml_string(item, "", reader->error);
        for (int i = 0; i < COUNT_OF(aliases); i++)
            name = string_equal(name, aliases[i][0]) ? aliases[i][1] : name;
        if (!element_from_name(name))
            yaml_fail(item, reader->error, "%s is no element type, as float, float16 and int8 are",
                      string_quote(reader->arena, name));
        elements |= (Elements)1 << element_from_name(name);
    }
    if (list && !elements)
        yaml_fail(list, reader->error, "names no element type");
    return elements;
}

static const Operator *find_operator(const Reader *reader, const char *name) {
    const char *dot = strrchr(name, '.');
    const char *domain = dot ? string_from_bytes(reader->arena, name, (size_t)(dot - name)) : "";
    return vocabulary_find(reader->vocabulary, domain, dot ? dot + 1 : name, 0);
}

/* An operator of another domain need not be one that we know. */
static const char *read_operators(const Reader *reader, const Yaml *list) {
    Text names = {.arena = reader->arena};
    YAML_EACH (item, list, reader->error) {
        const char *name = yaml_string(item, "", reader->error);
        text_format(&names, "%s%s", names.size ? "|" : "", name);
        if (strchr(name, '.') || find_operator(reader, name))
            continue;
        Suggestion suggestion = {.typed = name};
        LIST_EACH (op, &reader->vocabulary->operators)
            suggestion_consider(&suggestion, (*op)->name);
        yaml_fail(item, reader->error, "there is no operator %s%s",
                  string_quote(reader->arena, name), suggestion_text(&suggestion, reader->arena));
    }
    if (list && !names.size)
        yaml_fail(list, reader->error, "names no operator");
    return text_string(&names);
}

static Layout read_layout(const Reader *reader, const Yaml *node) {
    if (node->kind != YAML_LIST)
        return (Layout){node->kind != YAML_NULL &&
                            yaml_choice(node, "onnx|channels-last", 0, reader->error),
                        {0}};
    Order order = {0};
    for (; order.rank < node->items.count && order.rank < MAX_RANK; order.rank++)
        order.axes[order.rank] =
            (int8_t)yaml_integer(&node->items.items[order.rank], 0, MAX_RANK - 1, 0, reader->error);
    if (order.rank < node->items.count || !order_is_valid(order))
        yaml_fail(node, reader->error, "a layout names each axis once, as [0, 2, 3, 1] does");
    return (Layout){.order = order};
}

static void read_layouts(const Reader *reader, const Yaml *list, Layout *layouts) {
    if (list && list->kind == YAML_SCALAR)
        list = yaml_split(list, reader->arena);
    if (yaml_expect(list, YAML_LIST, reader->error) && list->items.count > MAX_LAID_OPERANDS)
        yaml_fail(list, reader->error, "at most %d operands have layouts", MAX_LAID_OPERANDS);
    for (int i = 0; list && i < list->items.count && !reader->error->failed; i++)
        layouts[i] = read_layout(reader, &list->items.items[i]);
}

/* The attribute as one of the entry's operators declares it, or NULL. */
static const AttributeSpec *find_spec(const Reader *reader, const Yaml *operators,
                                      const char *name) {
    YAML_EACH (item, operators, reader->error) {
        const Operator *op = find_operator(reader, item->text);
        if (op && operator_find_spec(op, name))
            return operator_find_spec(op, name);
    }
    return NULL;
}

static AttributeLimit read_limit(const Reader *reader, const Yaml *node, const Yaml *operators) {
    Error *error = reader->error;
    AttributeLimit limit = {node->key->text, NULL, -INFINITY, INFINITY};
    const AttributeSpec *spec = find_spec(reader, operators, limit.name);
    if (!spec || spec->until) {
        yaml_fail(node, error, "the operator has no such attribute");
    } else if (spec->type == ATTRIBUTE_STRING) {
        Text choices = {.arena = reader->arena};
        const Yaml *list = yaml_split(node, reader->arena);
        YAML_EACH (item, list, error) {
            if (spec->choices)
                yaml_choice(item, spec->choices, 0, error);
            text_format(&choices, "%s%s", choices.size ? "|" : "", yaml_string(item, "", error));
        }
        limit.choices = text_string(&choices);
    } else if (node->kind != YAML_MAP) {
        limit.lowest = limit.highest = yaml_real(node, -INFINITY, INFINITY, 0, error);
    } else if (yaml_expect_keys(node, "min|max", error)) {
        limit.lowest = yaml_real(yaml_find(node, "min"), -INFINITY, INFINITY, -INFINITY, error);
        limit.highest = yaml_real(yaml_find(node, "max"), limit.lowest, INFINITY, INFINITY, error);
    }
    return limit;
}

static const AttributeLimit *read_limits(const Reader *reader, const Yaml *map,
                                         const Yaml *operators) {
    if (!yaml_expect(map, YAML_MAP, reader->error))
        return NULL;
    AttributeLimit *limits = ARENA_ARRAY(reader->arena, AttributeLimit, map->items.count + 1);
    for (int i = 0; i < map->items.count; i++)
        limits[i] = read_limit(reader, &map->items.items[i], operators);
    return limits;
}

static int read_rank(const Reader *reader, const Yaml *map, const char *key, int fallback) {
    return (int)yaml_integer(yaml_find(map, key), 1, MAX_RANK, fallback, reader->error);
}

static Support read_support(const Reader *reader, const Yaml *entry) {
    Error *error = reader->error;
    if (entry->kind != YAML_MAP)
        return (Support){.operators = read_operators(reader, yaml_split(entry, reader->arena))};
    yaml_expect_keys(
        entry,
        "op|types|rank|min_rank|max_rank|max_size|constant|last_axis|transposes|depthwise|"
        "attributes|inputs|outputs",
        error);
    const Yaml *operators = yaml_require(entry, "op", error) ? list_of(reader, entry, "op") : NULL;
    int rank = read_rank(reader, entry, "rank", 0);
    Support support = {.operators = read_operators(reader, operators)};
    support.elements = read_elements(reader, entry);
    support.min_rank = read_rank(reader, entry, "min_rank", rank);
    support.max_rank = read_rank(reader, entry, "max_rank", rank);
    support.max_size = yaml_integer(yaml_find(entry, "max_size"), 1, INT64_MAX, 0, error);
    support.last_axis = yaml_bool(yaml_find(entry, "last_axis"), false, error);
    support.transposes = yaml_bool(yaml_find(entry, "transposes"), false, error);
    support.limits = read_limits(reader, yaml_find(entry, "attributes"), operators);
    if (yaml_bool(yaml_find(entry, "depthwise"), false, error))
        support.condition = node_is_depthwise;
    const Yaml *constants = list_of(reader, entry, "constant");
    YAML_EACH (item, constants, error) {
        support.constants |= 1U << yaml_integer(item, 0, MAX_LAID_OPERANDS - 1, 0, error);
    }
    read_layouts(reader, yaml_find(entry, "inputs"), support.inputs);
    read_layouts(reader, yaml_find(entry, "outputs"), support.outputs);
    return support;
}

const Backend *backend_read(const Yaml *root, const Vocabulary *vocabulary, Arena *arena,
                            Error *error) {
    const Reader *reader = &(Reader){vocabulary, arena, error};
    yaml_expect_keys(root, "name|types|max_rank|max_bytes|other_operators|operators", error);
    const Yaml *entries = error->failed ? NULL : yaml_require(root, "operators", error);
    if (!yaml_expect(entries, YAML_LIST, error))
        return NULL;
    Support *supports = ARENA_ARRAY(reader->arena, Support, entries->items.count + 1);
    for (int i = 0; i < entries->items.count && !error->failed; i++)
        supports[i] = read_support(reader, &entries->items.items[i]);
    Backend *backend = ARENA_NEW(reader->arena, Backend);
    backend->name =
        string_printable(reader->arena, yaml_string(yaml_find(root, "name"), root->file, error));
    backend->supports = supports;
    backend->has_other_operators = yaml_bool(yaml_find(root, "other_operators"), false, error);
    backend->elements = read_elements(reader, root);
    backend->max_rank = read_rank(reader, root, "max_rank", 0);
    backend->max_bytes = yaml_integer(yaml_find(root, "max_bytes"), 1, INT64_MAX, 0, error);
    return error->failed ? NULL : backend;
}

const Backend *backend_load(const char *name_or_path, const Vocabulary *vocabulary, Arena *arena,
                            Error *error) {
    if (backend_named(name_or_path))
        return backend_named(name_or_path);
    const Yaml *root = yaml_read(name_or_path, YAML_REPEATS_FAIL, arena, error);
    if (!root && !strpbrk(name_or_path, "./"))
        error_note(error, "a backend is a YAML file or one of %s", backend_names(arena));
    return root ? backend_read(root, vocabulary, arena, error) : NULL;
}
