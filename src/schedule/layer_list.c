/* ZigZag's list of layers, each an equation such as O[k][ox] += W[k][c][fx] * I[c][ix], as index
 * maps. */
#include "schedule/workload.h"

#include "base/integer.h"
#include "base/text.h"
#include "index/compose.h"

#include <ctype.h>
#include <string.h>

typedef LIST(const char *) LoopNames;

typedef struct ListReader {
    Workload *workload;
    Symbols *symbols;
    Arena *arena;
    Error *error;
    Table outputs_by_id;

    /* Of the layer being read. */
    const Yaml *node;
    LoopNames indices[OPERAND_COUNT];
    bool is_present[OPERAND_COUNT];
    IndexMap *map;
    LoopNames loop_names; /* of the map's loops */
} ListReader;

static const char OPERAND_LETTERS[] = "IWO";

/* The next run of letters and digits, in upper case as mapping files have it; NULL at the end. */
static const char *next_word(const char **cursor, Arena *arena) {
    while (**cursor && !isalnum((unsigned char)**cursor))
        ++*cursor;
    size_t length = 0;
    while (isalnum((unsigned char)(*cursor)[length]))
        length++;
    char *word = string_from_bytes(arena, *cursor, length);
    for (size_t place = 0; place < length; place++)
        word[place] = (char)toupper((unsigned char)word[place]);
    *cursor += length;
    return length ? word : NULL;
}

static bool read_equation(ListReader *reader) {
    const Yaml *node = yaml_require(reader->node, "equation", reader->error);
    const char *cursor = yaml_string(node, "", reader->error);
    LoopNames *indices = NULL;
    for (const char *word = NULL; (word = next_word(&cursor, reader->arena));) {
        const char *letter = word[1] ? NULL : strchr(OPERAND_LETTERS, word[0]);
        if (*cursor == '[' && letter) {
            indices = &reader->indices[letter - OPERAND_LETTERS];
            reader->is_present[letter - OPERAND_LETTERS] = true;
        } else if (*cursor == ']' && indices && indices->count < MAX_RANK) {
            LIST_PUSH(reader->arena, indices, word);
        } else {
            return yaml_fail(node, reader->error,
                             "cannot read \"%s\": expected the form O[k]+=W[k][c]*I[c]", word);
        }
    }
    return !reader->error->failed &&
           ((reader->is_present[OPERAND_OUTPUT] && reader->is_present[OPERAND_INPUT]) ||
            yaml_fail(node, reader->error, "it needs the operands O and I"));
}

/* The item of the list `values` at the place where the list `names` has this name, or NULL. */
static const Yaml *paired_item(const ListReader *reader, const char *names, const char *values,
                               const char *name) {
    const Yaml *keys = yaml_find(reader->node, names);
    const Yaml *items = yaml_find(reader->node, values);
    for (int place = 0; keys && items && place < keys->items.count && place < items->items.count;
         place++)
        if (!strcasecmp(keys->items.items[place].text, name))
            return &items->items.items[place];
    return NULL;
}

static void check_pairs(const ListReader *reader, const char *names, const char *values) {
    const Yaml *keys = yaml_find(reader->node, names);
    const Yaml *items = yaml_find(reader->node, values);
    int count = yaml_expect(keys, YAML_LIST, reader->error) ? keys->items.count : 0;
    if (count > MAX_NEST_LOOPS)
        yaml_fail(keys, reader->error, "more than %d loops", MAX_NEST_LOOPS);
    if (yaml_expect(items, YAML_LIST, reader->error) && items->items.count &&
        items->items.count != count)
        yaml_fail(items, reader->error, "%d entries for %d in %s", items->items.count, count,
                  names);
}

static Dim loop_size(ListReader *reader, const char *name) {
    const Yaml *size = paired_item(reader, "loop_dims", "loop_sizes", name);
    if (!size)
        yaml_fail(reader->node, reader->error, "loop_dims and loop_sizes give no size for %s",
                  name);
    return dim_of(yaml_integer(size, 1, INT32_MAX, 1, reader->error));
}

/* The variable of the named loop, which becomes a reducing one if the output does not have it. */
static Dim loop_variable(ListReader *reader, const char *name) {
    for (int loop = 0; loop < reader->loop_names.count; loop++)
        if (string_equal(reader->loop_names.items[loop], name))
            return index_map_variable(reader->map, loop);
    if (reader->loop_names.count == MAX_NEST_LOOPS) {
        yaml_fail(reader->node, reader->error, "more than %d loops", MAX_NEST_LOOPS);
        return dim_of(0);
    }
    LIST_PUSH(reader->arena, &reader->loop_names, name);
    return index_map_add_loop(reader->map, LOOP_REDUCING, loop_size(reader, name));
}

/* The index that a name stands for: a loop, or what a relation such as ix=2*ox+1*fx makes it. */
static Dim read_index(ListReader *reader, const char *name) {
    const Yaml *relations = yaml_find(reader->node, "dimension_relations");
    YAML_EACH (relation, relations, reader->error) {
        const char *cursor = relation->text;
        const char *word = next_word(&cursor, reader->arena);
        if (!word || !string_equal(word, name))
            continue;
        if (strpbrk(cursor, "-/.%"))
            yaml_fail(relation, reader->error, "expected a sum such as ix=2*ox+1*fx");
        Dim index = dim_of(0);
        int64_t factor = 1;
        while ((word = next_word(&cursor, reader->arena))) {
            if (isdigit((unsigned char)*word)) {
                Yaml number = *relation;
                number.text = word;
                factor = yaml_integer(&number, 0, INT16_MAX, 1, reader->error);
                continue;
            }
            index = dim_add(index, dim_scale(loop_variable(reader, word), factor));
            factor = 1;
        }
        if (factor != 1)
            yaml_fail(relation, reader->error, "a factor must come before its loop, as in 2*ox");
        return index;
    }
    return loop_variable(reader, name);
}

static void add_access(ListReader *reader, Operand operand) {
    const LoopNames *names = &reader->indices[operand];
    Shape shape = {.rank = names->count};
    Dim indices[MAX_RANK];
    for (int axis = 0; axis < names->count; axis++) {
        const char *name = names->items[axis];
        int64_t pads[2] = {0};
        const Yaml *padding = paired_item(reader, "pr_loop_dims", "padding", name);
        for (int side = 0; padding && side < 2 && side < padding->items.count; side++)
            pads[side] = yaml_integer(&padding->items.items[side], 0, INT32_MAX, 0, reader->error);
        indices[axis] = dim_offset(read_index(reader, name), -pads[0]);
        int64_t size = integer_max(dim_highest(indices[axis]) + 1 - pads[1], 1);
        shape.dims[axis] =
            dim_of(yaml_integer(paired_item(reader, "pr_loop_dims", "pr_loop_sizes", name), 1,
                                INT32_MAX, size, reader->error));
    }
    if (shape_count(&shape).constant > MAX_ELEMENTS)
        yaml_fail(reader->node, reader->error, "the operand %c has more than 2^40 elements",
                  OPERAND_LETTERS[operand]);
    Access *access = index_map_add_access(reader->map, operand, &shape);
    memcpy(access->index, indices, sizeof *indices * (size_t)names->count);
    access_require_inside(reader->map, access);
}

/* Lists are loose about shapes, so a view makes the producer's fit: by position where the ranks or
 * counts agree, and otherwise as a need for all of it. */
static Work *fit_source(ListReader *reader, Work *source, const Shape *shape) {
    if (shape_equal(&source->shape, shape))
        return source;
    Work *view = workload_add(reader->workload, source->name, shape, source->element_bits);
    IndexMap *map = NULL;
    if (work_count(source) == work_count(view)) {
        map = index_map_reshape(reader->arena, reader->symbols, &source->shape, shape);
    } else if (source->shape.rank == shape->rank) {
        map = index_map_create(reader->arena, reader->symbols, shape, true);
        Access *access = index_map_add_access(map, 0, &source->shape);
        for (int axis = 0; axis < shape->rank; axis++)
            access->index[axis] = index_map_variable(map, axis);
        access_require_inside(map, access);
        index_map_add_access(map, INPUT_ZERO, NULL);
    }
    view->is_view = true;
    work_connect(reader->workload, view, map, &source, 1);
    return view;
}

/* An operand whose source is the layer itself, or is not given, starts in DRAM. */
static Work *read_source(ListReader *reader, Operand operand, int id, const char *name) {
    const Shape *shape = &index_map_find_access(reader->map, operand)->shape;
    const char letter[] = {OPERAND_LETTERS[operand], 0};
    const Yaml *node = yaml_find(yaml_find(reader->node, "operand_source"), letter);
    int source_id = (int)yaml_integer(node, 0, INT32_MAX, id, reader->error);
    Work *source = table_get(&reader->outputs_by_id, &source_id, sizeof source_id);
    if (source) {
        source->layer->is_result = false;
        return fit_source(reader, source, shape);
    }
    if (source_id != id)
        yaml_fail(node, reader->error, "no layer with the id %d comes before this one", source_id);
    return workload_add(reader->workload, string_format(reader->arena, "%s.%s", name, letter),
                        shape, 0);
}

static Widths read_widths(ListReader *reader) {
    Error *error = reader->error;
    const Yaml *node = yaml_require(reader->node, "operand_precision", error);
    yaml_expect_keys(node, "I|W|O|O_final", error);
    Widths widths = {0};
    widths.activation = (int)yaml_integer(yaml_require(node, "I", error), 1, MAX_WIDTH, 1, error);
    widths.weight = (int)yaml_integer(yaml_find(node, "W"), 0, MAX_WIDTH, 0, error);
    widths.partial = (int)yaml_integer(yaml_require(node, "O", error), 1, MAX_WIDTH, 1, error);
    widths.output =
        (int)yaml_integer(yaml_find(node, "O_final"), 1, MAX_WIDTH, widths.partial, error);
    return widths;
}

static bool build_map(ListReader *reader, bool has_weights) {
    Shape shape = {0};
    LIST_EACH (name, &reader->indices[OPERAND_OUTPUT]) {
        shape_append(&shape, loop_size(reader, *name));
        LIST_PUSH(reader->arena, &reader->loop_names, *name);
    }
    reader->map = index_map_create(reader->arena, reader->symbols, &shape, false);
    const Yaml *loops = yaml_require(reader->node, "loop_dims", reader->error);
    YAML_EACH (loop, loops, reader->error) {
        const char *cursor = loop->text;
        const char *name = next_word(&cursor, reader->arena);
        loop_variable(reader, name ? name : "");
    }
    add_access(reader, OPERAND_INPUT);
    if (has_weights)
        add_access(reader, OPERAND_WEIGHT);
    if (index_map_work(reader->map).constant > MAX_ELEMENTS)
        yaml_fail(reader->node, reader->error, "the layer is too large");
    return !reader->error->failed;
}

static bool read_layer(ListReader *reader) {
    const Yaml *node = reader->node;
    Error *error = reader->error;
    yaml_expect_keys(node,
                     "id|name|operator_type|equation|dimension_relations|loop_dims|loop_sizes|"
                     "operand_precision|operand_source|pr_loop_dims|pr_loop_sizes|padding",
                     error);
    yaml_expect_keys(yaml_find(node, "operand_source"), "I|W", error);
    int id = (int)yaml_integer(yaml_require(node, "id", error), 0, INT32_MAX, 0, error);
    const char *name =
        yaml_string(yaml_find(node, "name"), string_format(reader->arena, "Layer%d", id), error);
    const char *op_type = yaml_string(yaml_require(node, "operator_type", error), "", error);
    Widths widths = read_widths(reader);
    check_pairs(reader, "loop_dims", "loop_sizes");
    check_pairs(reader, "pr_loop_dims", "pr_loop_sizes");
    check_pairs(reader, "pr_loop_dims", "padding");
    if (table_get(&reader->outputs_by_id, &id, sizeof id))
        yaml_fail(node, error, "the id %d is used twice", id);
    if (error->failed || !read_equation(reader))
        return false;
    int input_count = reader->is_present[OPERAND_WEIGHT] && widths.weight ? 2 : 1;
    if (!build_map(reader, input_count == 2))
        return false;
    Work *inputs[2];
    for (int input = 0; input < input_count; input++)
        inputs[input] = read_source(reader, input, id, name);
    Shape shape = index_map_output_shape(reader->map);
    Work *output = workload_add(reader->workload, name, &shape, widths.output);
    work_connect(reader->workload, output, reader->map, inputs, input_count);
    Layer *layer = workload_add_layer(reader->workload, output);
    layer->node_name = name;
    layer->op_type = layer->file_op_type = op_type;
    layer->id = id;
    layer->is_result = true;
    layer->widths = widths;
    layer->loop_names = reader->loop_names.items;
    *table_slot(&reader->outputs_by_id, &id, sizeof id) = output;
    return !error->failed;
}

Workload *workload_of_list(const Yaml *list, Arena *arena, Error *error) {
    Workload *workload = ARENA_NEW(arena, Workload);
    *workload = (Workload){.source = list->file, .arena = arena};
    ListReader reader = {workload, symbols_create(arena), arena, error,
                         .outputs_by_id = {.arena = arena}};
    YAML_EACH (node, list, error) {
        reader = (ListReader){workload, reader.symbols,       arena,
                              error,    reader.outputs_by_id, .node = node};
        if (!read_layer(&reader))
            break;
    }
    return error->failed ? NULL : workload;
}
