#include "adapt/site.h"

#include "adapt/weights.h"
#include "ops/arithmetic_parts.h"
#include "optimize/sizes.h"

Site *site_create(SiteKind kind, Node *node, Arena *arena) {
    return ARENA_COPY(arena, Site, &((Site){kind, .node = node}), 1);
}

/* Its axes lie on the frame's last ones, as broadcasting has them. */
static Operand *add_operand(Site *site, Value *value, Use *use, Arena *arena) {
    Operand operand = {site, value, use, .shape = value->type.shape};
    for (int axis = 0; axis < operand.shape.rank; axis++)
        operand.axes[axis] = (int8_t)(axis + site->rank - operand.shape.rank);
    LIST_PUSH(arena, &site->operands, operand);
    return &site->operands.items[site->operands.count - 1];
}

static void add_in_order(Site *site, Value *value, Use *use, Order order, Arena *arena) {
    if (!value || !type_is_ranked(&value->type))
        return;
    Operand *operand = add_operand(site, value, use, arena);
    operand->is_fixed = true;
    operand->order = order.rank ? order : order_identity(value_rank(value));
}

void site_add_fixed(Site *site, Value *value, Use *use, Arena *arena) {
    add_in_order(site, value, use, (Order){0}, arena);
}

static Site *fixed_site(Node *node, const OperandOrders *orders, Arena *arena) {
    Site *site = site_create(orders ? SITE_CALL : SITE_FIXED, node, arena);
    site->orders = orders ? ARENA_COPY(arena, OperandOrders, orders, 1) : NULL;
    for (int i = 0; i < node->input_count; i++)
        add_in_order(site, node_input(node, i), &node->inputs[i],
                     orders && i < MAX_LAID_OPERANDS ? orders->inputs[i] : (Order){0}, arena);
    for (int i = 0; i < node->output_count; i++)
        add_in_order(site, node->outputs[i], NULL,
                     orders && i < MAX_LAID_OPERANDS ? orders->outputs[i] : (Order){0}, arena);
    return site;
}

static Site *relayout_site(Node *node, const Support *support, Arena *arena) {
    const Value *whole =
        node_has_kind(node, OPERATOR_ELEMENTWISE) ? node->outputs[0] : node_input(node, 0);
    Relayout same = relayout_permuting(&whole->type.shape, order_identity(value_rank(whole)));
    if (!relayout_accepts(&same, node))
        return NULL;
    Site *site = site_create(SITE_RELAYOUT, node, arena);
    unsigned named = relayout_named_axes(node);
    site->rank = value_rank(whole);
    site->trailing = support && support->last_axis ? named : 0;
    for (int i = 0; i < node->input_count; i++) {
        if (relayout_moves_input(node, i))
            add_operand(site, node_input(node, i), &node->inputs[i], arena);
        else
            site_add_fixed(site, node_input(node, i), &node->inputs[i], arena);
    }
    for (int i = 0; i < node->output_count; i++) {
        Operand *output = add_operand(site, node->outputs[i], NULL, arena);
        for (int axis = 0, kept = 0; axis < site->rank && output->shape.rank < site->rank; axis++)
            if (!(named >> axis & 1))
                output->axes[kept++] = (int8_t)axis;
    }
    return site;
}

/* With a matrix of weights on the right, a MatMul is a dense layer, which backends run faster than
 * they would its mirror image. */
static Site *product_site(Node *node, const Support *support, Arena *arena) {
    if (!node_is(node, "MatMul") || value_rank(node_input(node, 0)) < 2 ||
        value_rank(node_input(node, 1)) < 2 ||
        (value_rank(node_input(node, 1)) == 2 && value_is_weight(node_input(node, 1))))
        return NULL;
    Site *site = site_create(SITE_PRODUCT, node, arena);
    site->rank = value_rank(node->outputs[0]);
    site->trailing = axes_between(site->rank - 2, site->rank);
    site->transposes = support && support->transposes;
    for (int i = 0; i < 2; i++)
        add_operand(site, node_input(node, i), &node->inputs[i], arena);
    add_operand(site, node->outputs[0], NULL, arena);
    return site;
}

/* The fewest axes of each shape from `begin` on that hold as many elements. An axis of size 1 that
 * has no partner is a group by itself. */
static bool find_group(const Operand *sides, const int *begin, int *end) {
    bool is_unit[2];
    for (int side = 0; side < 2; side++) {
        const Shape *shape = &sides[side].shape;
        is_unit[side] = begin[side] < shape->rank && dim_is(shape->dims[begin[side]], 1);
        end[side] = begin[side] + is_unit[side];
    }
    if (is_unit[0] || is_unit[1])
        return true;
    for (end[0] = begin[0] + 1; end[0] <= sides[0].shape.rank; end[0]++)
        for (end[1] = begin[1] + 1; end[1] <= sides[1].shape.rank; end[1]++)
            if (dim_equal(shape_product(&sides[0].shape, begin[0], end[0]),
                          shape_product(&sides[1].shape, begin[1], end[1])))
                return true;
    return false;
}

/* Gives each axis of the last group its own place in the frame, if weights can follow them. */
static void free_last_group(Site *site, const int *begin, Arena *arena) {
    Operand *sides = site->operands.items;
    int split = sides[1].shape.rank - begin[1] > 1;
    int count = sides[split].shape.rank - begin[split];
    if (count < 2 || count > MAX_RANK - 2 || sides[!split].shape.rank - begin[!split] != 1 ||
        site->rank + count - 1 > MAX_RANK || !site_find_weights(site, split, arena))
        return;
    for (int i = 1; i < count; i++)
        sides[split].axes[begin[split] + i] = (int8_t)site->rank++;
    site->trailing = axes_between(site->rank - count, site->rank);
}

static Site *reshape_site(Node *node, Arena *arena) {
    Relayout relayout;
    if (!node_is_reshaping(node) || !relayout_of(node, false, &relayout))
        return NULL;
    Site *site = site_create(SITE_RESHAPE, node, arena);
    add_operand(site, node_input(node, 0), node->inputs, arena);
    add_operand(site, node->outputs[0], NULL, arena);
    Operand *sides = site->operands.items;
    int begin[2] = {0};
    int end[2] = {0};
    while (end[0] < sides[0].shape.rank || end[1] < sides[1].shape.rank) {
        begin[0] = end[0];
        begin[1] = end[1];
        if (site->rank == MAX_RANK || !find_group(sides, begin, end))
            return NULL;
        for (int side = 0; side < 2; side++)
            for (int axis = begin[side]; axis < end[side]; axis++)
                sides[side].axes[axis] = (int8_t)site->rank;
        site->rank++;
    }
    free_last_group(site, begin, arena);
    for (int i = 1; i < node->input_count; i++)
        site_add_fixed(site, node_input(node, i), &node->inputs[i], arena);
    return site;
}

static Site *fill_site(Node *node, Arena *arena) {
    Site *site = site_create(SITE_FILL, node, arena);
    site->rank = value_rank(node->outputs[0]);
    site_add_fixed(site, node_input(node, 0), node->inputs, arena);
    add_operand(site, node->outputs[0], NULL, arena);
    return site;
}

static bool is_ranked(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!type_is_ranked(&node->outputs[i]->type))
            return false;
    return node->op && node->is_inferred && node->output_count && node_input(node, 0) &&
           type_is_ranked(&node_input(node, 0)->type) && node_inputs_are_ranked(node);
}

Site *site_of_node(Node *node, const Support *support, Arena *arena) {
    OperandOrders orders;
    if (support && support_orders(support, node, &orders))
        return fixed_site(node, &orders, arena);
    Site *site = NULL;
    if (is_ranked(node)) {
        site = node_is(node, "ConstantOfShape") ? fill_site(node, arena)
                                                : product_site(node, support, arena);
        site = site ? site : reshape_site(node, arena);
        site = site ? site : relayout_site(node, support, arena);
    }
    return site ? site : fixed_site(node, NULL, arena);
}

static bool add_carried(Site *site, Value *value, Use *use, Arena *arena) {
    return value && type_is_ranked(&value->type) && value_rank(value) == site->rank &&
           add_operand(site, value, use, arena);
}

static bool add_carried_use(Site *site, const Node *node, int input, Arena *arena) {
    return input < node->input_count &&
           add_carried(site, node_input(node, input), &node->inputs[input], arena);
}

/* A Loop takes (limit, condition, carried...) and its body gives (condition, carried...). A Scan's
 * states come first everywhere. */
static bool add_looped(Site *site, int output, Arena *arena) {
    const Node *node = site->node;
    const Graph *body = node_subgraph(node, 0);
    bool is_loop = node_is(node, "Loop");
    int input = is_loop ? output + 2 : output;
    return (is_loop || input < node->input_count - node_int(node, "num_scan_inputs")) &&
           add_carried_use(site, node, input, arena) &&
           add_carried_use(site, body->sink, output + is_loop, arena) &&
           add_carried(site, body->inputs.items[input], NULL, arena);
}

Site *site_of_carried(Node *node, int output, Arena *arena) {
    if (!node->is_inferred ||
        (!node_is(node, "If") && !node_is(node, "Loop") && !node_is(node, "Scan")))
        return NULL;
    Site *site = site_create(SITE_CARRIED, node, arena);
    site->rank = value_rank(node->outputs[output]);
    bool is_carried = node_is(node, "If")
                          ? add_carried_use(site, node_subgraph(node, 0)->sink, output, arena) &&
                                add_carried_use(site, node_subgraph(node, 1)->sink, output, arena)
                          : add_looped(site, output, arena);
    return is_carried && add_carried(site, node->outputs[output], NULL, arena) ? site : NULL;
}

Order operand_order(const Operand *operand, Order form) {
    if (operand->is_fixed)
        return operand->order;
    Order order = {0};
    for (int place = 0; place < form.rank; place++)
        for (int axis = 0; axis < operand->shape.rank; axis++)
            if (operand->axes[axis] == form.axes[place])
                order.axes[order.rank++] = (int8_t)axis;
    return order;
}

static int place_of(Order order, int axis) {
    int place = 0;
    while (place < order.rank && order.axes[place] != axis)
        place++;
    return place;
}

static void insert(Order *order, int place, int axis) {
    for (int k = order->rank++; k > place; k--)
        order->axes[k] = order->axes[k - 1];
    order->axes[place] = (int8_t)axis;
}

/* Axes that the operand lacks stay beside a neighbour: leading ones in front, inner ones before the
 * next, and trailing ones after the last. */
Order operand_form(const Operand *operand, Order order) {
    Order form = {0};
    for (int k = 0; k < order.rank; k++)
        if (place_of(form, operand->axes[order.axes[k]]) == form.rank)
            insert(&form, form.rank, operand->axes[order.axes[k]]);
    int last = (uint8_t)operand->axes[order.rank - 1];
    for (int axis = last - 1; axis >= 0; axis--)
        if (place_of(form, axis) == form.rank)
            insert(&form, axis < operand->axes[0] ? 0 : place_of(form, axis + 1), axis);
    for (int axis = last + 1; axis < operand->site->rank; axis++)
        insert(&form, place_of(form, axis - 1) + 1, axis);
    return form;
}

Order site_plain_form(const Site *site) {
    Order form = {0};
    for (unsigned is_trailing = 0; is_trailing < 2; is_trailing++)
        for (int axis = 0; axis < site->rank; axis++)
            if ((site->trailing >> axis & 1) == is_trailing)
                insert(&form, form.rank, axis);
    return form;
}

bool site_accepts(const Site *site, Order form, const Patch *patch) {
    for (int place = form.rank - __builtin_popcount(site->trailing); place < form.rank; place++)
        if (!(site->trailing >> form.axes[place] & 1))
            return false;
    const Operand *operands = site->operands.items;
    if (site->kind == SITE_RESHAPE && patch && !order_is_identity(form)) {
        Shape from = order_shape(operand_order(&operands[0], form), &operands[0].shape);
        Shape to = order_shape(operand_order(&operands[1], form), &operands[1].shape);
        return reshape_is_possible(patch, &from, &to);
    }
    if (site->kind != SITE_RELAYOUT)
        return true;
    Relayout relayout = site_relayout(site, form);
    return relayout_accepts(&relayout, site->node);
}

Relayout site_relayout(const Site *site, Order form) {
    const Operand *whole = site->operands.items;
    while (whole->is_fixed || whole->shape.rank != site->rank)
        whole++;
    return relayout_permuting(&whole->shape, form);
}
