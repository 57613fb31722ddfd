/* tract's scan. Its body sees slices that keep the scanned axis, where Scan's sees them without. */
#include "formats/nnef/reader.h"

#include <ctype.h>
#include <string.h>

typedef LIST(int64_t) IntegerList;

/* The scanned inputs, or the stacked outputs. */
typedef struct Streams {
    IntegerList axes, directions;
} Streams;

typedef struct Scan {
    const Call *call;
    const Fragment *fragment;
    Builder body;
    Scope scope;
    LIST(Value *) inputs;
    Streams scanned, stacked;
} Scan;

/* A tuple of an argument, with 1 for the last item where old files leave it out. */
static const Item *fields(Reader *reader, Item tuple, int count) {
    Item *items = ARENA_ARRAY(reader->arena, Item, count);
    items[count - 1].integer = 1;
    if (tuple.kind != ITEM_TUPLE || tuple.count > count || tuple.count < count - 1)
        reader_fail(reader, "expected a tuple of %d items", count);
    else
        memcpy(items, tuple.items, sizeof *items * (size_t)tuple.count);
    return items;
}

/* tract names the body's parameters and results as they were before it made identifiers of them. */
static int find_named(Reader *reader, const Parameters *parameters, Item item) {
    const char *name = item_string(reader, item);
    char *cleaned = string_format(reader->arena, "%s%s",
                                  isalpha((unsigned char)*name) || *name == '_' ? "" : "_", name);
    for (char *next = cleaned; *next; next++)
        if (!isalnum((unsigned char)*next))
            *next = '_';
    for (int i = 0; i < parameters->count && reader_spend(reader, 1); i++)
        if (string_equal(parameters->items[i].name, name) ||
            string_equal(parameters->items[i].name, cleaned))
            return i;
    reader_fail(reader, "the body has nothing named %s", string_quote(reader->arena, name));
    return -1;
}

static void bind(Scan *scan, Item name, Value *value) {
    int position = find_named(scan->call->reader, &scan->fragment->parameters, name);
    if (position >= 0)
        scope_set(&scan->scope, scan->fragment->parameters.items[position].name,
                  item_of_tensor(value));
}

/* Returns the axis's bit. */
static unsigned add_stream(Reader *reader, Streams *streams, const Item *tuple, int rank) {
    int64_t axis = item_integer(reader, tuple[2]);
    int64_t chunk = item_integer(reader, tuple[3]);
    if (axis < 0 || axis >= rank || (chunk != 1 && chunk != -1))
        reader_fail(reader, "a scan takes single steps along an axis that the tensor has");
    LIST_PUSH(reader->arena, &streams->axes, axis);
    LIST_PUSH(reader->arena, &streams->directions, chunk < 0);
    return reader_failed(reader) ? 0 : 1U << axis;
}

static void bind_inputs(Scan *scan) {
    Reader *reader = scan->call->reader;
    Item states = call_list(scan->call, "state");
    Item scanned = call_list(scan->call, "scan");
    Item whole = call_list(scan->call, "full");
    for (int i = 0; i < states.count + scanned.count && reader_spend(reader, 1); i++) {
        bool is_state = i < states.count;
        const Item *tuple = is_state ? fields(reader, states.items[i], 3)
                                     : fields(reader, scanned.items[i - states.count], 4);
        Value *outer = item_tensor(reader, tuple[1], ELEMENT_UNKNOWN);
        unsigned mask = is_state ? 0 : add_stream(reader, &scan->scanned, tuple, value_rank(outer));
        Shape shape = shape_reduce(&outer->type.shape, mask, false);
        Value *inner =
            graph_add_input(scan->body.graph, NULL, type_tensor(outer->type.element, &shape));
        LIST_PUSH(reader->arena, &scan->inputs, outer);
        bind(scan, tuple[0], build_unsqueeze(&scan->body, inner, mask));
    }
    for (int i = 0; i < whole.count && reader_spend(reader, 1); i++) {
        const Item *tuple = fields(reader, whole.items[i], 2);
        bind(scan, tuple[0], item_tensor(reader, tuple[1], ELEMENT_UNKNOWN));
    }
}

static Value *find_result(const Scan *scan, Item results, Item name) {
    Reader *reader = scan->call->reader;
    int position = find_named(reader, &scan->fragment->results, name);
    return item_tensor(reader, position < 0 ? (Item){0} : results.items[position], ELEMENT_UNKNOWN);
}

static void add_output(Scan *scan, Value *value) {
    graph_add_output(scan->body.graph, (Port){.type = value->type}, value);
}

static bool is_last(Reader *reader, const Item *tuple) {
    return string_equal(item_string(reader, tuple[1]), "last");
}

/* Gives the body its outputs, and stores for each of the call's which of them it is. The last value
 * of what is no state is stacked along a new first axis, to be picked from afterwards. */
static void bind_outputs(Scan *scan, Item results, Item outputs, int *ports) {
    Reader *reader = scan->call->reader;
    Item states = call_list(scan->call, "state");
    Value **carried = ARENA_ARRAY(reader->arena, Value *, states.count);
    for (int i = 0; i < states.count && !reader_failed(reader); i++)
        carried[i] = find_result(scan, results, fields(reader, states.items[i], 3)[2]);
    for (int i = 0; i < states.count && !reader_failed(reader); i++)
        add_output(scan, carried[i]);
    for (int i = 0; i < outputs.count && reader_spend(reader, states.count); i++) {
        const Item *tuple = fields(reader, outputs.items[i], 4);
        Value *value = find_result(scan, results, tuple[0]);
        ports[i] = 0;
        while (ports[i] < states.count && (!is_last(reader, tuple) || carried[ports[i]] != value))
            ports[i]++;
        if (ports[i] < states.count)
            continue;
        ports[i] = scan->body.graph->outputs.count;
        if (is_last(reader, tuple)) {
            add_stream(reader, &scan->stacked, (Item[4]){[3].integer = 1}, 1);
        } else {
            unsigned mask = add_stream(reader, &scan->stacked, tuple, value_rank(value));
            value = build(&scan->body, "Squeeze", VALUES(value, build_axes(&scan->body, mask)));
        }
        if (!reader_failed(reader))
            add_output(scan, value);
    }
}

static Attribute list_attribute(const char *name, IntegerList list) {
    return attribute_ints(name, list.items, list.count);
}

Item read_scan(Call *call) {
    Reader *reader = call->reader;
    Builder *builder = call->builder;
    const char *name = call_string(call, "body");
    Scan scan = {call, table_get_name(&reader->document.fragments, name),
                 .body = {graph_create(builder->graph->model, "step"), .error = builder->error},
                 .scope = scope_create(reader)};
    if (!scan.fragment)
        return reader_fail(reader, "there is no fragment %s", string_quote(reader->arena, name));
    if (call_integer(call, "skip"))
        return reader_fail(reader, "a scan that skips steps belongs to a pulsed model");
    if (reader->expansion->scan_depth == MAX_SCAN_NESTING)
        return reader_fail(reader, "scans nest deeper than the limit of %d", MAX_SCAN_NESTING);
    bind_inputs(&scan);
    Item outputs = call_list(call, "output");
    int *ports = ARENA_ARRAY(reader->arena, int, outputs.count);
    reader->builder = &scan.body;
    reader->expansion->scan_depth++;
    bind_outputs(&scan, run_fragment(reader, scan.fragment, &scan.scope), outputs, ports);
    reader->expansion->scan_depth--;
    reader->builder = builder;

    int state_count = scan.inputs.count - scan.scanned.axes.count;
    Value **results =
        build_outputs(builder, "Scan", (Values){scan.inputs.items, scan.inputs.count},
                      ATTRIBUTES(attribute_graph("body", scan.body.graph),
                                 attribute_int("num_scan_inputs", scan.scanned.axes.count),
                                 list_attribute("scan_input_axes", scan.scanned.axes),
                                 list_attribute("scan_input_directions", scan.scanned.directions),
                                 list_attribute("scan_output_axes", scan.stacked.axes),
                                 list_attribute("scan_output_directions", scan.stacked.directions)),
                      scan.body.graph->outputs.count);
    Item *items = ARENA_ARRAY(reader->arena, Item, outputs.count);
    for (int i = 0; i < outputs.count && !reader_failed(reader); i++) {
        Value *value = results[ports[i]];
        if (!type_is_ranked(&value->type))
            return reader_fail(reader, "the rank of a state changes from step to step");
        if (ports[i] >= state_count && is_last(reader, fields(reader, outputs.items[i], 4)))
            value = build(builder, "Gather", VALUES(value, build_integer(builder, -1)));
        items[i] = item_of_tensor(value);
    }
    return outputs.count == 1 ? items[0] : (Item){ITEM_TUPLE, outputs.count, .items = items};
}
