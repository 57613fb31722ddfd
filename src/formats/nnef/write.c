/* The graph, its interface, and the identifiers and constants of its statements. */
#include "formats/nnef/writer.h"

#include "base/bytes.h"
#include "formats/nnef/data.h"
#include "formats/nnef/names.h"
#include "formats/nnef/operations.h"
#include "graph/numbers.h"

#include <math.h>

static const char *phrase_list(Writer *writer, const char *format, va_list arguments) {
    Text text = {.arena = writer->arena};
    text_format_list(&text, format, arguments);
    return text_string(&text);
}

const char *phrase(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = phrase_list(writer, format, arguments);
    va_end(arguments);
    return text;
}

void writer_needs_tract(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!writer->reason)
        writer->reason = phrase_list(writer, format, arguments);
    va_end(arguments);
}

void writer_needs_floats(Writer *writer, const Value *value) {
    if (value->type.element != ELEMENT_FLOAT)
        writer_needs_tract(writer, "arithmetic on %s", element_name(value->type.element));
}

const char *writer_fail(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(writer->error, format, arguments);
    va_end(arguments);
    return "";
}

static void assign(Writer *writer, const char *identifier, const char *expression) {
    if (bytes_have_prefix(bytes_of_string(expression), "tract_"))
        writer_needs_tract(writer, "the operation %.*s", (int)strcspn(expression, "("), expression);
    writer->uses_onnx_registry |= bytes_have_prefix(bytes_of_string(expression), "tract_onnx_");
    text_format(&writer->block->text, "    %s = %s;\n", identifier, expression);
}

const char *emit(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *expression = phrase_list(writer, format, arguments);
    va_end(arguments);
    const char *identifier = identifier_create(
        &writer->identifiers, phrase(writer, "%.*s", (int)strcspn(expression, "(<"), expression));
    assign(writer, identifier, expression);
    return identifier;
}

static const char *identify_plainly(Writer *writer, const char *name, const char *fallback) {
    const char *identifier = identifier_create(&writer->identifiers, name ? name : fallback);
    if (name && !string_equal(identifier, name))
        names_record(&writer->comments, "tensor", identifier, name);
    return identifier;
}

static const char *identify(Writer *writer, const char *name, const char *fallback) {
    const char *extended = name && writer->files->options.extends_identifiers
                               ? identifier_extend(&writer->identifiers, name)
                               : NULL;
    if (extended)
        writer_needs_tract(writer, "extended identifiers");
    return extended ? extended : identify_plainly(writer, name, fallback);
}

static void remember(Writer *writer, const Value *value, const char *text) {
    *table_pointer_slot(&writer->block->operands, value) = (void *)text;
}

void writer_note_sizes(Writer *writer, const Value *value, const char *identifier) {
    const Shape *shape = &value->type.shape;
    remember(writer, value, identifier);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (dim_is(shape->dims[axis], 0))
            writer_needs_tract(writer, "a tensor without elements");
        if (dim_is_constant(shape->dims[axis]))
            continue;
        void **size = table_slot(&writer->block->sizes, &shape->dims[axis], sizeof(Dim));
        if (!*size)
            *size = (void *)phrase(writer, "tract_core_shape_of(%s)[%d]", identifier, axis);
    }
}

static const char *identify_result(Writer *writer, const Value *value) {
    const Node *node = value->producer;
    const char *identifier = table_get_pointer(&writer->reserved, value);
    identifier = identifier ? identifier : identify(writer, value->name, node->op_type);
    if (!type_is_ranked(&value->type) || !datum_name(value->type.element))
        writer_fail(writer, "NNEF has no value of the type %s",
                    type_text(&value->type, writer->arena));
    if (*node->name && !value->port)
        names_record(&writer->comments, "node", identifier, node->name);
    writer_note_sizes(writer, value, identifier);
    return identifier;
}

void define(Writer *writer, Values results, const char *expression) {
    Text target = {.arena = writer->arena};
    for (int i = 0; i < results.count; i++)
        list_append(&target, identify_result(writer, results.items[i]));
    assign(writer, phrase(writer, results.count > 1 ? "(%s)" : "%s", text_string(&target)),
           expression);
}

/* The standard's three types; NULL for any other. */
static const char *standard_type(ElementType element) {
    return element == ELEMENT_FLOAT   ? "scalar"
           : element == ELEMENT_INT64 ? "integer"
           : element == ELEMENT_BOOL  ? "logical"
                                      : NULL;
}

const char *variable(Writer *writer, const Tensor *tensor, const char *name) {
    const char *identifier = identify_plainly(writer, name, "constant");
    const char *type = standard_type(tensor->element);
    void **label = table_pointer_slot(&writer->labels, tensor);
    if (!*label) {
        Destination *files = writer->files;
        WrittenFile file = {string_format(files->arena, "%s.dat", identifier),
                            {.arena = files->arena}};
        if (!writer->error->failed && !data_write(tensor, &file.contents, writer->error))
            error_locate(writer->error, "%s",
                         string_quote(writer->arena, name ? name : identifier));
        LIST_PUSH(files->arena, &files->files, file);
        *label = (void *)identifier;
    }
    if (!type || !tensor_count(tensor))
        writer_needs_tract(writer,
                           type ? "a tensor without elements" : "a tensor that is not of floats");
    assign(writer, identifier,
           phrase(writer, "variable<%s>(shape = %s, label = '%s')", type ? type : "scalar",
                  integers_text(writer, tensor->dims, tensor->rank), (const char *)*label));
    return identifier;
}

/* Whether the value is a size, or a vector of them, that can be written without its nodes. */
static bool is_sizes(const Writer *writer, const Value *value) {
    const Shape *shape = &value->type.shape;
    if (!value->contents || !element_is(value->type.element, CLASS_SIGNED) || shape->rank > 1)
        return false;
    for (int64_t i = 0; i < shape_count(shape).constant; i++)
        if (!size_can_be_written(writer, value->contents[i]))
            return false;
    return true;
}

static const char *write_operand(Writer *writer, const Value *value) {
    const Tensor *tensor = value->constant;
    if (tensor && !tensor->rank && tensor->element == ELEMENT_FLOAT && !tensor->missing &&
        isfinite(tensor_real(tensor, 0)))
        return real_text(writer, tensor_real(tensor, 0));
    if (tensor)
        return variable(writer, tensor, value->name);
    if (!is_sizes(writer, value))
        return writer_fail(writer, "%s cannot be computed in NNEF",
                           value_label(value, writer->arena));
    const Shape *shape = &value->type.shape;
    return emit(writer, "tract_core_cast(%s, to = '%s')",
                shape->rank ? sizes_text(writer, value->contents, (int)shape->dims[0].constant)
                            : size_text(writer, value->contents[0]),
                datum_name(value->type.element));
}

const char *operand(Writer *writer, const Value *value) {
    if (!table_get_pointer(&writer->block->operands, value))
        remember(writer, value, write_operand(writer, value));
    return table_get_pointer(&writer->block->operands, value);
}

const char *operand_of_rank(Writer *writer, const Value *value, int rank) {
    int missing = rank - value_rank(value);
    if (missing <= 0 || !value->constant)
        return emit_on_axes(writer, "unsqueeze", operand(writer, value), axes_between(0, missing));
    const void *key[] = {value, (const char *)value + missing};
    if (!table_get(&writer->block->operands, key, sizeof key)) {
        Tensor *raised = ARENA_COPY(writer->arena, Tensor, value->constant, 1);
        for (int axis = 0; axis < rank; axis++)
            raised->dims[axis] = axis < missing ? 1 : value->constant->dims[axis - missing];
        raised->rank = rank;
        const char *identifier = variable(writer, raised, value->name);
        *table_slot(&writer->block->operands, key, sizeof key) = (void *)identifier;
    }
    return table_get(&writer->block->operands, key, sizeof key);
}

Block block_create(Writer *writer) {
    return (Block){{.arena = writer->arena}, {.arena = writer->arena}, {.arena = writer->arena}};
}

static const char *write_expression(Writer *writer, const Node *node) {
    static const NodeWriter *const tables[] = {view_writers, arithmetic_writers};
    if (!node->op || node->function || !node_inputs_are_ranked(node) ||
        !type_is_ranked(&node->outputs[0]->type))
        return writer_fail(writer, "NNEF needs a known operator, and the rank of every tensor");
    const Type *type = &node->outputs[0]->type;
    if (node->output_count == 1 && dim_is(shape_count(&type->shape), 0))
        return empty_text(writer, type);
    for (int table = 0; table < COUNT_OF(tables); table++)
        for (const NodeWriter *row = tables[table]; row->operators; row++)
            if (string_position_among(node->op_type, row->operators) >= 0 &&
                node_is(node, node->op_type))
                return row->write(writer, node);
    if (node_is(node, node->op_type) && operation_of_operator(node->op_type))
        return write_plain(writer, node);
    return writer_fail(writer, "NNEF lacks the operator");
}

static bool needs_statement(const Writer *writer, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses && !node->outputs[i]->constant &&
            !is_sizes(writer, node->outputs[i]))
            return true;
    return false;
}

void write_nodes(Writer *writer, const Graph *graph) {
    for (const Node *node = graph->first; node && !writer->error->failed; node = node->next) {
        const char *expression =
            needs_statement(writer, node) ? write_expression(writer, node) : NULL;
        if (expression)
            define(writer, VALUES(node->outputs[0]), expression);
        if (writer->error->failed)
            node_locate(node, writer->error);
    }
}

static void declare_symbol(Writer *writer, Dim size) {
    void **symbol = table_slot(&writer->symbols, &size, sizeof size);
    if (*symbol)
        return;
    const char *name = dim_name(size);
    const char *identifier = identifier_create(&writer->identifiers, name ? name : "size");
    *symbol = (void *)identifier;
    text_format(&writer->extensions, "extension tract_symbol %s;\n", identifier);
    if (name && !string_equal(identifier, name))
        names_record(&writer->comments, "symbol", identifier, name);
}

static void write_input(Writer *writer, const Value *input, const char *identifier) {
    const Type *type = &input->type;
    if (!type_is_ranked(type) || !datum_name(type->element)) {
        writer_fail(writer, "the input %s has the type %s, which NNEF lacks",
                    value_label(input, writer->arena), type_text(type, writer->arena));
        return;
    }
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (!dim_is_constant(type->shape.dims[axis]))
            declare_symbol(writer, type->shape.dims[axis]);
    const char *shape = sizes_text(writer, type->shape.dims, type->shape.rank);
    assign(writer, identifier,
           standard_type(type->element)
               ? phrase(writer, "external<%s>(shape = %s)", standard_type(type->element), shape)
               : phrase(writer, "tract_core_external(shape = %s, datum_type = '%s')", shape,
                        datum_name(type->element)));
    writer_note_sizes(writer, input, identifier);
}

/* The interface takes its identifiers first, so that they are its names wherever they can be. */
static const char *write_graph(Writer *writer, const Graph *graph) {
    Text header = {.arena = writer->arena};
    const char **inputs = ARENA_ARRAY(writer->arena, const char *, graph->inputs.count);
    const char **outputs = ARENA_ARRAY(writer->arena, const char *, graph->outputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        inputs[i] = identify(writer, graph->inputs.items[i]->name, "input");
        text_format(&header, "%s%s", i ? ", " : "", inputs[i]);
    }
    text_append(&header, ") -> (");
    for (int i = 0; i < graph->outputs.count; i++) {
        outputs[i] = identify(writer, graph->outputs.items[i].name, "output");
        *table_pointer_slot(&writer->reserved, graph_output(graph, i)) = (void *)outputs[i];
        text_format(&header, "%s%s", i ? ", " : "", outputs[i]);
    }
    if (!graph->inputs.count)
        writer_needs_tract(writer, "a graph without inputs");
    for (int i = 0; i < graph->inputs.count; i++)
        write_input(writer, graph->inputs.items[i], inputs[i]);
    write_nodes(writer, graph);
    for (int i = 0; i < graph->outputs.count; i++) {
        const char *value = operand(writer, graph_output(graph, i));
        if (value != outputs[i])
            assign(writer, outputs[i], phrase(writer, "copy(%s)", value));
    }
    const char *name =
        identifier_create(&(Table){.arena = writer->arena}, *graph->name ? graph->name : "network");
    return phrase(writer, "graph %s(%s)\n{\n%s}\n", name, text_string(&header),
                  text_string(&writer->block->text));
}

static void append_section(Text *text, const char *section) {
    if (*section)
        text_format(text, "\n%s", section);
}

/* Returns why the standard does not suffice, or NULL. */
static const char *write_document(const Model *model, Destination *files, bool in_tract,
                                  Error *error) {
    Arena *arena = files->arena;
    Table table = {.arena = arena};
    Text text = {.arena = arena};
    Writer writer = {arena,
                     error,
                     files,
                     in_tract,
                     .identifiers = table,
                     .reserved = table,
                     .labels = table,
                     .symbols = table,
                     .extensions = text,
                     .comments = text,
                     .fragments = text};
    Block block = block_create(&writer);
    writer.block = &block;
    files->files.count = 0;
    LIST_PUSH(arena, &files->files, (WrittenFile){"graph.nnef", {.arena = arena}});
    const char *graph = write_graph(&writer, model->graph);
    text_append(&text, "version 1.0;\n");
    if (in_tract)
        text_format(&text, "\nextension tract_registry tract_core;\n%s%s",
                    writer.uses_onnx_registry ? "extension tract_registry tract_onnx;\n" : "",
                    text_string(&writer.extensions));
    append_section(&text, text_string(&writer.comments));
    text_append(&text, text_string(&writer.fragments));
    append_section(&text, graph);
    rope_append(&files->files.items[0].contents, text.data, text.size);
    return writer.reason;
}

bool nnef_write(const Model *model, Destination *files, Error *error) {
    const char *reason = write_document(model, files, false, error);
    if (reason && !error->failed)
        write_document(model, files, true, error);
    if (files->options.dialect && reason)
        text_format(files->options.dialect,
                    "tract's dialect of NNEF, which Khronos's tools do not load, because of %s",
                    reason);
    else if (files->options.dialect)
        text_append(files->options.dialect,
                    "portable NNEF, which both Khronos's tools and tract load");
    return !error->failed;
}
