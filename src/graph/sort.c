/* Putting a graph's nodes in an order in which they can run. */
#include "base/table.h"
#include "graph/model.h"

typedef enum Stage { STAGE_NEW, STAGE_OPEN, STAGE_PLACED } Stage;

typedef struct Sorter {
    Arena *arena;
    Graph *graph;
    Table stages;
    LIST(Node *) pending; /* an explicit stack, as a chain of nodes can be very long */
    Node *cycle;
} Sorter;

static Stage *stage_of(Sorter *sorter, const Node *node) {
    void **slot = table_pointer_slot(&sorter->stages, node);
    if (!*slot)
        *slot = ARENA_NEW(sorter->arena, Stage);
    return *slot;
}

static void push_producer(void *user, Value *value) {
    Sorter *sorter = user;
    Node *producer = value->producer;
    if (!producer || producer->graph != sorter->graph)
        return;
    Stage stage = *stage_of(sorter, producer);
    if (stage == STAGE_OPEN)
        sorter->cycle = producer;
    else if (stage == STAGE_NEW)
        LIST_PUSH(sorter->arena, &sorter->pending, producer);
}

/* Moves all that `root` waits for in front of it. */
static void place(Sorter *sorter, Node *root) {
    LIST_PUSH(sorter->arena, &sorter->pending, root);
    while (sorter->pending.count && !sorter->cycle) {
        Node *node = sorter->pending.items[sorter->pending.count - 1];
        Stage *stage = stage_of(sorter, node);
        if (*stage == STAGE_NEW) {
            *stage = STAGE_OPEN;
            node_visit_reads(node, push_producer, sorter);
            continue;
        }
        if (*stage == STAGE_OPEN)
            node_move(node, root);
        *stage = STAGE_PLACED;
        sorter->pending.count--;
    }
}

bool graph_sort(Graph *graph, Error *error) {
    Arena *arena = arena_create(graph->model->arena);
    Sorter sorter = {.arena = arena, .graph = graph, .stages.arena = arena};
    for (Node *node = graph->first; node && !sorter.cycle; node = node->next)
        place(&sorter, node);
    arena_destroy(arena);
    if (!sorter.cycle)
        return true;
    error_set(error, "the graph has a cycle: this node depends on its own result");
    return node_locate(sorter.cycle, error);
}
