#include "adapt/reasons.h"

#include "adapt/site.h"
#include "adapt/weights.h"
#include "base/text.h"
#include "ops/arithmetic_parts.h"

/* A search for what fixes an order ends after so many nodes. */
enum { MAX_VISITS = 256 };

typedef struct Inquiry {
    const Backend *backend;
    Arena *arena, *scratch;
    Reasons reasons;
} Inquiry;

/* A value on one side of the Transpose, and the order that it would have without it. */
typedef struct Lead {
    const Value *value;
    Order order;
} Lead;

typedef struct Search {
    Inquiry *inquiry;
    const Node *transpose;
    LIST(Lead) leads;
    Table visited;
} Search;

static const char *call_phrase(const Node *node, bool gives, Arena *arena) {
    LayoutCall call;
    Order order = {0};
    if (layout_call_open(node, &call, arena))
        order = gives ? call.orders.outputs[0] : call.orders.inputs[0];
    return string_format(arena, "%s %s %s", node_label(node, arena), gives ? "gives" : "takes",
                         order.rank && order_equal(order, order_with_last(order.rank, 1))
                             ? "channels last"
                             : "the backend's layout");
}

/* Why a site cannot have an operand in another order. */
static const char *obstacle(const Site *site, const Operand *operand, Arena *arena) {
    const Node *node = site->node;
    const char *label = node_label(node, arena);
    if (node_is_layout_call(node))
        return call_phrase(node, !operand->use, arena);
    if (node_is(node, "Transpose"))
        return string_format(arena, "%s needs another order still", label);
    if (site->kind == SITE_RESHAPE)
        return string_format(arena, "%s merges or splits axes in this order", label);
    if (node_is(node, "MatMul") || node_is(node, "Gemm"))
        return string_format(arena, "%s contracts the last axes", label);
    return string_format(arena,
                         operand->is_fixed ? "%s works in ONNX's order alone"
                                           : "%s works along the last axis",
                         label);
}

/* Whether the site could give the operand this order, in the form that is stored. */
static bool can_follow(const Site *site, const Operand *operand, Order order, Order *form) {
    if (operand->is_fixed)
        return false;
    *form = operand_form(operand, order);
    return order_equal(order_without_units(operand_order(operand, *form), &operand->shape),
                       order_without_units(order, &operand->shape)) &&
           site_accepts(site, *form, NULL) && !site->weights.count;
}

/* What stands in the way at a node; or NULL, with its other operands as new leads. */
static const char *visit(Search *search, Node *node, Lead lead) {
    Arena *arena = search->inquiry->arena;
    Arena *scratch = search->inquiry->scratch;
    if (node == search->transpose || table_get_pointer(&search->visited, node) ||
        node_has_flag(node, OPERATOR_MEASURES))
        return NULL;
    *table_pointer_slot(&search->visited, node) = node;
    const Site *site =
        site_of_node(node, backend_support(search->inquiry->backend, node, NULL), scratch);
    Order form = {0};
    LIST_EACH (operand, &site->operands)
        if (operand->value == lead.value && !can_follow(site, operand, lead.order, &form))
            return obstacle(site, operand, arena);
    LIST_EACH (operand, &site->operands) {
        Order order = operand_order(operand, form);
        if (operand->value != lead.value && !value_is_weight(operand->value) &&
            !order_equal(order_without_units(order, &operand->shape),
                         order_without_units(order_identity(order.rank), &operand->shape)))
            LIST_PUSH(scratch, &search->leads, (Lead){operand->value, order});
    }
    return NULL;
}

static const char *follow(Search *search, Lead lead) {
    Arena *arena = search->inquiry->arena;
    const Value *value = lead.value;
    if (value->constant && value->constant->missing)
        return string_format(arena, "the data of %s is missing", value_label(value, arena));
    if (value->fallback)
        return string_format(arena, "%s may be overridden unless --freeze-inputs is given",
                             value_label(value, arena));
    if (!value->producer)
        return string_format(arena, "%s %s keeps its layout", value->is_input ? "input" : "weight",
                             value_label(value, arena));
    const char *found = visit(search, value->producer, lead);
    for (const Use *use = value->uses; use && !found; use = use->next) {
        const Graph *graph = use->node->graph;
        const char *name =
            use->node == graph->sink ? graph->outputs.items[use_position(use)].name : NULL;
        found = use->node == graph->sink ? string_format(arena, "output %s keeps its layout",
                                                         string_quote(arena, name ? name : ""))
                                         : visit(search, use->node, lead);
    }
    return found;
}

static const char *find_obstacle(Inquiry *inquiry, const Node *transpose, Lead first) {
    Search search = {inquiry, transpose, .visited.arena = inquiry->scratch};
    const char *found = NULL;
    LIST_PUSH(inquiry->scratch, &search.leads, first);
    for (int i = 0; i < search.leads.count && i < MAX_VISITS && !found; i++)
        found = follow(&search, search.leads.items[i]);
    arena_reset(inquiry->scratch);
    return found ? found : "another order would move more bytes";
}

/* Whether the backend's MatMuls take the Transpose in, so that it moves nothing. */
static bool is_absorbed(const Backend *backend, const Node *transpose) {
    Order order = transpose_order(transpose);
    VALUE_EACH_USE (use, transpose->outputs[0]) {
        const Support *support =
            node_is(use->node, "MatMul") ? backend_support(backend, use->node, NULL) : NULL;
        if (!support || !support->transposes)
            return false;
    }
    return order_equal(order, order_with_last(order.rank, order.rank - 2));
}

static bool inquire(void *user, Graph *graph) {
    Inquiry *inquiry = user;
    GRAPH_EACH_NODE (node, graph) {
        if (!node_is(node, "Transpose"))
            continue;
        Reason reason = {node, "the rank is not known", "it is the model's own"};
        if (node->is_inferred && type_is_ranked(&node_input(node, 0)->type) &&
            value_rank(node_input(node, 0)) > 1) {
            if (is_absorbed(inquiry->backend, node))
                continue;
            Order order = transpose_order(node);
            reason.before = find_obstacle(inquiry, node, (Lead){node_input(node, 0), order});
            reason.after =
                find_obstacle(inquiry, node, (Lead){node->outputs[0], order_inverse(order)});
        }
        LIST_PUSH(inquiry->arena, &inquiry->reasons, reason);
    }
    return true;
}

Reasons model_transpose_reasons(Model *model, const Backend *backend, Arena *arena) {
    Inquiry inquiry = {backend, arena, .scratch = arena_create(arena)};
    graph_visit(model->graph, inquire, &inquiry);
    arena_destroy(inquiry.scratch);
    return inquiry.reasons;
}
