#include "graph/interface.h"

#include "base/suggestion.h"
#include "base/text.h"
#include "graph/inference.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS_LISTED = 12 };

typedef struct Editor {
    Model *model;
    const InterfaceEdit *edit;
    Arena *arena;
    Error *error;
    Table sizes; /* from a symbol's name to the Dim that replaces it */
    Names input_symbols;
    bool contradicts;  /* a fixed size changed or a symbol got two, so no declared size holds */
    bool *is_reshaped; /* for each of the edit's shapes */
} Editor;

typedef LIST(Value *) ValueList;

static Value *search(const Graph *graph, const char *name, Suggestion *suggestion) {
    ValueList values = {0};
    Arena *arena = arena_create(graph->model->arena);
    LIST_EACH (input, &graph->inputs)
        LIST_PUSH(arena, &values, *input);
    LIST_EACH (initializer, &graph->initializers)
        LIST_PUSH(arena, &values, *initializer);
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            LIST_PUSH(arena, &values, node->outputs[i]);
    Value *found = NULL;
    for (int i = 0; i < values.count && !found; i++) {
        const char *candidate = values.items[i]->name;
        if (candidate && string_equal(candidate, name))
            found = values.items[i];
        else if (candidate && suggestion)
            suggestion_consider(suggestion, candidate);
    }
    arena_destroy(arena);
    return found;
}

Value *model_find_value(const Model *model, const char *name, Error *error) {
    Value *value = search(model->graph, name, NULL);
    if (value)
        return value;
    Suggestion suggestion = {.typed = name};
    search(model->graph, name, &suggestion);
    error_set(error, "there is no tensor %s%s", string_quote(model->arena, name),
              suggestion_text(&suggestion, model->arena));
    return NULL;
}

bool graph_refuse_input(const Graph *graph, const char *name, Arena *arena, Error *error) {
    Suggestion suggestion = {.typed = name};
    Text list = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++) {
        const char *candidate = graph->inputs.items[i]->name;
        suggestion_consider(&suggestion, candidate);
        if (i <= MOST_INPUTS_LISTED)
            text_format(&list, "%s%s", i ? ", " : "",
                        i < MOST_INPUTS_LISTED ? string_quote(arena, candidate) : "...");
    }
    error_set(error, "there is no input %s%s", string_quote(arena, name),
              suggestion_text(&suggestion, arena));
    return error_note(error, "the model takes %s", list.size ? list.data : "no inputs");
}

static void keep_inputs(Graph *graph, const ValueList *inputs) {
    graph->inputs.count = 0;
    LIST_EACH (input, inputs)
        LIST_PUSH(graph->model->arena, &graph->inputs, *input);
}

static void freeze_inputs(Editor *editor) {
    Graph *graph = editor->model->graph;
    ValueList kept = {0};
    LIST_EACH (each, &graph->inputs) {
        Value *input = *each;
        if (input->fallback)
            value_replace_uses(input, graph_add_constant(graph, input->name, input->fallback));
        else
            LIST_PUSH(editor->arena, &kept, input);
    }
    keep_inputs(graph, &kept);
}

/* ---- Sizes ---- */

static void bind_symbol(Editor *editor, const char *name, Dim size) {
    void **slot = table_name_slot(&editor->sizes, name);
    if (!*slot)
        *slot = ARENA_COPY(editor->arena, Dim, &size, 1);
    editor->contradicts |= !dim_equal(*(const Dim *)*slot, size);
}

static Dim replace_symbol(void *user, Dim symbol) {
    const Editor *editor = user;
    const Dim *size = dim_name(symbol) ? table_get_name(&editor->sizes, dim_name(symbol)) : NULL;
    return size ? *size : symbol;
}

static Dim replace_input_symbol(void *user, Dim symbol) {
    Editor *editor = user;
    if (dim_name(symbol))
        LIST_PUSH(editor->arena, &editor->input_symbols, dim_name(symbol));
    return replace_symbol(editor, symbol);
}

static Dim named_size(Editor *editor, const char *text) {
    if (isdigit((unsigned char)*text))
        return dim_of(strtoll(text, NULL, 10));
    LIST_EACH (symbol, &editor->edit->symbols) {
        if (string_equal(symbol->name, text)) {
            LIST_PUSH(editor->arena, &editor->input_symbols, symbol->name);
            return dim_of(symbol->size);
        }
    }
    return dim_symbol(editor->model->symbols, text);
}

/* Checks the new shape, and notes what it says of the symbols in the old one. */
static bool bind_shape(Editor *editor, Value *input, const ShapeEdit *edit) {
    Shape *shape = &input->type.shape;
    const char *name = string_quote(editor->arena, edit->input);
    if (input->type.container != CONTAINER_TENSOR)
        return error_set(editor->error, "input %s is no tensor, so it has no shape", name);
    if (shape->rank == RANK_UNKNOWN && edit->sizes.count <= MAX_RANK)
        *shape = shape_fresh(editor->model->symbols, edit->sizes.count);
    if (shape->rank != edit->sizes.count)
        return error_set(editor->error, "input %s is %s, and cannot take a shape of rank %d", name,
                         type_text(&input->type, editor->arena), edit->sizes.count);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (string_equal(edit->sizes.items[axis], "?"))
            continue;
        Dim old = shape->dims[axis];
        Dim size = named_size(editor, edit->sizes.items[axis]);
        if (dim_name(old))
            bind_symbol(editor, dim_name(old), size);
        editor->contradicts |= dim_is_constant(old) && !dim_equal(old, size);
    }
    return true;
}

static Type revise(Editor *editor, const Type *declared) {
    Model *model = editor->model;
    return editor->contradicts ? type_forget_sizes(declared, model->symbols, model->arena)
                               : type_substitute(declared, replace_symbol, editor, model->arena);
}

static void redeclare(Value *value, Type type) {
    Port *port = ARENA_COPY(value->graph->model->arena, Port, value->declared, 1);
    port->type = type;
    value->declared = port;
}

static void revise_declarations(Editor *editor, Graph *graph) {
    LIST_EACH (input, &graph->inputs)
        if ((*input)->declared)
            redeclare(*input,
                      graph->owner ? revise(editor, &(*input)->declared->type) : (*input)->type);
    LIST_EACH (output, &graph->outputs)
        output->type = revise(editor, &output->type);
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]->declared)
                redeclare(node->outputs[i], revise(editor, &node->outputs[i]->declared->type));
        for (int i = 0; node_subgraph(node, i); i++)
            revise_declarations(editor, node_subgraph(node, i));
    }
}

/* Applies the symbols, and the shapes that are still to do, but not yet those of tensors that only
 * a cut will make inputs. All symbols are replaced at once, so that two may trade names. */
static bool resize_inputs(Editor *editor, bool before_cut) {
    const InterfaceEdit *edit = editor->edit;
    Graph *graph = editor->model->graph;
    editor->sizes = (Table){.arena = editor->arena};
    LIST_EACH (symbol, &edit->symbols)
        bind_symbol(editor, symbol->name, dim_of(symbol->size));
    Value **inputs = ARENA_ARRAY(editor->arena, Value *, edit->shapes.count);
    for (int i = 0; i < edit->shapes.count; i++) {
        const ShapeEdit *shape = &edit->shapes.items[i];
        Value *input = search(graph, shape->input, NULL);
        bool is_input = input && input->is_input;
        if (editor->is_reshaped[i] || (before_cut && !is_input))
            continue;
        if (!is_input)
            return graph_refuse_input(graph, shape->input, editor->arena, editor->error);
        if (!bind_shape(editor, input, shape))
            return false;
        editor->is_reshaped[i] = true;
        inputs[i] = input;
    }
    LIST_EACH (input, &graph->inputs)
        (*input)->type =
            type_substitute(&(*input)->type, replace_input_symbol, editor, editor->model->arena);
    for (int i = 0; i < edit->shapes.count; i++)
        for (int axis = 0; inputs[i] && axis < inputs[i]->type.shape.rank; axis++) {
            const char *size = edit->shapes.items[i].sizes.items[axis];
            if (!string_equal(size, "?"))
                inputs[i]->type.shape.dims[axis] = named_size(editor, size);
        }
    revise_declarations(editor, graph);
    return true;
}

static bool check_symbols_were_met(Editor *editor) {
    LIST_EACH (symbol, &editor->edit->symbols) {
        bool was_met = editor->edit->allows_absent_symbols;
        Suggestion suggestion = {.typed = symbol->name};
        LIST_EACH (name, &editor->input_symbols) {
            was_met |= string_equal(*name, symbol->name);
            suggestion_consider(&suggestion, *name);
        }
        if (!was_met)
            return error_set(editor->error, "no input has a size named %s%s",
                             string_quote(editor->arena, symbol->name),
                             suggestion_text(&suggestion, editor->arena));
    }
    return true;
}

/* ---- Cutting ---- */

static bool find_values(Editor *editor, const Names *names, ValueList *values) {
    Table found = {.arena = editor->arena};
    LIST_EACH (entry, names) {
        const char *separators = search(editor->model->graph, *entry, NULL) ? "" : ",";
        for (char *rest = string_copy(editor->arena, *entry); rest;) {
            Value *value =
                model_find_value(editor->model, strsep(&rest, separators), editor->error);
            if (!value)
                return false;
            void **slot = table_pointer_slot(&found, value);
            if (!*slot)
                LIST_PUSH(editor->arena, values, value);
            *slot = value;
        }
    }
    return true;
}

static bool type_is_known(const Type *type) {
    return type->container == CONTAINER_TENSOR ? type->element != ELEMENT_UNKNOWN
                                               : type->container != CONTAINER_UNKNOWN;
}

/* The type of a tensor that joins the interface, where a size is a number, a name or unknown. */
static bool interface_type(Editor *editor, const Value *value, Type *type) {
    *type = !type_is_known(&value->type) && value->declared ? value->declared->type : value->type;
    for (int axis = 0; type->container == CONTAINER_TENSOR && axis < type->shape.rank; axis++) {
        Dim *size = &type->shape.dims[axis];
        if (!dim_is_constant(*size) && !dim_name(*size))
            *size = dim_fresh_size(editor->model->symbols);
    }
    return type_is_known(type) ||
           error_set(editor->error, "cannot cut at %s, whose type is not known",
                     value_label(value, editor->arena));
}

static bool replace_outputs(Editor *editor, const ValueList *outputs) {
    Graph *graph = editor->model->graph;
    for (int i = 0; i < graph->outputs.count; i++)
        node_set_input(graph->sink, i, NULL);
    graph->outputs.count = graph->sink->input_count = 0;
    LIST_EACH (output, outputs) {
        Port port = {.name = (*output)->name};
        if (!interface_type(editor, *output, &port.type))
            return false;
        graph_add_output(graph, port, *output);
    }
    return true;
}

static bool cut(Editor *editor) {
    const InterfaceEdit *edit = editor->edit;
    Graph *graph = editor->model->graph;
    /* A fault may lie in what is cut away; one that stays is found again. */
    graph_infer(graph, &(Error){0});
    ValueList inputs = {0};
    ValueList outputs = {0};
    if (!find_values(editor, &edit->inputs, &inputs) ||
        !find_values(editor, &edit->outputs, &outputs) ||
        (outputs.count && !replace_outputs(editor, &outputs)))
        return false;
    Table named = {.arena = editor->arena};
    LIST_EACH (each, &inputs) {
        Value *value = *each;
        Type type = value->type;
        if (!interface_type(editor, value, &type))
            return false;
        if (!value->is_input) {
            *each = graph_add_input(graph, value->name, type);
            value_replace_uses(value, *each);
            value->name = NULL;
        }
        *table_pointer_slot(&named, *each) = *each;
    }
    model_remove_dead(editor->model);
    LIST_EACH (input, &graph->inputs)
        if ((*input)->uses && !table_get_pointer(&named, *input))
            LIST_PUSH(editor->arena, &inputs, *input);
    keep_inputs(graph, &inputs);
    return true;
}

/* Outputs declare the sizes that the edit has settled. */
static void settle_outputs(Graph *graph) {
    for (int i = 0; i < graph->outputs.count; i++) {
        const Type *inferred = &graph_output(graph, i)->type;
        Shape *declared = &graph->outputs.items[i].type.shape;
        if (!type_is_ranked(inferred))
            continue;
        if (declared->rank != inferred->shape.rank)
            *declared = shape_fresh(graph->model->symbols, inferred->shape.rank);
        for (int axis = 0; axis < declared->rank; axis++) {
            Dim size = inferred->shape.dims[axis];
            if (dim_is_constant(size) || dim_name(size))
                declared->dims[axis] = size;
        }
    }
}

static bool apply(Editor *editor) {
    const InterfaceEdit *edit = editor->edit;
    Graph *graph = editor->model->graph;
    bool cuts = edit->inputs.count || edit->outputs.count;
    if (edit->freeze_inputs)
        freeze_inputs(editor);
    if (!cuts && !edit->shapes.count && !edit->symbols.count)
        return graph_infer(graph, editor->error);
    if (cuts && !(resize_inputs(editor, true) && cut(editor)))
        return false;
    if (!resize_inputs(editor, false) || !check_symbols_were_met(editor))
        return false;
    if (!graph_infer(graph, editor->error))
        return false;
    settle_outputs(graph);
    return true;
}

bool model_edit_interface(Model *model, const InterfaceEdit *edit, Error *error) {
    Arena *arena = arena_create(model->arena);
    Editor editor = {model, edit, arena, error,
                     .is_reshaped = ARENA_ARRAY(arena, bool, edit->shapes.count)};
    bool done = apply(&editor);
    arena_destroy(arena);
    return done;
}

Type graph_output_type(const Graph *graph, int position) {
    const Type *declared = &graph->outputs.items[position].type;
    Type type = graph_output(graph, position)->type;
    if (!type_is_ranked(&type))
        return declared->container == CONTAINER_UNKNOWN ? type : *declared;
    for (int axis = 0; axis < type.shape.rank && declared->shape.rank == type.shape.rank; axis++)
        if (!dim_is_constant(type.shape.dims[axis]) && !dim_name(type.shape.dims[axis]))
            type.shape.dims[axis] = declared->shape.dims[axis];
    return type;
}
