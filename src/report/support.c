#include "report/support.h"

#include "adapt/sample.h"
#include "base/integer.h"
#include "report/columns.h"
#include "report/phrases.h"

#include <stdlib.h>
#include <string.h>

static const char *shape_source(const Operator *op) {
    if (op->infer)
        return "rule";
    return op->kind == OPERATOR_ELEMENTWISE ? "broadcast" : "expansion";
}

static const char *map_source(const Operator *op) {
    if (op->index || op->kind == OPERATOR_ELEMENTWISE)
        return "yes";
    return op->expand ? "expansion" : "no";
}

static const char *evaluation_source(const Operator *op) {
    if (op->evaluate)
        return "code";
    if (op->kind)
        return op->kind == OPERATOR_VIEW ? "map" : "formula";
    return op->expand ? "expansion" : "no";
}

/* The columns after the name and the opsets. Each speaks of an operator's newest meaning. */
static const struct {
    const char *key, *title, *meaning;
    const char *(*cell)(const Operator *op);
} aspects[] = {
    {"shapes", "Shapes",
     "Output shapes come from the operator's own rule, from broadcasting, or from its expansion "
     "into simpler operators.",
     shape_source},
    {"index_map", "Index map",
     "An index map says which input elements make each output element. An operator without one "
     "is taken to need all of them.",
     map_source},
    {"evaluation", "Runs by",
     "An operator runs by its own code, by its index map, by its map and scalar formula, or by "
     "its expansion.",
     evaluation_source},
};

static const char backends_meaning[] =
    "With \"yes\" a backend has the operator, within its limits on types, ranks and attributes. "
    "Otherwise a plain node of it is tried, and is \"rewritten\" in other operators or refused "
    "(\"no\"). Where there is no such node, it depends on the operator's \"expansion\" or on the "
    "use (\"?\"): `convert` rewrites what it can, such as recurrent layers, and lists each node "
    "that it cannot. ONNX files and the backend nhwc take every operator.";

static const char *backend_cell(const Backend *backend, const Vocabulary *vocabulary,
                                const Operator *op, Arena *arena) {
    if (backend_has_operator(backend, op))
        return "yes";
    Truth takes = backend_takes_sample(backend, vocabulary, op, arena);
    if (takes == TRUTH_UNKNOWN)
        return op->expand ? "expansion" : "?";
    return takes == TRUTH_YES ? "rewritten" : "no";
}

/* A backend that takes every operator gets no column. */
static const Backend *listed_backend(int position) {
    for (int i = 0; backend_at(i); i++)
        if (!backend_at(i)->has_other_operators && !position--)
            return backend_at(i);
    return NULL;
}

static void add_cell(Columns *columns, const char *cell) {
    LIST_PUSH(columns->arena, &columns->cells, cell);
}

static Columns start_table(Arena *arena) {
    Columns columns = {.arena = arena};
    add_cell(&columns, "Operator");
    add_cell(&columns, "Opsets");
    for (int i = 0; i < COUNT_OF(aspects); i++)
        add_cell(&columns, aspects[i].title);
    for (int i = 0; listed_backend(i); i++)
        add_cell(&columns, listed_backend(i)->name);
    int count = columns.cells.count;
    columns.alignment = memset(ARENA_ARRAY(arena, char, count + 1), 'l', count);
    return columns;
}

static int compare_names(const Operator *a, const Operator *b) {
    int order = strcmp(operator_domain(a), operator_domain(b));
    return order ? order : strcmp(a->name, b->name);
}

static int by_name_and_age(const void *left, const void *right) {
    const Operator *a = *(const Operator *const *)left;
    const Operator *b = *(const Operator *const *)right;
    return compare_names(a, b) ? compare_names(a, b) : a->since - b->since;
}

static void add_row(Report *report, json_t *list, Columns *columns, const Vocabulary *vocabulary,
                    const Operator *oldest, const Operator *newest) {
    Arena *arena = report->scratch;
    int since = (int)integer_max(oldest->since, oldest->domain ? 1 : OLDEST_OPSET);
    add_cell(columns, operator_name(newest->domain, newest->name, arena));
    add_cell(columns, newest->until ? string_format(arena, "%d-%d", since, newest->until - 1)
                                    : string_format(arena, "%d+", since));
    json_t *json =
        json_pack("{ss ss si so}", "domain", operator_domain(newest), "name", newest->name, "since",
                  since, "until", newest->until ? json_integer(newest->until) : json_null());
    report_append(list, json);
    for (int i = 0; i < COUNT_OF(aspects); i++) {
        add_cell(columns, aspects[i].cell(newest));
        report_put(json, aspects[i].key, json_string(aspects[i].cell(newest)));
    }
    json_t *backends = report_put(json, "backends", json_object());
    for (int i = 0; listed_backend(i); i++) {
        const char *cell = backend_cell(listed_backend(i), vocabulary, newest, arena);
        add_cell(columns, cell);
        report_put(backends, listed_backend(i)->name, json_string(cell));
    }
}

static void print_page(const Columns *columns, Text *text) {
    text_format(text,
                "# Operators\n\nThis page is the output of `gimbal ops --markdown`. Gimbal reads "
                "opsets %d to %d of the\ndefault domain. Any other operator passes through "
                "untouched, and runs if you [give it a callback](run.md#your-own-operators).\n\n",
                OLDEST_OPSET, NEWEST_OPSET);
    for (int i = 0; i < COUNT_OF(aspects); i++)
        text_format(text, "- **%s.** %s\n", aspects[i].title, aspects[i].meaning);
    text_format(text, "- **Backends.** %s\n\n", backends_meaning);
    int width = (int)strlen(columns->alignment);
    for (int i = 0; i < columns->cells.count; i++) {
        text_format(text, "| %s %s", columns->cells.items[i], (i + 1) % width ? "" : "|\n");
        for (int rule = 0; i + 1 == width && rule <= width; rule++)
            text_append(text, rule < width ? "|---" : "|\n");
    }
}

void report_support(Report *report, const Vocabulary *vocabulary, bool markdown) {
    Arena *arena = report->scratch;
    int count = vocabulary->operators.count;
    const Operator **sorted =
        ARENA_COPY(arena, const Operator *, vocabulary->operators.items, count);
    qsort(sorted, count, sizeof *sorted, by_name_and_age);

    Columns columns = start_table(arena);
    json_t *list = report_set(report, "operators", json_array());
    for (int oldest = 0, newest = 0; oldest < count; oldest = ++newest) {
        while (newest + 1 < count && !compare_names(sorted[oldest], sorted[newest + 1]))
            newest++;
        add_row(report, list, &columns, vocabulary, sorted[oldest], sorted[newest]);
    }
    if (markdown)
        print_page(&columns, &report->text);
    else
        columns_print(&columns, &report->text);
}
