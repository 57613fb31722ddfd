/* A graph as the source of a picture. Each edge shows its type and shape, and which output it
 * leaves and which input it enters; constants stand inside the nodes that read them. */
#pragma once

#include "base/text.h"
#include "graph/graph.h"

typedef enum Notation { NOTATION_MERMAID, NOTATION_DOT, NOTATION_COUNT } Notation;

void draw_graph(const Graph *graph, Notation notation, Text *text, Arena *scratch);
