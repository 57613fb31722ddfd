#include "report/listing.h"

#include "base/integer.h"
#include "graph/builder.h"
#include "graph/cost.h"
#include "graph/inference.h"
#include "graph/interface.h"
#include "report/columns.h"
#include "report/figures.h"
#include "report/phrases.h"

typedef struct Listing {
    Report *report;
    Arena *arena;
    const ListingOptions *options;
    Columns columns;
    int unknown_count; /* of results whose rank inference could not tell */
    Dim multiply_adds; /* a subgraph's count once */
} Listing;

static Dim multiply_adds_of(Node *node, Arena *scratch) {
    if (!node->is_inferred || !node_inputs_are_ranked(node))
        return dim_of(0);
    if (!node->op || node->op->kind || !node->op->expand)
        return node_multiply_adds(node, scratch);
    Builder builder = {node->graph, node, .error = &(Error){0}};
    build_expansion(&builder, node);
    Dim total = dim_of(0);
    for (int i = 0; i < builder.created.count && !builder.error->failed; i++)
        total = dim_add(total, multiply_adds_of(builder.created.items[i], scratch));
    builder_undo(&builder);
    return total;
}

static int64_t parameters_of(const Node *node) {
    int64_t count = 0;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (input && !input->is_attribute && (input->fallback || value_is_literal(input)))
            count = integer_add(count,
                                tensor_count(input->fallback ? input->fallback : input->constant));
    }
    return count;
}

static json_t *port_json(const Listing *listing, const char *name, const Type *type) {
    json_t *shape = json_null();
    if (type_is_ranked(type)) {
        shape = json_array();
        for (int axis = 0; axis < type->shape.rank; axis++)
            report_append(shape, size_json(type->shape.dims[axis], listing->arena));
    }
    return json_pack("{so ss so}", "name", report_name(listing->report, name ? name : ""), "type",
                     type_text(type, listing->arena), "shape", shape);
}

/* The type, and the elements of a computed shape. */
static const char *result_phrase(Value *value, Arena *arena) {
    Text text = {.arena = arena};
    text_append(&text, type_text(&value->type, arena));
    if (value->contents && !value->constant) {
        Contents contents = value_contents(value);
        for (int i = 0; i < contents.count; i++)
            text_format(&text, "%s%s%s", i ? "," : " = {", dim_text(contents.items[i], arena),
                        i + 1 == contents.count ? "}" : "");
    }
    return text_string(&text);
}

static const char *operands_phrase(const Node *node, Arena *arena) {
    Text text = {.arena = arena};
    for (int i = 0; i < node->input_count; i++)
        text_format(&text, "%s%s", i ? ", " : "", operand_phrase(node_input(node, i), arena));
    const char *attributes = attributes_phrase(node, arena);
    text_format(&text, "%s%s", text.size && *attributes ? "  " : "", attributes);
    return text_string(&text);
}

static const char *work_text(Dim work, Arena *arena) {
    return dim_is_constant(work) ? count_text(work.constant, arena) : dim_text(work, arena);
}

static void add_rows(Listing *listing, const Node *node, int depth, Dim work) {
    Arena *arena = listing->arena;
    const char *name = string_printable(arena, operator_name(node->domain, node->op_type, arena));
    int64_t parameters = parameters_of(node);
    for (int i = 0; i < node->output_count; i++) {
        Value *output = node->outputs[i];
        const char *result =
            node == listing->options->fault ? "(fails)" : result_phrase(output, arena);
        if (i == 0)
            COLUMNS_ADD(&listing->columns, string_format(arena, "%*s%s", 2 * depth, "", name),
                        operand_phrase(output, arena), result,
                        parameters ? count_text(parameters, arena) : "",
                        dim_is(work, 0) ? "" : work_text(work, arena),
                        operands_phrase(node, arena));
        else if (!output->is_omitted)
            COLUMNS_ADD(&listing->columns, "", operand_phrase(output, arena), result, "", "", "");
    }
}

static json_t *node_json(const Listing *listing, const Node *node, Dim work) {
    const Report *report = listing->report;
    json_t *inputs = json_array();
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        report_append(inputs,
                      input && input->name ? report_name(report, input->name) : json_null());
    }
    json_t *outputs = json_array();
    for (int i = 0; i < node->output_count; i++)
        report_append(outputs, port_json(listing, node->outputs[i]->name, &node->outputs[i]->type));
    return json_pack(
        "{so so so so sI so}", "name", report_name(report, node->name), "operator",
        report_name(report, operator_name(node->domain, node->op_type, listing->arena)), "inputs",
        inputs, "outputs", outputs, "parameters", (json_int_t)parameters_of(node), "multiply_adds",
        size_json(work, listing->arena));
}

static bool is_known(const Type *type) {
    return type->item || type_is_ranked(type);
}

/* `list` is NULL for a summary. */
static void list_graph(Listing *listing, const Graph *graph, int depth, json_t *list) {
    GRAPH_EACH_NODE (node, graph) {
        if (node_is_literal(node))
            continue;
        bool fails = node == listing->options->fault;
        for (int i = 0; i < node->output_count; i++)
            listing->unknown_count +=
                !node->outputs[i]->is_omitted && !is_known(&node->outputs[i]->type);
        Arena *scratch = arena_create(listing->arena);
        Dim work = fails ? dim_of(0) : multiply_adds_of(node, scratch);
        arena_destroy(scratch);
        listing->multiply_adds = dim_add(listing->multiply_adds, work);
        json_t *json = list ? report_append(list, node_json(listing, node, work)) : NULL;
        if (list)
            add_rows(listing, node, depth, work);
        if (fails)
            return;
        json_t *subgraphs =
            json && node_subgraph(node, 0) ? report_put(json, "subgraphs", json_array()) : NULL;
        for (int i = 0; node_subgraph(node, i); i++) {
            json_t *inner = subgraphs ? report_append(subgraphs, json_array()) : NULL;
            const char *title = string_printable(listing->arena, node_subgraph(node, i)->name);
            COLUMNS_ADD(&listing->columns,
                        string_format(listing->arena, "%*s%s:", 2 * depth + 1, "", title), "", "",
                        "", "", "");
            list_graph(listing, node_subgraph(node, i), depth + 1, inner);
        }
    }
}

static void list_interface(Listing *listing, const Model *model) {
    Report *report = listing->report;
    Arena *arena = listing->arena;
    text_format(&report->text, "%s: IR version %d", string_printable(arena, model->source),
                model->ir_version);
    report_set(report, "ir_version", json_integer(model->ir_version));
    json_t *opsets = report_set(report, "opsets", json_object());
    LIST_EACH (opset, &model->opsets) {
        const char *domain = string_printable(arena, opset->domain);
        text_format(&report->text, ", %s %d", *domain ? domain : "opset", opset->version);
        report_put(opsets, domain, json_integer(opset->version));
    }
    text_append(&report->text, "\n\n");

    const Graph *graph = model->graph;
    Columns columns = {arena, .alignment = "llll"};
    json_t *inputs = report_set(report, "inputs", json_array());
    LIST_EACH (each, &graph->inputs) {
        const Value *input = *each;
        report_append(inputs, port_json(listing, input->name, &input->type));
        COLUMNS_ADD(&columns, "input", string_printable(arena, input->name),
                    type_text(&input->type, arena), input->fallback ? "has a default" : "");
    }
    json_t *outputs = report_set(report, "outputs", json_array());
    for (int i = 0; i < graph->outputs.count; i++) {
        const Type *inferred = &graph_output(graph, i)->type;
        Type type = type_is_ranked(inferred) ? *inferred : graph_output_type(graph, i);
        report_append(outputs, port_json(listing, graph->outputs.items[i].name, &type));
        COLUMNS_ADD(&columns, "output", string_printable(arena, graph->outputs.items[i].name),
                    type_text(&type, arena), "");
    }
    columns_print(&columns, &report->text);
    text_append(&report->text, "\n");
}

static void list_totals(Listing *listing, const Figures *figures) {
    Report *report = listing->report;
    Arena *arena = listing->arena;
    json_t *totals = report_set(report, "totals", figures_json(report, figures));
    report_put(totals, "multiply_adds", size_json(listing->multiply_adds, arena));
    Columns columns = {arena, .alignment = "lr"};
    LIST_EACH (entry, &figures->operators)
        COLUMNS_ADD(&columns, string_printable(arena, entry->name),
                    count_text(entry->count, arena));
    columns_print(&columns, &report->text);
    text_format(&report->text, "\n%s nodes, %s parameters (%s), %s multiply-adds\n",
                count_text(figures->nodes, arena), count_text(figures->parameters, arena),
                amount_text((double)figures->weight_bytes, "B", arena),
                work_text(listing->multiply_adds, arena));
    report_put(totals, "unknown_shapes", json_integer(listing->unknown_count));
    if (listing->unknown_count)
        text_format(&report->text,
                    "the multiply-adds leave out what reads the %s tensors of unknown rank\n",
                    count_text(listing->unknown_count, arena));
}

void report_listing(Report *report, Model *model, const ListingOptions *options) {
    Arena *arena = report->scratch;
    Listing listing = {report, arena, options, .columns = {arena, .alignment = "lllrrl"}};
    Figures figures = figures_of(model, arena);
    list_interface(&listing, model);
    COLUMNS_ADD(&listing.columns, "operator", "result", "type", "parameters", "multiply-adds",
                "operands");
    list_graph(&listing, model->graph, 0,
               options->summary ? NULL : report_set(report, "nodes", json_array()));
    if (!options->summary) {
        columns_print(&listing.columns, &report->text);
        text_append(&report->text, "\n");
    }
    if (!options->fault)
        list_totals(&listing, &figures);
}
