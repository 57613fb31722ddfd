/* Candidate forms spread from the operands whose order is fixed, and the solver picks among them.
 */
#include "adapt/holding.h"

#include "adapt/solver.h"
#include "base/integer.h"
#include "graph/cost.h"

/* The nearest candidates are kept, so that the choice stays small at any rank. */
enum { MAX_FORMS = 16, MAX_OFFERS = 32 };

/* Bytes decide. Then fewer Transposes, then none before an element-wise node, which a backend may
 * fuse with the one before, then fewer Reshapes. */
enum { COST_OF_BYTE = 1 << 14, COST_OF_TRANSPOSE = 64, COST_OF_PARTING = 8, COST_OF_RESHAPE = 1 };
static const int64_t max_counted_bytes = INT64_C(1) << 34;

typedef struct Offer {
    Holding *holding;
    Order order;
} Offer;

typedef struct Spreader {
    Arena *arena;
    Patch *patch;
    LIST(Offer) queue;
} Spreader;

static int find_order(const Order *orders, int count, Order order) {
    for (int i = 0; i < count; i++)
        if (order_equal(orders[i], order))
            return i;
    return -1;
}

static void offer_order(Spreader *spreader, Holding *holding, Order order) {
    if (holding->is_constant || order.rank < 2 || holding->offered.count == MAX_OFFERS ||
        find_order(holding->offered.items, holding->offered.count, order) >= 0)
        return;
    LIST_PUSH(spreader->arena, &holding->offered, order);
    LIST_PUSH(spreader->arena, &spreader->queue, (Offer){holding, order});
}

/* Whether the operand is served as well with its last two axes exchanged. */
static bool may_exchange(const Operand *operand) {
    return operand->site->transposes && operand->use && operand->holding->readers.count == 1;
}

static Order exchanged(Order order) {
    return order_then(order, order_with_last(order.rank, order.rank - 2));
}

static void offer(Spreader *spreader, const Operand *operand, Order form) {
    Order order = operand_root_order(operand, form);
    offer_order(spreader, operand->holding, order);
    if (may_exchange(operand))
        offer_order(spreader, operand->holding, exchanged(order));
}

/* Whether the site has the form by now. */
static bool add_form(Spreader *spreader, Site *site, Order form) {
    if (find_order(site->forms.items, site->forms.count, form) >= 0)
        return true;
    spreader->patch->builder.graph = site->node->graph;
    if (site->forms.count == MAX_FORMS || !site_accepts(site, form, spreader->patch))
        return false;
    LIST_PUSH(spreader->arena, &site->forms, form);
    LIST_EACH (operand, &site->operands)
        offer(spreader, operand, form);
    return true;
}

/* The same order of the elements, with each axis of size 1 in its own place. */
static Order with_units_in_place(Order order, const Shape *shape) {
    Order moving = order_without_units(order, shape);
    for (int axis = 0, next = 0; axis < order.rank; axis++)
        order.axes[axis] = (int8_t)(dim_is(shape->dims[axis], 1) ? axis : moving.axes[next++]);
    return order;
}

static void take_offer(Spreader *spreader, Operand *operand, Order root_order) {
    if (operand->is_fixed)
        return;
    Order order = order_then(order_inverse(operand->from_root), root_order);
    if (!add_form(spreader, operand->site, operand_form(operand, order)))
        add_form(spreader, operand->site,
                 operand_form(operand, with_units_in_place(order, &operand->shape)));
}

static void offer_fixed(Spreader *spreader, Site *site) {
    LIST_EACH (operand, &site->operands)
        if (operand->is_fixed)
            offer(spreader, operand, (Order){0});
    if (site->trailing)
        add_form(spreader, site, site_plain_form(site));
}

/* The plain form comes first, where it wins ties. */
static void add_plain_form(Site *site, Arena *arena) {
    Order plain = site_plain_form(site);
    int place = find_order(site->forms.items, site->forms.count, plain);
    if (place < 0) {
        place = site->forms.count;
        LIST_PUSH(arena, &site->forms, plain);
    }
    site->forms.items[place] = site->forms.items[0];
    site->forms.items[0] = plain;
}

void layouts_spread(Layouts *layouts, Patch *patch, bool from_calls) {
    Spreader spreader = {layouts->arena, .patch = patch};
    LIST_EACH (site, &layouts->sites)
        if (!from_calls || (*site)->kind == SITE_CALL)
            offer_fixed(&spreader, *site);
    for (int i = 0; i < spreader.queue.count; i++) {
        Offer next = spreader.queue.items[i];
        take_offer(&spreader, next.holding->source, next.order);
        LIST_EACH (reader, &next.holding->readers)
            take_offer(&spreader, *reader, next.order);
    }
    LIST_EACH (site, &layouts->sites)
        add_plain_form(*site, layouts->arena);
}

/* An operand in each form of its site: its order, and which sequence of the elements that is. */
typedef struct Ways {
    int variable, count;
    Order orders[MAX_FORMS + 1];
    int sequences[MAX_FORMS + 1];
    bool may_exchange;
} Ways;

typedef LIST(Order) Sequences;

static Ways ways_of(const Operand *operand, Sequences *sequences, Arena *arena) {
    const Site *site = operand->site;
    Ways ways = {site->variable, site->forms.count, .may_exchange = may_exchange(operand)};
    for (int i = 0; i < ways.count; i++) {
        ways.orders[i] = operand_root_order(operand, site->forms.items[i]);
        Order sequence = order_without_units(ways.orders[i], &operand->holding->source->shape);
        ways.sequences[i] = find_order(sequences->items, sequences->count, sequence);
        if (ways.sequences[i] < 0) {
            ways.sequences[i] = sequences->count;
            LIST_PUSH(arena, sequences, sequence);
        }
    }
    return ways;
}

static void add_edge(ChoiceProblem *problem, const Ways *given, const Ways *needed,
                     int64_t transpose, int64_t reshape) {
    int64_t *costs = choice_add_pair(problem, given->variable, needed->variable);
    for (int i = 0; i < given->count; i++)
        for (int j = 0; j < needed->count; j++) {
            bool is_alike = given->sequences[i] == needed->sequences[j] ||
                            (needed->may_exchange &&
                             order_equal(given->orders[i], exchanged(needed->orders[j])));
            *costs++ = !is_alike                                          ? transpose
                       : order_equal(given->orders[i], needed->orders[j]) ? 0
                                                                          : reshape;
        }
}

/* Readers share a Transpose. So for each sequence a variable says whether it is at hand: the
 * source pays for that unless it gives it, and a reader cannot do without. */
static void add_shared(ChoiceProblem *problem, const Ways *ways, int count, int sequence,
                       int64_t transpose) {
    enum { AT_HAND, ABSENT };
    int variable = choice_add_variable(problem, 2);
    for (const Ways *own = ways; own < ways + count; own++) {
        int64_t *costs = NULL;
        for (int i = 0; i < own->count; i++) {
            if ((own->sequences[i] == sequence) == (own == ways))
                continue;
            costs = costs ? costs : choice_add_pair(problem, own->variable, variable);
            costs[2 * i + (own == ways ? AT_HAND : ABSENT)] =
                own == ways ? transpose : COST_FORBIDDEN;
        }
    }
}

static void add_holding(ChoiceProblem *problem, const Holding *holding, Arena *scratch) {
    int readers = holding->readers.count;
    int64_t bytes = integer_min(value_bytes(holding->source->value), max_counted_bytes);
    int64_t transpose = bytes * COST_OF_BYTE + COST_OF_TRANSPOSE;
    Sequences sequences = {0};
    Ways *ways = ARENA_ARRAY(scratch, Ways, readers + 1);
    ways[0] = ways_of(holding->source, &sequences, scratch);
    for (int i = 0; i < readers; i++) {
        const Site *site = holding->readers.items[i]->site;
        bool parts = node_has_kind(site->node, OPERATOR_ELEMENTWISE);
        bool reshapes = site->kind == SITE_RESHAPE || holding->source->site->kind == SITE_RESHAPE;
        ways[i + 1] = ways_of(holding->readers.items[i], &sequences, scratch);
        add_edge(problem, ways, &ways[i + 1],
                 (readers == 1 ? transpose : 0) + (parts ? COST_OF_PARTING : 0),
                 reshapes ? 0 : COST_OF_RESHAPE);
    }
    for (int sequence = 0; readers > 1 && sequence < sequences.count; sequence++)
        add_shared(problem, ways, readers + 1, sequence, transpose);
}

void layouts_choose(Layouts *layouts) {
    ChoiceProblem problem = {.arena = arena_create(layouts->arena)};
    Arena *scratch = arena_create(problem.arena);
    LIST_EACH (site, &layouts->sites)
        (*site)->variable = choice_add_variable(&problem, (*site)->forms.count);
    LIST_EACH (holding, &layouts->holdings) {
        if (!(*holding)->is_constant && (*holding)->source->shape.rank > 1)
            add_holding(&problem, *holding, scratch);
        arena_reset(scratch);
    }
    Choices choices = choice_solve(&problem);
    LIST_EACH (site, &layouts->sites)
        (*site)->form = (*site)->forms.items[choices.chosen[(*site)->variable]];
    arena_destroy(problem.arena);
}
