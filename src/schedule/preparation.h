/* Bringing a model into the form in which its nodes are an accelerator's layers. */
#pragma once

#include "graph/inference.h"
#include "schedule/workload.h"

/* What the file said of a node. The parts of its expansion share it. */
typedef struct NodeNote {
    const char *name, *op_type;
    int id; /* Stream's */
    Widths widths;
} NodeNote;

/* To be taken before the model is inferred, as it removes Stream's own attributes. NULL on failure.
 */
NodeNotes *node_notes_take(Model *model, Arena *arena, Error *error);
const NodeNote *node_notes_find(const NodeNotes *notes, const Node *node);

/* Infers the graph again. A size that inference cannot tell is computed, if constants alone decide
 * it, or else taken from what the file declares. */
bool graph_settle_sizes(Graph *graph, Error *error);

/* Settles sizes, replaces each operator whose map does not show its work by its expansion, drops
 * what no output needs, and moves each accumulator up to its gradient. */
bool model_prepare_to_run(Model *model, NodeNotes *notes, Arena *arena, Error *error);

static inline bool value_is_known(const Value *value) {
    return value->constant || value_has_contents(value);
}
