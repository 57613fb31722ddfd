/* Builds the tree from libyaml's events, so that depth and aliases are bounded as they arrive. */
#include "formats/yaml/document.h"

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"

#include <string.h>
#include <yaml.h>

/* A long scalar counts as several nodes, or aliases could repeat any amount of text. */
enum { BYTES_OF_NODE = 16 };

typedef struct Anchor {
    Yaml node;
    int64_t node_count;
    int depth;
} Anchor;

typedef struct Parser {
    yaml_parser_t library;
    yaml_event_t event;
    const char *file;
    Bytes text;
    Arena *arena;
    Error *error;
    Table anchors;
    int64_t node_count;
    int deepest;
    YamlRepeats repeats;
} Parser;

static void release_parser(void *resource) {
    Parser *parser = resource;
    yaml_event_delete(&parser->event);
    yaml_parser_delete(&parser->library);
}

/* What an editor or a web page leaves in a file, and libyaml's message does not name. */
static bool note_likely_cause(const Parser *parser, size_t line) {
    static const char *const causes[][2] = {{"\t", "a tab; indent with spaces"},
                                            {"\xC2\xA0", "a no-break space; type a plain one"},
                                            {"```", "a Markdown fence; remove it"}};
    char *rest = string_from_bytes(parser->anchors.arena, parser->text.data, parser->text.size);
    for (size_t number = 0; rest && number <= line; number++) {
        const char *text = strsep(&rest, "\n");
        /* The fault may only show on the next line. */
        for (int i = 0; number + 1 >= line && i < COUNT_OF(causes); i++)
            if (strstr(text, causes[i][0]))
                return error_note(parser->error, "line %zu has %s", number + 1, causes[i][1]);
    }
    return false;
}

static bool next_event(Parser *parser) {
    yaml_event_delete(&parser->event);
    const yaml_parser_t *library = &parser->library;
    if (yaml_parser_parse(&parser->library, &parser->event))
        return true;
    if (library->error == YAML_MEMORY_ERROR)
        arena_out_of_memory();
    if (library->error == YAML_READER_ERROR)
        return error_set(parser->error, "%s: byte %zu: %s; save the file as UTF-8", parser->file,
                         library->problem_offset, library->problem);
    error_set(parser->error, "%s:%zu: %s%s%s", parser->file, library->problem_mark.line + 1,
              library->problem, library->context ? " " : "",
              library->context ? library->context : "");
    return note_likely_cause(parser, library->problem_mark.line);
}

static bool within_limits(Parser *parser, const Yaml *node, int64_t node_count, int depth) {
    parser->node_count += node_count;
    if (depth > parser->deepest)
        parser->deepest = depth;
    if (depth > YAML_MAX_DEPTH)
        return yaml_fail(node, parser->error, "nested more than %d deep", YAML_MAX_DEPTH);
    return parser->node_count <= YAML_MAX_NODES ||
           yaml_fail(node, parser->error, "more than %d values, counting what aliases repeat",
                     YAML_MAX_NODES);
}

static void read_scalar(Parser *parser, Yaml *node) {
    const char *text = (const char *)parser->event.data.scalar.value;
    bool is_null = parser->event.data.scalar.plain_implicit &&
                   (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
    node->kind = is_null ? YAML_NULL : YAML_SCALAR;
    node->text = is_null ? "" : string_copy(parser->arena, text);
}

static bool read_node(Parser *parser, Yaml *node, int depth);

static bool read_list(Parser *parser, Yaml *list, int depth) {
    list->kind = YAML_LIST;
    while (next_event(parser) && parser->event.type != YAML_SEQUENCE_END_EVENT) {
        Yaml item;
        if (!read_node(parser, &item, depth + 1))
            return false;
        LIST_PUSH(parser->arena, &list->items, item);
    }
    return !parser->error->failed;
}

/* `keys` gives each key's place in the map. */
static bool add_item(Parser *parser, Yaml *map, Yaml item, Table *keys) {
    void **place = table_name_slot(keys, item.key->text);
    if (!*place) {
        *place = ARENA_COPY(keys->arena, int, &map->items.count, 1);
        LIST_PUSH(parser->arena, &map->items, item);
        return true;
    }
    Yaml *earlier = &map->items.items[*(const int *)*place];
    item.earlier_line = earlier->line;
    *earlier = item;
    return parser->repeats == YAML_REPEATS_REPLACE ||
           yaml_fail(&item, parser->error, "this key is also on line %d", item.earlier_line);
}

/* Adds the items of `source`, a map or a list of them, whose keys the map does not have yet. */
static bool merge(Parser *parser, Yaml *map, const Yaml *source, Table *keys) {
    if (source->kind != YAML_LIST && !yaml_expect(source, YAML_MAP, parser->error))
        return false;
    LIST_EACH (item, &source->items) {
        if (source->kind == YAML_LIST) {
            if (!merge(parser, map, item, keys))
                return false;
        } else if (!table_get_name(keys, item->key->text)) {
            add_item(parser, map, *item, keys);
        }
    }
    return true;
}

static bool read_map(Parser *parser, Yaml *map, int depth) {
    map->kind = YAML_MAP;
    Table keys = {.arena = parser->anchors.arena};
    Yaml merged = {.kind = YAML_LIST};
    while (next_event(parser) && parser->event.type != YAML_MAPPING_END_EVENT) {
        Yaml *key = ARENA_NEW(parser->arena, Yaml);
        Yaml item;
        if (!read_node(parser, key, depth + 1) || !yaml_expect(key, YAML_SCALAR, parser->error) ||
            !next_event(parser) || !read_node(parser, &item, depth + 1))
            return false;
        item.key = key;
        item.line = key->line;
        if (string_equal(key->text, "<<"))
            merged = item;
        else if (!add_item(parser, map, item, &keys))
            return false;
    }
    return !parser->error->failed && merge(parser, map, &merged, &keys);
}

static bool read_alias(Parser *parser, Yaml *node, int depth) {
    const char *name = (const char *)parser->event.data.alias.anchor;
    const Anchor *anchor = table_get_name(&parser->anchors, name);
    if (!anchor)
        return yaml_fail(node, parser->error, "no anchor &%s ends before this alias", name);
    if (!within_limits(parser, node, anchor->node_count, depth + anchor->depth))
        return false;
    *node = anchor->node;
    return true;
}

static const char *anchor_name(const yaml_event_t *event) {
    return (const char *)(event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                          : event->type == YAML_MAPPING_START_EVENT
                              ? event->data.mapping_start.anchor
                              : event->data.sequence_start.anchor);
}

/* Reads the node that the current event begins. */
static bool read_node(Parser *parser, Yaml *node, int depth) {
    const yaml_event_t *event = &parser->event;
    *node = (Yaml){.file = parser->file, .line = (int)event->start_mark.line + 1, .text = ""};
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(parser, node, depth);
    const char *name = anchor_name(event) ? string_copy(parser->arena, anchor_name(event)) : NULL;
    int64_t count_before = parser->node_count;
    size_t length = event->type == YAML_SCALAR_EVENT ? event->data.scalar.length : 0;
    if (!within_limits(parser, node, 1 + (int64_t)length / BYTES_OF_NODE, depth))
        return false;
    int deepest_outside = parser->deepest;
    parser->deepest = depth;
    if (event->type == YAML_SCALAR_EVENT)
        read_scalar(parser, node);
    else if (!(event->type == YAML_MAPPING_START_EVENT ? read_map : read_list)(parser, node, depth))
        return false;
    if (name) {
        Anchor anchor = {*node, parser->node_count - count_before, parser->deepest - depth};
        *table_name_slot(&parser->anchors, name) = ARENA_COPY(parser->arena, Anchor, &anchor, 1);
    }
    return within_limits(parser, node, 0, deepest_outside);
}

static bool read_stream(Parser *parser, Yaml *root) {
    while (next_event(parser) && parser->event.type != YAML_STREAM_END_EVENT) {
        if (parser->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        Yaml document;
        if (!next_event(parser) || !read_node(parser, &document, 0))
            return false;
        if (root->kind == YAML_NULL)
            *root = document;
        else if (document.kind != YAML_NULL)
            return yaml_fail(&document, parser->error, "a second document begins here");
    }
    return !parser->error->failed;
}

const Yaml *yaml_parse(Bytes bytes, const char *file, YamlRepeats repeats, Arena *arena,
                       Error *error) {
    if (bytes.size > YAML_MAX_BYTES) {
        error_set(error, "%s: larger than %d MiB", file, YAML_MAX_BYTES >> 20);
        return NULL;
    }
    Arena *scratch = arena_create(arena);
    Parser *parser = ARENA_NEW(scratch, Parser);
    *parser = (Parser){.file = string_copy(arena, file),
                       .text = bytes,
                       .arena = arena,
                       .error = error,
                       .anchors = {.arena = scratch},
                       .repeats = repeats};
    if (!yaml_parser_initialize(&parser->library))
        arena_out_of_memory();
    arena_defer(scratch, release_parser, parser);
    yaml_parser_set_input_string(&parser->library, bytes.size ? bytes.data : (const uint8_t *)"",
                                 bytes.size);
    Yaml *root = ARENA_NEW(arena, Yaml);
    *root = (Yaml){.file = parser->file, .line = 1, .text = ""};
    bool read = read_stream(parser, root);
    arena_destroy(scratch);
    return read ? root : NULL;
}

const Yaml *yaml_read(const char *path, YamlRepeats repeats, Arena *arena, Error *error) {
    Bytes bytes;
    return file_map(path, &bytes, arena, error) ? yaml_parse(bytes, path, repeats, arena, error)
                                                : NULL;
}
