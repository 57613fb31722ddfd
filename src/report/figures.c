#include "report/figures.h"

#include "base/integer.h"
#include "ops/layout_call.h"
#include "report/columns.h"
#include "report/phrases.h"

#include <stdlib.h>
#include <string.h>

typedef struct Tally {
    Arena *arena;
    Figures figures;
    Table positions; /* from an operator's name to its place in the list */
    int depth;
    int64_t calls;
} Tally;

static void count_tensor(Tally *tally, const Tensor *tensor) {
    Figures *figures = &tally->figures;
    figures->parameters = integer_add(figures->parameters, tensor_count(tensor));
    figures->weight_bytes = integer_add(
        figures->weight_bytes, (int64_t)element_storage(tensor->element, tensor_count(tensor)));
}

static OperatorCount *entry_of(Tally *tally, const char *name) {
    void **slot = table_name_slot(&tally->positions, name);
    if (!*slot) {
        *slot = ARENA_COPY(tally->arena, int, &tally->figures.operators.count, 1);
        LIST_PUSH(tally->arena, &tally->figures.operators,
                  (OperatorCount){string_copy(tally->arena, name), 0});
    }
    return &tally->figures.operators.items[*(int *)*slot];
}

static void count_graph(Tally *tally, const Graph *graph) {
    /* A recursive function is refused elsewhere, but must not hang a listing. */
    if (tally->depth >= MAX_NESTING || tally->figures.nodes + tally->calls > MAX_EXPANDED_NODES)
        return;
    tally->depth++;
    LIST_EACH (input, &graph->inputs)
        if ((*input)->fallback)
            count_tensor(tally, (*input)->fallback);
    LIST_EACH (initializer, &graph->initializers)
        if ((*initializer)->uses)
            count_tensor(tally, (*initializer)->constant);
    GRAPH_EACH_NODE (node, graph) {
        const Function *function = model_find_function(graph->model, node);
        const Attribute *value = node_attribute(node, "value");
        if (function && !node_is_layout_call(node)) {
            tally->calls++;
            count_graph(tally, function->body);
        } else if (!string_equal(node->op_type, "Constant")) {
            const char *name = function ? layout_call_operator(node) : node->op_type;
            entry_of(tally, operator_name(node->domain, name, tally->arena))->count++;
            tally->figures.nodes++;
        } else if (value && value->type == ATTRIBUTE_TENSOR && !value->reference) {
            count_tensor(tally, value->tensor);
        }
        for (int i = 0; node_subgraph(node, i); i++)
            count_graph(tally, node_subgraph(node, i));
    }
    tally->depth--;
}

static int by_frequency(const void *left, const void *right) {
    const OperatorCount *a = left;
    const OperatorCount *b = right;
    return a->count == b->count ? strcmp(a->name, b->name) : (a->count < b->count ? 1 : -1);
}

Figures figures_of(const Model *model, Arena *arena) {
    Tally tally = {arena, .positions.arena = arena};
    count_graph(&tally, model->graph);
    if (tally.figures.operators.count)
        qsort(tally.figures.operators.items, tally.figures.operators.count, sizeof(OperatorCount),
              by_frequency);
    return tally.figures;
}

json_t *figures_json(const Report *report, const Figures *figures) {
    json_t *operators = json_object();
    LIST_EACH (entry, &figures->operators)
        report_put(operators, string_printable(report->scratch, entry->name),
                   json_integer(entry->count));
    return json_pack("{sI sI sI so}", "nodes", (json_int_t)figures->nodes, "parameters",
                     (json_int_t)figures->parameters, "weight_bytes",
                     (json_int_t)figures->weight_bytes, "operators", operators);
}

static void add_counts(Columns *columns, const char *label, int64_t before, int64_t after) {
    Arena *arena = columns->arena;
    COLUMNS_ADD(columns, label, count_text(before, arena), count_text(after, arena));
}

void report_change(Report *report, const Figures *before, const Figures *after) {
    Arena *arena = report->scratch;
    report_set(report, "before", figures_json(report, before));
    report_set(report, "after", figures_json(report, after));

    /* Both tallies list every operator of either side, in one order. */
    const Figures *sides[] = {before, after};
    Tally tallies[] = {{arena, .positions.arena = arena}, {arena, .positions.arena = arena}};
    for (int side = 0; side < 2; side++)
        LIST_EACH (entry, &sides[side]->operators) {
            entry_of(&tallies[side], entry->name)->count = entry->count;
            entry_of(&tallies[!side], entry->name);
        }

    Columns columns = {arena, .alignment = "lrr"};
    COLUMNS_ADD(&columns, "", "before", "after");
    LIST_EACH (entry, &tallies[0].figures.operators)
        add_counts(&columns, string_printable(arena, entry->name), entry->count,
                   entry_of(&tallies[1], entry->name)->count);
    COLUMNS_ADD(&columns, "", "", "");
    add_counts(&columns, "nodes", before->nodes, after->nodes);
    add_counts(&columns, "parameters", before->parameters, after->parameters);
    COLUMNS_ADD(&columns, "weights", amount_text((double)before->weight_bytes, "B", arena),
                amount_text((double)after->weight_bytes, "B", arena));
    columns_print(&columns, &report->text);
}
