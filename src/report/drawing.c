#include "report/drawing.h"

#include "report/phrases.h"

#include <ctype.h>
#include <string.h>

/* Each pair goes around a label. */
typedef struct Syntax {
    const char *graph[2], *node[2], *port[2], *group[2], *group_end;
    const char *group_prefix;
    void (*put)(Text *text, char character);
    void (*connect)(Text *text, const char *from, const char *to, const char *label);
} Syntax;

typedef struct Pen {
    const Syntax *syntax;
    Text *text;
    Text edges; /* last, as an edge inside a group would pull its ends into it */
    Arena *arena;
} Pen;

static void put_mermaid(Text *text, char character) {
    if (character == '\n')
        text_append(text, "<br>");
    else if (ispunct((unsigned char)character) && !strchr("[](),._/=+-*?", character))
        text_format(text, "#%d;", character);
    else
        text_append_bytes(text, &character, 1);
}

static void put_dot(Text *text, char character) {
    if (character == '\n')
        text_append(text, "\\n");
    else if (character == '&')
        text_append(text, "&amp;");
    else
        text_format(text, character == '"' || character == '\\' ? "\\%c" : "%c", character);
}

static void connect_mermaid(Text *text, const char *from, const char *to, const char *label) {
    text_format(text, "  %s -->|\"%s\"| %s\n", from, label, to);
}

static void connect_dot(Text *text, const char *from, const char *to, const char *label) {
    text_format(text, "  %s -> %s [label=\"%s\"];\n", from, to, label);
}

static const Syntax syntaxes[NOTATION_COUNT] = {
    [NOTATION_MERMAID] = {.graph = {"flowchart TD\n", ""},
                          .node = {"[\"", "\"]"},
                          .port = {"([\"", "\"])"},
                          .group_prefix = "subgraph group",
                          .group = {" [\"", "\"]"},
                          .group_end = "end",
                          .put = put_mermaid,
                          .connect = connect_mermaid},
    [NOTATION_DOT] = {.graph = {"digraph model {\n", "}\n"},
                      .node = {" [shape=box, label=\"", "\"];"},
                      .port = {" [label=\"", "\"];"},
                      .group_prefix = "subgraph cluster",
                      .group = {" { label=\"", "\";"},
                      .group_end = "}",
                      .put = put_dot,
                      .connect = connect_dot},
};

static const char *escape(const Pen *pen, const char *label) {
    Text text = {.arena = pen->arena};
    for (label = *label ? label : " "; *label; label++)
        pen->syntax->put(&text, *label);
    return text.data;
}

static void declare(Pen *pen, const char *id, const char *const *around, const char *label) {
    text_format(pen->text, "  %s%s%s%s\n", id, around[0], escape(pen, label), around[1]);
}

static const char *node_id(const Node *node, Arena *arena) {
    return string_format(arena, "n%d", node->id);
}

static const char *input_id(const Value *input, Arena *arena) {
    return string_format(arena, "i%d", input->id);
}

static void connect(Pen *pen, const Value *value, const char *reader, int position) {
    Arena *arena = pen->arena;
    const char *from = value->producer ? node_id(value->producer, arena) : input_id(value, arena);
    const char *label =
        string_format(arena, "%s\n%d→%d", type_text(&value->type, arena), value->port, position);
    pen->syntax->connect(&pen->edges, from, reader, escape(pen, label));
}

static void draw_nodes(Pen *pen, const Graph *graph);

static void draw_node(Pen *pen, const Node *node) {
    Arena *arena = pen->arena;
    const char *id = node_id(node, arena);
    Text label = {.arena = arena};
    text_append(&label, string_printable(arena, operator_name(node->domain, node->op_type, arena)));
    if (*node->name)
        text_format(&label, "\n%s", string_printable(arena, node->name));
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (input && value_is_literal(input))
            text_format(&label, "\n%d = %s", i, operand_phrase(input, arena));
        else if (input)
            connect(pen, input, id, i);
    }
    const char *attributes = attributes_phrase(node, arena);
    text_format(&label, "%s%s", *attributes ? "\n" : "", attributes);
    declare(pen, id, pen->syntax->node, text_string(&label));

    for (int i = 0; node_subgraph(node, i); i++) {
        const Graph *inner = node_subgraph(node, i);
        declare(pen, string_format(arena, "%s_%s_%d", pen->syntax->group_prefix, id, i),
                pen->syntax->group, string_printable(arena, inner->name));
        draw_nodes(pen, inner);
        text_format(pen->text, "  %s\n", pen->syntax->group_end);
    }
}

static void draw_nodes(Pen *pen, const Graph *graph) {
    Arena *arena = pen->arena;
    LIST_EACH (input, &graph->inputs)
        declare(pen, input_id(*input, arena), pen->syntax->port, operand_phrase(*input, arena));
    GRAPH_EACH_NODE (node, graph)
        if (!node_is_literal(node))
            draw_node(pen, node);
    for (int i = 0; i < graph->outputs.count; i++) {
        const char *id = string_format(arena, "o%d_%d", graph->sink->id, i);
        const char *name = graph->outputs.items[i].name;
        declare(pen, id, pen->syntax->port, string_printable(arena, name ? name : ""));
        if (!value_is_literal(graph_output(graph, i)))
            connect(pen, graph_output(graph, i), id, i);
    }
}

void draw_graph(const Graph *graph, Notation notation, Text *text, Arena *scratch) {
    Pen pen = {&syntaxes[notation], text, {.arena = scratch}, scratch};
    text_append(text, pen.syntax->graph[0]);
    draw_nodes(&pen, graph);
    text_append(text, text_string(&pen.edges));
    text_append(text, pen.syntax->graph[1]);
}
