#include "adapt/holding.h"

#include "index/view.h"
#include "optimize/sizes.h"

/* What a value is of a holding. */
typedef struct Alias {
    Holding *holding;
    Order from_root;
} Alias;

typedef struct Finder {
    Layouts layouts;
    const Backend *backend;
    Alias *aliases; /* by the value's id */
    Table carried;  /* the uses and values that belong to a SITE_CARRIED */
    LIST(Operand *) readers;
} Finder;

/* Takes the operands that no carried site has, and makes a holding of each that the site gives. */
static void add_site(Finder *finder, Site *site) {
    Arena *arena = finder->layouts.arena;
    int kept = 0;
    LIST_EACH (operand, &site->operands) {
        const void *key = operand->use ? (void *)operand->use : (void *)operand->value;
        if (site->kind == SITE_CARRIED)
            *table_pointer_slot(&finder->carried, key) = site;
        if (site->kind == SITE_CARRIED || !table_get_pointer(&finder->carried, key))
            site->operands.items[kept++] = *operand;
    }
    site->operands.count = kept;
    LIST_PUSH(arena, &finder->layouts.sites, site);
    LIST_EACH (operand, &site->operands) {
        if (operand->use) {
            LIST_PUSH(arena, &finder->readers, operand);
            continue;
        }
        Holding *holding = operand->holding = ARENA_NEW(arena, Holding);
        *holding = (Holding){operand, .is_constant = value_is_initializer(operand->value)};
        operand->from_root = order_identity(operand->shape.rank);
        finder->aliases[operand->value->id] = (Alias){holding, operand->from_root};
        LIST_PUSH(arena, &finder->layouts.holdings, holding);
    }
}

/* What a Transpose does, or a Reshape that only moves axes of size 1. */
static bool read_order(const Node *node, Order *order, Arena *arena) {
    if (node_is(node, "Transpose")) {
        *order = transpose_order(node);
        return true;
    }
    *order = (Order){.rank = node_input_shape(node, 0)->rank};
    int axes[MAX_RANK];
    const IndexMap *view =
        node_is_reshaping(node) && node->outputs[0]->type.shape.rank == order->rank
            ? node_index_map(node, 0, arena)
            : NULL;
    if (!view || !view_is_permutation(view, axes))
        return false;
    for (int k = 0; k < order->rank; k++)
        order->axes[k] = (int8_t)axes[k];
    return true;
}

/* Whether the node is a Transpose or a measure of a holding, and so needs no site. */
static bool join_holding(Finder *finder, Node *node) {
    const Value *input = node->is_inferred ? node_input(node, 0) : NULL;
    Alias alias = input ? finder->aliases[input->id] : (Alias){0};
    Arena *arena = finder->layouts.arena;
    Order order;
    if (alias.holding && read_order(node, &order, arena)) {
        alias.from_root = order_then(alias.from_root, order);
        finder->aliases[node->outputs[0]->id] = alias;
        return true;
    }
    if (!alias.holding || !node_has_flag(node, OPERATOR_MEASURES))
        return false;
    LIST_PUSH(arena, &alias.holding->measures, (Measure){node, alias.from_root});
    Site *site = site_create(SITE_FIXED, NULL, arena);
    site_add_fixed(site, node->outputs[0], NULL, arena);
    add_site(finder, site);
    return true;
}

static void find_in_graph(Finder *finder, Graph *graph);

static void find_in_node(Finder *finder, Node *node) {
    Arena *arena = finder->layouts.arena;
    if (join_holding(finder, node))
        return;
    for (int i = 0; i < node->output_count; i++) {
        Site *carried = site_of_carried(node, i, arena);
        if (carried)
            add_site(finder, carried);
    }
    add_site(finder, site_of_node(node, backend_support(finder->backend, node, NULL), arena));
    for (int i = 0; node_subgraph(node, i); i++)
        find_in_graph(finder, node_subgraph(node, i));
}

static void find_in_graph(Finder *finder, Graph *graph) {
    Arena *arena = finder->layouts.arena;
    Site *entry = site_create(SITE_FIXED, NULL, arena);
    LIST_EACH (input, &graph->inputs)
        site_add_fixed(entry, *input, NULL, arena);
    LIST_EACH (initializer, &graph->initializers)
        site_add_fixed(entry, *initializer, NULL, arena);
    add_site(finder, entry);
    GRAPH_EACH_NODE (node, graph)
        find_in_node(finder, node);

    Site *exit = site_create(SITE_FIXED, graph->sink, arena);
    for (int i = 0; i < graph->sink->input_count; i++)
        site_add_fixed(exit, graph_output(graph, i), &graph->sink->inputs[i], arena);
    add_site(finder, exit);
}

Layouts layouts_find(Model *model, const Backend *backend, Arena *arena) {
    Finder finder = {{.arena = arena},
                     backend,
                     ARENA_ARRAY(arena, Alias, model->value_count),
                     .carried.arena = arena};
    find_in_graph(&finder, model->graph);
    LIST_EACH (reader, &finder.readers) {
        Alias alias = finder.aliases[(*reader)->value->id];
        (*reader)->holding = alias.holding;
        (*reader)->from_root = alias.from_root;
        LIST_PUSH(arena, &alias.holding->readers, *reader);
    }
    return finder.layouts;
}
