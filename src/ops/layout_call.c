#include "ops/layout_call.h"

#include "base/text.h"
#include "graph/copy.h"
#include "graph/spelling.h"
#include "ops/operands.h"

Value *build_reordered(Builder *builder, Value *value, Order order) {
    int64_t permutation[MAX_RANK];
    order_integers(order, permutation);
    return build_transpose(builder, value, permutation, order.rank);
}

Order transpose_order(const Node *node) {
    const Attribute *permutation = node_attribute(node, "perm");
    Order order = {.rank = node_input_shape(node, 0)->rank};
    for (int k = 0; k < order.rank; k++)
        order.axes[k] = (int8_t)(permutation ? permutation->integers[k] : order.rank - 1 - k);
    return order;
}

bool node_is_layout_call(const Node *node) {
    return node && node->function && string_equal(node->domain, LAYOUT_DOMAIN);
}

const char *layout_call_operator(const Node *node) {
    GRAPH_EACH_NODE (inner, node->function->body)
        if (!string_equal(inner->op_type, "Transpose"))
            return inner->op_type;
    return node->op_type;
}

/* The call's body in a graph of its own, on inputs that stand for the call's. */
static Value **expand_aside(Builder *builder, const Node *node) {
    Node call = *node;
    call.inputs = ARENA_ARRAY(builder_arena(builder), Use, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (!input)
            continue;
        Value *value = call.inputs[i].value = graph_add_input(builder->graph, NULL, input->type);
        value->constant = input->constant;
        value->contents = input->contents;
        value->port = i;
    }
    return build_expansion(builder, &call);
}

/* Steps back over a Transpose, if one makes the value, and stores its order. */
static const Value *before_transpose(const Value *value, int operand, Order *orders) {
    if (!node_is(value->producer, "Transpose") || operand >= MAX_LAID_OPERANDS)
        return value;
    orders[operand] = transpose_order(value->producer);
    return node_input(value->producer, 0);
}

bool layout_call_open(const Node *node, LayoutCall *call, Arena *arena) {
    if (!node_is_layout_call(node) || !node->is_inferred || !node->output_count)
        return false;
    const Model *model = node->graph->model;
    Error error;
    error.failed = false;
    Builder builder = {graph_create_aside(model, model->symbols, arena), .error = &error};
    Value **outputs = expand_aside(&builder, node);
    *call = (LayoutCall){0};
    for (int i = 0; i < node->output_count && !error.failed; i++) {
        if (node->outputs[i]->is_omitted)
            continue;
        const Value *result = before_transpose(outputs[i], i, call->orders.outputs);
        if (!result->producer || result->port != i ||
            (call->inner && call->inner != result->producer))
            return false;
        call->inner = result->producer;
    }
    for (int i = 0; call->inner && i < call->inner->input_count; i++) {
        const Value *input = node_input(call->inner, i);
        const Value *given = input ? before_transpose(input, i, call->orders.inputs) : NULL;
        if (given && (given->is_input ? given->port != i : !given->is_attribute))
            return false;
        if (i < MAX_LAID_OPERANDS)
            call->orders.inputs[i] = order_inverse(call->orders.inputs[i]);
    }
    return call->inner && call->inner->op;
}

static Order operand_order(const Order *orders, int operand) {
    return operand < MAX_LAID_OPERANDS ? orders[operand] : (Order){0};
}

static void append_order(Text *key, bool is_given, Order order) {
    text_append(key, is_given ? " +" : " -");
    for (int k = 0; k < order.rank && !order_is_identity(order); k++)
        text_format(key, ",%d", order.axes[k]);
}

/* Whether the model's opset spells this input as an attribute, which the body must then hold. */
static bool is_spelled_inside(const Node *pattern, int input) {
    int opset = opsets_version(&pattern->graph->model->opsets, pattern->domain);
    const AttributeSpec *specs = pattern->op ? pattern->op->attributes : NULL;
    for (const AttributeSpec *spec = specs; spec && spec->name; spec++)
        if (spec->until > opset && spec->input == input)
            return node_tensor(pattern, input);
    return false;
}

/* Nodes with the same key share a function; each call gives the attributes' values. */
static const char *function_key(const Node *pattern, const OperandOrders *orders, Arena *arena) {
    Text key = {.arena = arena};
    text_format(&key, "%s.%s", pattern->domain, pattern->op_type);
    for (int i = 0; i < pattern->input_count; i++) {
        append_order(&key, node_input(pattern, i), operand_order(orders->inputs, i));
        if (is_spelled_inside(pattern, i))
            text_format(&key, "=%d", node_input(pattern, i)->id);
    }
    text_append(&key, " ->");
    for (int i = 0; i < pattern->output_count; i++)
        append_order(&key, !pattern->outputs[i]->is_omitted, operand_order(orders->outputs, i));
    LIST_EACH (attribute, &pattern->attributes) {
        text_format(&key, " %s", attribute->name);
    }
    return text_string(&key);
}

static Value *add_transpose(Graph *body, Value *value, Order order) {
    if (order_is_identity(order))
        return value;
    int64_t permutation[MAX_RANK];
    order_integers(order, permutation);
    Node *node = graph_add_node(body, NULL, "Transpose", "", 1, 1);
    node_set_input(node, 0, value);
    node_set_attribute(node, attribute_ints("perm", permutation, order.rank));
    return node->outputs[0];
}

static void add_operator(Graph *body, const Node *pattern, Value *const *inputs) {
    Model *model = body->model;
    Spelling spelling = {0};
    Error ignored = {0};
    node_spell(pattern, opsets_version(&model->opsets, pattern->domain), &spelling, model->arena,
               &ignored);
    Node *node =
        graph_add_node(body, NULL, pattern->op_type, pattern->domain, 0, pattern->output_count);
    for (int i = 0; i < pattern->input_count; i++)
        if (inputs[i] && !is_spelled_inside(pattern, i))
            node_set_input(node, i, inputs[i]);
    LIST_EACH (attribute, &spelling.attributes) {
        node_set_attribute(node, *attribute);
    }
    LIST_EACH (attribute, &pattern->attributes) {
        node_set_attribute(
            node, (Attribute){attribute->name, attribute->type, .reference = attribute->name});
    }
}

static Graph *create_body(Model *model, const Node *pattern, const OperandOrders *orders,
                          const char *key) {
    Graph *body = graph_create(model, key);
    Value **inputs = ARENA_ARRAY(model->arena, Value *, pattern->input_count);
    for (int i = 0; i < pattern->input_count; i++) {
        Value *input = graph_add_input(body, string_format(model->arena, "x%d", i), type_unknown());
        if (node_input(pattern, i))
            inputs[i] = add_transpose(body, input, order_inverse(operand_order(orders->inputs, i)));
    }
    add_operator(body, pattern, inputs);
    Node *inner = body->last;
    for (int i = 0; i < pattern->output_count; i++) {
        Value *output = add_transpose(body, inner->outputs[i], operand_order(orders->outputs, i));
        output->name = string_format(model->arena, "y%d", i);
        graph_add_output(body, (Port){output->name, .type = type_unknown()}, output);
    }
    return body;
}

static const Function *find_function(Model *model, const Node *pattern,
                                     const OperandOrders *orders) {
    const char *key = function_key(pattern, orders, model->arena);
    Node call = {.op_type = pattern->op_type, .domain = LAYOUT_DOMAIN};
    const Function *taken = NULL;
    for (int number = 2; (taken = model_find_function(model, &call)); number++) {
        if (taken->body->name && string_equal(taken->body->name, key))
            return taken;
        call.op_type = string_format(model->arena, "%s_%d", pattern->op_type, number);
    }
    Function *function = ARENA_NEW(model->arena, Function);
    *function = (Function){call.op_type, LAYOUT_DOMAIN, "",
                           .body = create_body(model, pattern, orders, key)};
    LIST_EACH (opset, &model->opsets) {
        if (!*opset->domain || string_equal(opset->domain, pattern->domain))
            LIST_PUSH(model->arena, &function->opsets, *opset);
    }
    model_add_function(model, function);
    model_set_opset(model, LAYOUT_DOMAIN, 1);
    return function;
}

Value **build_layout_call(Builder *builder, const Node *pattern, Values inputs,
                          const OperandOrders *orders) {
    Node call = *pattern;
    call.function = find_function(builder->graph->model, pattern, orders);
    call.op = &operator_call;
    call.op_type = call.function->name;
    call.domain = LAYOUT_DOMAIN;
    call.overload = call.function->overload;
    return build_like(builder, &call, inputs, NO_ATTRIBUTES);
}
