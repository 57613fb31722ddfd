#include "report/model_page.h"

#include "report/figures.h"
#include "report/html.h"
#include "report/phrases.h"
#include "report/trace.h"

extern const char asset_model_css[], asset_elements_js[], asset_charts_js[], asset_graph_js[],
    asset_nodes_js[], asset_page_js[];

/* Rows refer to tensors by their place in the list, and links to what they do in the same way. */
typedef struct Describer {
    const Report *report;
    const Monitor *monitor;
    const Node *fault;
    Arena *scratch; /* for one node */
    int *places;    /* of each value, plus one */
    Table actions;  /* from a phrase to its JSON number */
    Table primes;
    json_t *tensors, *rows, *action_list;
} Describer;

static json_t *tensor_place(Describer *describer, const Value *value) {
    if (!value)
        return json_null();
    Arena *arena = describer->scratch;
    if (describer->places[value->id])
        return json_integer(describer->places[value->id] - 1);
    const char *name = value->name ? value->name : string_format(arena, "(new %d)", value->id);
    json_t *json = json_pack("{so}", "name", report_name(describer->report, name));
    if (value->type.shape.rank != RANK_UNKNOWN) {
        json_t *shape = json_array();
        for (int axis = 0; axis < value->type.shape.rank; axis++)
            report_append(shape, size_json(value->type.shape.dims[axis], arena));
        report_put(json, "shape", shape);
    }
    report_put(json, "type",
               json_string(type_is_ranked(&value->type) ? element_name(value->type.element)
                                                        : type_text(&value->type, arena)));
    if (value_is_literal(value))
        report_put(json, "literal", json_string(operand_phrase(value, arena)));
    report_append(describer->tensors, json);
    describer->places[value->id] = (int)json_array_size(describer->tensors);
    return json_integer(describer->places[value->id] - 1);
}

static json_t *action_place(Describer *describer, const AxisLink *link) {
    const char *phrase = link_phrase(link, describer->scratch);
    void **slot = table_name_slot(&describer->actions, phrase);
    if (!*slot) {
        int place = (int)json_array_size(describer->action_list);
        *slot = ARENA_COPY(describer->actions.arena, int, &place, 1);
        report_append(describer->action_list,
                      json_pack("{ss ss sb}", "text", phrase, "change", change_name(link->change),
                                "changes", link_changes_axis(link)));
    }
    return json_integer(*(int *)*slot);
}

/* The page has no symbolic arithmetic. With a prime of its own for each symbol, sizes divide each
 * other as numbers where they do as polynomials. */
static Dim prime_for(void *user, Dim symbol) {
    static const int primes[] = {211, 223, 227, 229, 233, 239, 241, 251, 257, 263, 269, 271};
    Table *table = user;
    void **slot = table_pointer_slot(table, symbol.terms);
    if (!*slot)
        *slot = (void *)&primes[table->count % COUNT_OF(primes)];
    return dim_of(*(const int *)*slot);
}

static json_int_t as_number(Describer *describer, Dim size) {
    return dim_substitute(size, prime_for, &describer->primes).constant;
}

static json_t *end_json(Describer *describer, Axis axis) {
    return axis.value ? json_pack("[o i I]", tensor_place(describer, axis.value), axis.number,
                                  as_number(describer, axis_size(axis)))
                      : json_null();
}

static json_t *links_json(Describer *describer, const Node *node) {
    json_t *list = json_array();
    AxisLinks links = node_axis_links(node, describer->scratch);
    LIST_EACH (link, &links)
        report_append(list, json_pack("[o o o I]", end_json(describer, link->from),
                                      end_json(describer, link->to), action_place(describer, link),
                                      as_number(describer, link->place)));
    return list;
}

static void add_port(Describer *describer, const char *side, const char *name, const Value *value,
                     int depth) {
    report_append(describer->rows,
                  json_pack("{ss so so si}", "port", side, "name",
                            report_name(describer->report, name ? name : ""), "tensor",
                            tensor_place(describer, value), "depth", depth));
}

static void add_node(Describer *describer, const Node *node, int depth) {
    const Report *report = describer->report;
    Arena *arena = describer->scratch;
    json_t *inputs = json_array();
    for (int i = 0; i < node->input_count; i++)
        report_append(inputs, tensor_place(describer, node_input(node, i)));
    json_t *outputs = json_array();
    for (int i = 0; i < node->output_count; i++)
        if (!node->outputs[i]->is_omitted)
            report_append(outputs, tensor_place(describer, node->outputs[i]));
    report_append(describer->rows,
                  json_pack("{so so so so ss so si sb}", "operator",
                            report_name(report, operator_name(node->domain, node->op_type, arena)),
                            "name", report_name(report, node->name), "inputs", inputs, "outputs",
                            outputs, "attributes", attributes_phrase(node, arena), "links",
                            links_json(describer, node), "depth", depth, "fails",
                            node == describer->fault));
    arena_recycle(arena);
}

static void add_graph(Describer *describer, const Graph *graph, int depth) {
    LIST_EACH (input, &graph->inputs)
        add_port(describer, "input", (*input)->name, *input, depth);
    GRAPH_EACH_NODE (node, graph) {
        if (!node_is_literal(node))
            add_node(describer, node, depth);
        if (node == describer->fault || !monitor_continue(describer->monitor, &(Error){0}))
            return;
        for (int i = 0; node_subgraph(node, i); i++)
            add_graph(describer, node_subgraph(node, i), depth + 1);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        add_port(describer, "output", graph->outputs.items[i].name, graph_output(graph, i), depth);
}

static json_t *model_json(const Report *report, const ShownModel *shown, const Monitor *monitor) {
    Arena *arena = report->scratch;
    Figures figures = figures_of(shown->model, arena);
    Describer describer = {report,
                           monitor,
                           shown->fault,
                           arena_create(arena),
                           ARENA_ARRAY(arena, int, shown->model->value_count),
                           {.arena = arena},
                           {.arena = arena},
                           json_array(),
                           json_array(),
                           json_array()};
    add_graph(&describer, shown->model->graph, 0);
    return json_pack("{so so so so so}", "label", report_name(report, shown->label), "figures",
                     figures_json(report, &figures), "tensors", describer.tensors, "rows",
                     describer.rows, "actions", describer.action_list);
}

void model_page(const char *command, const ShownModels *models, const Report *report,
                const char *error, const Monitor *monitor, Text *html) {
    Arena *arena = html->arena;
    json_t *list = json_array();
    LIST_EACH (shown, models)
        report_append(list, model_json(report, shown, monitor));
    /* The listing is left out, as the page has its own. */
    json_t *facts = json_object();
    if (report->json)
        report_merge(facts, json_incref(report->json));
    json_object_del(facts, "nodes");
    json_t *data = json_pack("{so so so so}", "models", list, "report", facts, "error",
                             report_name(report, error), "warnings",
                             report_name(report, text_string(&report->warnings)));

    html_begin(html, string_format(arena, "gimbal %s %s", command, models->items[0].model->source));
    text_format(html, "<style>%s</style>\n<noscript>This page is drawn by its script.</noscript>\n",
                asset_model_css);
    html_add_data(html, report_json_spell(report, data));
    text_format(html, "<script>\n\"use strict\";\n%s%s%s%s%s</script></html>\n", asset_elements_js,
                asset_charts_js, asset_graph_js, asset_nodes_js, asset_page_js);
}
