/* The graph and what it calls on by name: inputs, variables, submodels and the bodies of scans. */
#include "formats/nnef/reader.h"

#include "base/integer.h"
#include "formats/nnef/data.h"
#include "formats/nnef/names.h"

/* The newest opset that every onnxruntime of the last years runs. */
enum { OPSET_OF_RESULT = 21 };

static const char *original_name(const Reader *reader, const char *role, const char *identifier) {
    const char *name = names_find(&reader->names, role, identifier);
    return string_copy(builder_arena(reader->builder), name ? name : identifier);
}

static bool reader_open(Reader *reader) {
    Arena *arena = reader->arena;
    Error *error = reader->builder->error;
    Bytes text = reader->bundle.graph;
    reader->quantized = reader->variables = reader->sizes = (Table){.arena = arena};
    if (!parse_document(text, &reader->document, arena, error))
        return error_locate(error, "graph.nnef");
    reader->names = names_read(text, arena);
    reader->expansion->steps_left = integer_min(
        reader->expansion->steps_left + (int64_t)text.size * STEPS_PER_BYTE, MAX_EXPANSION_STEPS);
    if (!bundle_find(&reader->bundle, "graph.quant", &text, error))
        return !error->failed;
    reader->quantization = scanner_create(text, arena, error);
    return parse_quantization(&reader->quantization, &reader->quantized) ||
           error_locate(error, "graph.quant");
}

/* Quantizes and names the tensors that a statement of the graph has assigned. */
static void adopt(Reader *reader, Scope *scope, const Expression *target, int first_new_value) {
    if (reader_failed(reader))
        return;
    LIST_EACH (part, &target->operands)
        adopt(reader, scope, *part, first_new_value);
    Item *item =
        target->kind == EXPRESSION_NAME ? table_get_name(&scope->items, target->name) : NULL;
    if (!item)
        return;
    Value *before = item->kind == ITEM_TENSOR ? item->tensor : NULL;
    if (table_get_name(&reader->quantized, target->name))
        *item = item_of_tensor(
            read_quantized(reader, target->name, item_tensor(reader, *item, ELEMENT_FLOAT)));
    Value *value = item->kind == ITEM_TENSOR ? quantized_storage(item->tensor) : NULL;
    /* An input keeps its name even if its quantization is computed in floats. */
    if (before && before->is_input && before->id >= first_new_value)
        value = before;
    if (!value || value->id < first_new_value)
        return;
    value->name = original_name(reader, "tensor", target->name);
    if (value->producer && !*value->producer->name && !value->port)
        value->producer->name = names_find(&reader->names, "node", target->name)
                                    ? original_name(reader, "node", target->name)
                                    : "";
}

/* `arguments` is NULL but in a submodel. */
static void run_statement(Reader *reader, Scope *scope, const Assignment *assignment,
                          const Table *arguments) {
    const Expression *target = assignment->target;
    int first_new_value = reader->builder->graph->model->value_count;
    reader->argument = arguments ? table_get_name(arguments, target->name) : NULL;
    assign(reader, scope, target, evaluate(reader, scope, assignment->source));
    adopt(reader, scope, target, first_new_value);
    if (reader_failed(reader) && !reader->is_located)
        syntax_locate(&reader->document.scanner, target->position);
    else if (reader_failed(reader) &&
             table_get_name(&reader->document.fragments, assignment->source->name))
        error_note(reader->builder->error, "in the call of %s that makes %s",
                   string_quote(reader->arena, assignment->source->name),
                   string_quote(reader->arena, target->name));
}

static Value *find_port(Reader *reader, const Scope *scope, const char *identifier) {
    const Item *item = table_get_name(&scope->items, identifier);
    if (item)
        return item_tensor(reader, *item, ELEMENT_UNKNOWN);
    return builder_fail(reader->builder, "the graph declares %s but never assigns it",
                        string_quote(reader->arena, identifier));
}

/* Returns the outputs. */
static Value **run_graph(Reader *reader, const Table *arguments, Table *externals) {
    const Fragment *graph = &reader->document.graph;
    Scope scope = scope_create(reader);
    for (int i = 0; i < graph->body.count && !reader_failed(reader); i++) {
        const Assignment *assignment = &graph->body.items[i];
        const Graph *built = reader->builder->graph;
        int input_count = built->inputs.count;
        run_statement(reader, &scope, assignment, arguments);
        if (built->inputs.count > input_count)
            *table_name_slot(externals, assignment->target->name) =
                built->inputs.items[input_count];
    }
    bool is_located = reader_failed(reader);
    Value **outputs = ARENA_ARRAY(reader->arena, Value *, graph->results.count);
    for (int i = 0; i < graph->results.count; i++)
        outputs[i] = find_port(reader, &scope, graph->results.items[i].name);
    if (reader_failed(reader) && !is_located)
        syntax_locate(&reader->document.scanner, graph->position);
    return outputs;
}

/* The graph's header, and not the order of its statements, gives the order of the inputs. */
static bool order_inputs(Reader *reader, Table *externals) {
    const Fragment *header = &reader->document.graph;
    Graph *graph = reader->builder->graph;
    if (header->parameters.count != graph->inputs.count)
        reader_fail(reader, "the graph declares %d inputs but has %d externals",
                    header->parameters.count, graph->inputs.count);
    for (int i = 0; i < header->parameters.count && !reader_failed(reader); i++) {
        const char *identifier = header->parameters.items[i].name;
        void **input = table_name_slot(externals, identifier);
        if (*input)
            graph->inputs.items[i] = *input;
        else
            reader_fail(reader, "the input %s has no external of its own",
                        string_quote(reader->arena, identifier));
        *input = NULL;
    }
    if (reader_failed(reader))
        syntax_locate(&reader->document.scanner, header->position);
    return !reader_failed(reader);
}

static bool read_graph(Reader *reader) {
    const Fragment *header = &reader->document.graph;
    Graph *graph = reader->builder->graph;
    Table externals = {.arena = reader->arena};
    graph->name = string_copy(builder_arena(reader->builder), header->name);
    Value **outputs = run_graph(reader, NULL, &externals);
    if (reader_failed(reader) || !order_inputs(reader, &externals))
        return error_locate(reader->builder->error, "graph.nnef");
    for (int i = 0; i < header->results.count; i++) {
        const char *identifier = header->results.items[i].name;
        Value *value = table_get_name(&reader->quantized, identifier)
                           ? quantized_storage(outputs[i])
                           : outputs[i];
        graph_add_output(
            graph, (Port){original_name(reader, "tensor", identifier), value->type, NULL}, value);
    }
    model_remove_dead(graph->model);
    return true;
}

bool nnef_read(const Source *source, Model *model, Error *error) {
    Arena *arena = arena_create(model->arena);
    model_set_opset(model, "", OPSET_OF_RESULT);
    model->graph = graph_create(model, "");
    Builder builder = {.graph = model->graph, .error = error};
    Expansion expansion = {STEPS_OF_ANY_TEXT, .routines = {.arena = arena},
                           .submodels = {.arena = arena}};
    Reader reader = {.builder = &builder, .arena = arena, .expansion = &expansion};
    bool done = bundle_open(source, &reader.bundle, model->arena, error) && reader_open(&reader) &&
                read_graph(&reader);
    arena_destroy(arena);
    return done;
}

static Value *add_input(const Call *call, Item sizes) {
    Reader *reader = call->reader;
    Graph *graph = call->builder->graph;
    Shape shape = {0};
    for (int axis = 0; axis < sizes.count; axis++)
        shape_append(&shape,
                     sizes.items[axis].kind == ITEM_SYMBOL
                         ? dim_symbol(graph->model->symbols,
                                      original_name(reader, "symbol", sizes.items[axis].string))
                         : dim_of(item_integer(reader, sizes.items[axis])));
    if (graph != graph->model->graph ||
        !shape_check_limits(&shape, reader->arena, call->builder->error))
        return builder_fail(call->builder, "only the graph itself has inputs");
    ElementType element =
        call_has(call, "datum_type") ? call_element(call, "datum_type") : call_generic(call);
    return graph_add_input(graph, NULL, type_tensor(element, &shape));
}

static Item read_external(Call *call) {
    Reader *reader = call->reader;
    Item sizes = call_list(call, "shape");
    Value *input = reader->argument ? reader->argument : add_input(call, sizes);
    if (value_rank(input) != sizes.count)
        return reader_fail(reader, "the submodel takes a tensor of rank %d, not %d", sizes.count,
                           value_rank(input));
    for (int axis = 0; axis < sizes.count; axis++)
        if (sizes.items[axis].kind == ITEM_SYMBOL &&
            !table_get_name(&reader->sizes, sizes.items[axis].string))
            *table_name_slot(&reader->sizes, sizes.items[axis].string) =
                build_size_scalar(call->builder, input, axis);
    return item_of_tensor(input);
}

static const Tensor *load_variable(Reader *reader, const char *label) {
    Error *error = reader->builder->error;
    const char *name = string_format(reader->arena, "%s.dat", label);
    void **tensor = table_name_slot(&reader->variables, label);
    Bytes contents;
    if (*tensor)
        return *tensor;
    if (!bundle_find(&reader->bundle, name, &contents, error))
        reader_fail(reader, "there is no file %s", string_quote(reader->arena, name));
    else if (!(*tensor = (void *)data_read(contents, builder_arena(reader->builder), error)))
        error_locate(error, "%s", string_printable(reader->arena, name));
    return *tensor;
}

/* tract declares every variable as scalar, so the file alone gives the type. */
static Item read_variable(Call *call) {
    Arena *arena = call->reader->arena;
    Integers sizes = call_integers(call, "shape");
    const char *label = call_string(call, "label");
    const Tensor *tensor = reader_failed(call->reader) ? NULL : load_variable(call->reader, label);
    if (!tensor)
        return (Item){0};
    Shape stored = tensor_shape(tensor);
    Shape declared = shape_of_sizes(sizes.items, (int)integer_min(sizes.count, MAX_RANK));
    if (!shape_equal(&stored, &declared))
        return reader_fail(call->reader, "%s.dat has the shape %s, not %s",
                           string_printable(arena, label), shape_text(&stored, arena),
                           shape_text(&declared, arena));
    return item_of_tensor(build_constant(call->builder, tensor));
}

static Item read_constant(Call *call) {
    Value *value = item_tensor(call->reader, call_item(call, "value"), call_generic(call));
    Value *sizes = call_sizes(call, "shape");
    if (!dim_is(shape_count(&value->type.shape), 1))
        return item_of_tensor(build_reshape(call->builder, value, VALUES(sizes)));
    value = build_reshape(call->builder, value, (Values){0});
    return item_of_tensor(build(call->builder, "Expand", VALUES(value, sizes)));
}

static const Reader *open_submodel(Reader *outer, const char *label) {
    Table *submodels = &outer->expansion->submodels;
    const char *key =
        string_format(outer->arena, "%p%s", (const void *)outer->bundle.graph.data, label);
    Reader *inner = table_get_name(submodels, key);
    if (inner)
        return inner;
    inner = ARENA_NEW(outer->arena, Reader);
    *inner =
        (Reader){.builder = outer->builder, .arena = outer->arena, .expansion = outer->expansion};
    if (submodels->count == MAX_SUBMODELS)
        reader_fail(outer, "there are more submodels than the limit of %d", MAX_SUBMODELS);
    *table_name_slot(submodels, key) = inner;
    return !reader_failed(outer) &&
                   bundle_open_inner(&outer->bundle, label, &inner->bundle,
                                     outer->builder->error) &&
                   reader_open(inner)
               ? inner
               : NULL;
}

static Item read_submodel(Call *call) {
    Reader *outer = call->reader;
    const char *label = call_string(call, "label");
    if (outer->nesting == MAX_SUBMODEL_NESTING)
        return reader_fail(outer, "submodels nest deeper than the limit of %d",
                           MAX_SUBMODEL_NESTING);
    const Reader *opened = reader_failed(outer) ? NULL : open_submodel(outer, label);
    Item inputs = call_item(call, "input");
    inputs = item_is_list(inputs)
                 ? inputs
                 : item_of_tensors(outer, ITEM_ARRAY, (Value *[]){call_tensor(call, "input")}, 1);
    Item result = {0};
    if (opened) {
        Reader inner = *opened;
        const Fragment *header = &inner.document.graph;
        inner.builder = call->builder;
        inner.nesting = outer->nesting + 1;
        inner.variables = inner.sizes = (Table){.arena = outer->arena};
        Table arguments = {.arena = outer->arena};
        if (inputs.count != header->parameters.count)
            return reader_fail(outer, "it takes %d inputs", header->parameters.count);
        for (int i = 0; i < inputs.count; i++)
            *table_name_slot(&arguments, header->parameters.items[i].name) =
                item_tensor(outer, inputs.items[i], ELEMENT_UNKNOWN);
        Value **outputs = run_graph(&inner, &arguments, &(Table){.arena = outer->arena});
        result = item_of_tensors(outer, ITEM_TUPLE, outputs, header->results.count);
    }
    if (reader_failed(outer))
        error_locate(call->builder->error, "%s", string_printable(outer->arena, label));
    return result.count == 1 ? result.items[0] : result;
}

const Operation operations_of_graphs[] = {
    {"external", "shape", .read = read_external},
    {"tract_core_external", "shape, datum_type", .read = read_external},
    {"variable", "shape, label", .read = read_variable},
    {"constant", "shape, value", .read = read_constant},
    {"tract_core_submodel", "input, label", .read = read_submodel},
    {"tract_core_scan",
     "body, scan, full, state, output, skip = 0, reset_every_turn = false, external_state = false",
     .read = read_scan},
    {0},
};
