#include "adapt/backend.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/cost.h"
#include "graph/signature.h"
#include "ops/arithmetic_parts.h"
#include "ops/window.h"
#include "optimize/relayout.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_NAME = 128 };

/* Whether the entry is for the node's operator, in whichever meaning. */
static bool names(const Support *support, const Node *node) {
    char name[LONGEST_NAME];
    if (!*node->domain)
        return string_position_among(node->op_type, support->operators) >= 0;
    return snprintf(name, sizeof name, "%s.%s", node->domain, node->op_type) < LONGEST_NAME &&
           string_position_among(name, support->operators) >= 0;
}

/* Operand `position` of the inputs followed by the outputs, if it is a tensor of known rank. */
static const Value *ranked_operand(const Node *node, int position) {
    const Value *value = position < node->input_count ? node_input(node, position)
                                                      : node->outputs[position - node->input_count];
    return value && !value->is_omitted && type_is_ranked(&value->type) ? value : NULL;
}

/* A Cast is what leads from the other types to the backend's own. */
static Elements elements_of(const Backend *backend, const Support *support, const Node *node) {
    Elements elements =
        support->elements || node_is(node, "Cast") ? support->elements : backend->elements;
    return elements ? elements : ~(Elements)0;
}

static int max_rank_of(const Backend *backend, const Support *support) {
    return (int)integer_min(support->max_rank ? support->max_rank : MAX_RANK,
                            backend->max_rank ? backend->max_rank : MAX_RANK);
}

static bool check_sizes(const Backend *backend, const Support *support, const Value *value,
                        Error *why) {
    const Shape *shape = &value->type.shape;
    if (shape->rank > max_rank_of(backend, support))
        return error_set(why, "it has an operand of rank %d, and the limit is %d", shape->rank,
                         max_rank_of(backend, support));
    for (int axis = 0; axis < shape->rank && support->max_size; axis++)
        if (dim_highest(shape->dims[axis]) > support->max_size)
            return error_set(why, "axis %d of an operand %s longer than the limit of %" PRId64,
                             axis, dim_is_constant(shape->dims[axis]) ? "is" : "may be",
                             support->max_size);
    if (backend->max_bytes && shape_is_constant(shape) && value_bytes(value) > backend->max_bytes)
        return error_set(why, "it has an operand of %" PRId64 " bytes, and the limit is %" PRId64,
                         value_bytes(value), backend->max_bytes);
    return true;
}

static bool check_number(const AttributeLimit *limit, double number, Error *why) {
    return (number >= limit->lowest && number <= limit->highest) ||
           error_set(why, "its %s holds %g, outside %g to %g", limit->name, number, limit->lowest,
                     limit->highest);
}

static bool check_window(const AttributeLimit *limit, const Window *window, Error *why) {
    int which = string_position_among(limit->name, "kernel_shape|strides|dilations|pads");
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        int64_t lowest = integer_min(dim_lowest(axis->pad_begin), dim_lowest(axis->pad_end));
        int64_t highest = integer_max(dim_highest(axis->pad_begin), dim_highest(axis->pad_end));
        int64_t numbers[][2] = {{axis->kernel, axis->kernel},
                                {axis->stride, axis->stride},
                                {axis->dilation, axis->dilation},
                                {lowest, highest}};
        if (which >= 0 && (!check_number(limit, (double)numbers[which][0], why) ||
                           !check_number(limit, (double)numbers[which][1], why)))
            return false;
    }
    return true;
}

static bool check_attribute(const AttributeLimit *limit, const Node *node, Error *why) {
    Window window;
    if (!node->op || !operator_find_spec(node->op, limit->name))
        return true;
    if (node->is_inferred && node_window(node, &window) && !check_window(limit, &window, why))
        return false;
    Attribute value = node_value(node, limit->name);
    if (value.type == ATTRIBUTE_STRING)
        return !limit->choices || !value.string ||
               string_position_among(value.string, limit->choices) >= 0 ||
               error_set(why, "its %s is none of %s", limit->name, limit->choices);
    if (value.type == ATTRIBUTE_INT || value.type == ATTRIBUTE_REAL)
        return check_number(limit, value.type == ATTRIBUTE_INT ? (double)value.integer : value.real,
                            why);
    for (int i = 0; i < value.count; i++)
        if ((value.type == ATTRIBUTE_INTS &&
             !check_number(limit, (double)value.integers[i], why)) ||
            (value.type == ATTRIBUTE_REALS && !check_number(limit, value.reals[i], why)))
            return false;
    return true;
}

static bool check_layout(const Layout *layout, const Value *value, Error *why) {
    if (!value || value->is_omitted || (!layout->is_channels_last && !layout->order.rank))
        return true;
    if (!type_is_ranked(&value->type))
        return error_set(why, "the rank of an operand is not known, so neither is its layout");
    return layout->is_channels_last || layout->order.rank == value_rank(value) ||
           error_set(why, "it has an operand of rank %d where the layout is of rank %d",
                     value_rank(value), layout->order.rank);
}

/* The axes that the node works along, if a layout can move them; else 0. */
static unsigned movable_axes(const Node *node) {
    const Value *input = node->is_inferred ? ranked_operand(node, 0) : NULL;
    if (!input)
        return 0;
    Relayout same = relayout_permuting(&input->type.shape, order_identity(value_rank(input)));
    return relayout_accepts(&same, node) ? relayout_named_axes(node) : 0;
}

static bool check_operands(const Backend *backend, const Support *support, const Node *node,
                           Error *why) {
    const Value *first = node->input_count ? ranked_operand(node, 0) : NULL;
    if (support->min_rank && (!first || value_rank(first) < support->min_rank))
        return error_set(why, "its input is not of rank %d or more", support->min_rank);
    for (int i = 0; i < node->input_count + node->output_count; i++)
        if (ranked_operand(node, i) && !check_sizes(backend, support, ranked_operand(node, i), why))
            return false;
    for (int i = 0; i < MAX_LAID_OPERANDS; i++) {
        const Value *input = node_input(node, i);
        if (support->constants >> i & 1 && input && !input->constant)
            return error_set(why, "its input %d is not constant", i);
        if (!check_layout(&support->inputs[i], input, why) ||
            (i < node->output_count && !check_layout(&support->outputs[i], node->outputs[i], why)))
            return false;
    }
    return true;
}

static bool takes(const Backend *backend, const Support *support, const Node *node, Error *why) {
    if (node->op && node->op->until)
        return error_set(why, "it has the meaning of an opset before %d", node->op->until);
    if (!check_operands(backend, support, node, why))
        return false;
    for (const AttributeLimit *limit = support->limits; limit && limit->name; limit++)
        if (!check_attribute(limit, node, why))
            return false;
    if (support->last_axis && !movable_axes(node))
        return error_set(why, "it does not work along the last axis alone");
    if (support->condition && (!node->is_inferred || !support->condition(node, why)))
        return error_set(why, "this use of the operator is not supported");
    ElementType element = node->op ? node_main_element(node) : ELEMENT_UNKNOWN;
    return !element || elements_of(backend, support, node) >> element & 1 ||
           error_set(why, "%s is not supported on %s", node->op->name, element_name(element));
}

const Support *backend_support(const Backend *backend, const Node *node, Error *why) {
    static const Support any = {.operators = ""};
    Error last, ignored;
    last.failed = ignored.failed = false;
    why = why ? why : &ignored;
    EACH_SUPPORT (support, backend) {
        if (node->function || (!node->op && !*node->domain) || !names(support, node))
            continue;
        last.failed = false;
        if (takes(backend, support, node, &last))
            return support;
    }
    if (last.failed)
        error_set(why, "%s", last.message);
    else if (node->function || !backend->has_other_operators)
        error_set(why, node->op ? "the backend lacks %s" : "the operator %s is unknown",
                  node->op_type);
    else if (!backend->elements && !backend->max_rank && !backend->max_bytes)
        return &any;
    else
        return takes(backend, &any, node, why) ? &any : NULL;
    return NULL;
}

Elements backend_elements(const Backend *backend, const Node *node) {
    Elements elements = 0;
    EACH_SUPPORT (support, backend)
        elements |= names(support, node) ? elements_of(backend, support, node) : 0;
    return elements || !backend->has_other_operators ? elements
                                                     : elements_of(backend, &(Support){0}, node);
}

/* A layout of one rank is a limit from both sides. */
static int nearest_rank(const Backend *backend, const Support *support, int rank) {
    int exact = support->inputs[0].order.rank;
    return exact ? exact
                 : (int)integer_max(support->min_rank,
                                    integer_min(rank, max_rank_of(backend, support)));
}

int backend_nearest_rank(const Backend *backend, const Node *node, int rank) {
    int best = -1;
    EACH_SUPPORT (support, backend) {
        int own = names(support, node) ? nearest_rank(backend, support, rank) : -1;
        if (own >= 0 && (best < 0 || abs(own - rank) < abs(best - rank)))
            best = own;
    }
    return best < 0 ? nearest_rank(backend, &(Support){0}, rank) : best;
}

static Order order_in_layout(const Layout *layout, const Value *value) {
    if (!value || !type_is_ranked(&value->type))
        return (Order){0};
    Order order = layout->is_channels_last ? order_with_last(value_rank(value), 1) : layout->order;
    return order.rank != value_rank(value) || order_is_identity(order) ? (Order){0} : order;
}

bool support_orders(const Support *support, const Node *node, OperandOrders *orders) {
    bool moves = false;
    for (int i = 0; i < MAX_LAID_OPERANDS; i++) {
        orders->inputs[i] = order_in_layout(&support->inputs[i], node_input(node, i));
        orders->outputs[i] =
            order_in_layout(&support->outputs[i], i < node->output_count ? node->outputs[i] : NULL);
        moves |= orders->inputs[i].rank || orders->outputs[i].rank;
    }
    return moves;
}

bool support_is_met(const Support *support, const Node *node) {
    OperandOrders orders;
    if (support_orders(support, node, &orders))
        return false;
    unsigned axes = support->last_axis ? movable_axes(node) : 0;
    int rank = axes ? node_input_shape(node, 0)->rank : 0;
    return axes == axes_between(rank - __builtin_popcount(axes), rank);
}

bool node_is_depthwise(const Node *node, Error *why) {
    return (node_is(node, "Conv") && node_int(node, "group") > 1 &&
            node_input_shape(node, 1)->rank > 1 && dim_is(node_input_shape(node, 1)->dims[1], 1)) ||
           error_set(why, "it is not depthwise");
}

bool backend_has_operator(const Backend *backend, const Operator *op) {
    const Node node = {.op_type = op->name, .domain = operator_domain(op)};
    EACH_SUPPORT (support, backend)
        if (names(support, &node))
            return true;
    return false;
}
