/* Rebuilds each site in its chosen form. The nodes that this replaces are left for the caller to
 * remove as dead. */
#include "adapt/holding.h"

#include "adapt/weights.h"
#include "graph/inference.h"
#include "ops/arithmetic_parts.h"
#include "optimize/sizes.h"

static Builder *builder_before(Patch *patch, Node *node) {
    patch->builder.graph = node->graph;
    patch->builder.before = node == node->graph->sink ? NULL : node;
    return &patch->builder;
}

/* Gives a new value the name of the old one that it is in another order, and its very sizes, which
 * inference would not always find again. */
static void stand_for(Value *value, const Operand *operand, Order order, Arena *arena) {
    const char *name = operand->value->name;
    value->name = name ? order_name(order, name, arena) : NULL;
    value->type.shape = order_shape(order, &operand->shape);
}

static Value *build_order(Builder *builder, Order order) {
    int64_t axes[MAX_RANK];
    order_integers(order, axes);
    return build_integers(builder, axes, order.rank);
}

/* Shape and Size read whatever version is there. */
static void redirect_measure(Patch *patch, const Measure *measure, const Version *version) {
    Node *node = measure->node;
    Order order = order_then(order_inverse(version->order), measure->from_root);
    if (node_is(node, "Size") || order_is_identity(order)) {
        node_set_input(node, 0, version->value);
        return;
    }
    Builder *builder = builder_before(patch, node);
    Value *picked = build_slice(builder, build_order(builder, order), 0, node_int(node, "start"),
                                node_attribute(node, "end") ? node_int(node, "end") : MAX_RANK);
    Value *sizes = build(
        builder, "Gather",
        VALUES(build(builder, "Shape", VALUES(version->value)), build_computed(builder, picked)));
    /* The result stays the same value, as other sites know it. */
    node->op = vocabulary_find(node->graph->model->vocabulary, "", "Identity", 0);
    node->op_type = node->op->name;
    node->attributes.count = 0;
    node_set_input(node, 0, sizes);
}

static void define(Layouts *layouts, Patch *patch, const Operand *source, Value *value) {
    Holding *holding = source->holding;
    Version version = {operand_order(source, source->site->form), value};
    LIST_PUSH(layouts->arena, &holding->versions, version);
    LIST_EACH (measure, &holding->measures)
        redirect_measure(patch, measure, &version);
}

static unsigned unit_places(Order order, const Shape *shape) {
    unsigned places = 0;
    for (int k = 0; k < order.rank; k++)
        places |= (unsigned)dim_is(shape->dims[order.axes[k]], 1) << k;
    return places;
}

/* The same bytes in another shape. */
static Value *build_constant_as(Builder *builder, const Tensor *constant, const Shape *shape) {
    Tensor *view = ARENA_COPY(builder_arena(builder), Tensor, constant, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        view->dims[axis] = shape->dims[axis].constant;
    return build_constant(builder, view);
}

static Value *build_version(Patch *patch, const Holding *holding, Order order) {
    Builder *builder = &patch->builder;
    const Shape *root = &holding->source->shape;
    const Version *first = holding->versions.items;
    LIST_EACH (alike, &holding->versions) {
        if (!holding_is_alike(holding, alike->order, order))
            continue;
        Shape shape = order_shape(order, root);
        if (holding->is_constant && alike->value->constant && !alike->value->constant->missing)
            return build_constant_as(builder, alike->value->constant, &shape);
        if (reshape_is_constant(patch, &alike->value->type.shape, &shape))
            return patch_reshape(patch, alike->value, &shape);
        Value *axes = build_axes(builder, unit_places(alike->order, root));
        return build_unsqueeze(builder, build(builder, "Squeeze", VALUES(alike->value, axes)),
                               unit_places(order, root));
    }
    Value *moved =
        build_reordered(builder, first->value, order_then(order_inverse(first->order), order));
    return holding->is_constant ? build_computed(builder, moved) : moved;
}

/* The holding in the order that a reader needs. It is made in the root's graph, once. */
static Value *version_for(Layouts *layouts, Patch *patch, const Operand *reader) {
    Holding *holding = reader->holding;
    Order order = operand_root_order(reader, reader->site->form);
    LIST_EACH (version, &holding->versions)
        if (order_equal(version->order, order))
            return version->value;
    Builder *builder =
        builder_before(patch, node_within(reader->use->node, holding->source->value->graph));
    int first_new = builder->graph->model->value_count;
    Value *value = build_version(patch, holding, order);
    if (value->id >= first_new) {
        bool is_own = order_equal(order, reader->from_root);
        const Node *transpose = reader->value->producer;
        stand_for(value, is_own ? reader : holding->source,
                  is_own ? order_identity(order.rank) : order, builder_arena(builder));
        if (is_own && value->producer && node_is(transpose, "Transpose"))
            value->producer->name = transpose->name;
    }
    LIST_PUSH(layouts->arena, &holding->versions, (Version){order, value});
    return value;
}

/* An operand that is broadcast needs an axis of size 1 for each that it lacks, but for the first.
 */
static Value *build_aligned(Builder *builder, const Operand *operand, Value *value) {
    Order form = operand->site->form;
    if (operand->is_fixed || operand->site->kind == SITE_RESHAPE)
        return value;
    unsigned missing = 0;
    for (int k = 0, rank = 0; k < form.rank; k++) {
        bool is_there = form.axes[k] >= form.rank - operand->shape.rank;
        missing |= (unsigned)(rank && !is_there) << rank;
        rank += rank || is_there;
    }
    value = build_unsqueeze(builder, value, missing);
    return operand->holding->is_constant ? build_computed(builder, value) : value;
}

static Value **build_in_form(Patch *patch, const Site *site, Value **inputs) {
    Builder *builder = &patch->builder;
    const Node *node = site->node;
    if (site->kind == SITE_CALL)
        return build_layout_call(builder, node, (Values){inputs, node->input_count}, site->orders);
    if (site->kind == SITE_RELAYOUT) {
        Relayout relayout = site_relayout(site, site->form);
        return relayout_build(builder, &relayout, node, inputs);
    }
    if (site->kind == SITE_PRODUCT) {
        /* (a @ b)' = b' @ a' */
        bool swaps = site->form.axes[site->rank - 1] != site->rank - 1;
        return build_like(builder, node, VALUES(inputs[swaps], inputs[!swaps]), NO_ATTRIBUTES);
    }
    if (site->kind == SITE_FILL)
        return build_like(
            builder, node,
            VALUES(build(builder, "Gather", VALUES(inputs[0], build_order(builder, site->form)))),
            NO_ATTRIBUTES);
    const Operand *result = &site->operands.items[1];
    Shape shape = order_shape(operand_order(result, site->form), &result->shape);
    inputs[0] = patch_reshape(patch, inputs[0], &shape);
    return inputs;
}

static void rebuild(Layouts *layouts, Patch *patch, const Site *site) {
    Node *node = site->node;
    Value **inputs = (Value **)node_inputs(node, layouts->arena).items;
    LIST_EACH (operand, &site->operands) {
        Value *version = operand->use ? version_for(layouts, patch, operand) : NULL;
        if (version)
            inputs[use_position(operand->use)] =
                build_aligned(builder_before(patch, node), operand, version);
    }
    Arena *arena = builder_arena(builder_before(patch, node));
    int first_new = node->graph->model->value_count;
    Value **outputs = build_in_form(patch, site, inputs);
    if (outputs[0]->id >= first_new && outputs[0]->producer)
        outputs[0]->producer->name = node->name;
    for (int i = 0; i < node->output_count; i++)
        if (!type_is_ranked(&node->outputs[i]->type))
            value_replace_uses(node->outputs[i], outputs[i]);
    LIST_EACH (operand, &site->operands) {
        Value *output = operand->use ? NULL : outputs[operand->value->port];
        if (output && output->id >= first_new)
            stand_for(output, operand, operand_order(operand, site->form), arena);
        if (output)
            define(layouts, patch, operand, output);
    }
}

/* What an If or Loop carries changes its order where it is. */
static void reorder_carried(Operand *operand, Order order) {
    Value *value = operand->value;
    const Node *reader = operand->use ? operand->use->node : NULL;
    if (!reader) {
        stand_for(value, operand, order, value->graph->model->arena);
        value->declared = NULL;
        value->contents = NULL;
        value->constant = NULL;
    } else if (reader == reader->graph->sink) {
        Port *port = &reader->graph->outputs.items[use_position(operand->use)];
        Shape shape = order_shape(order, &operand->shape);
        *port =
            (Port){port->name ? order_name(order, port->name, value->graph->model->arena) : NULL,
                   .type = type_tensor(value->type.element, &shape)};
    }
}

static void connect(Layouts *layouts, Patch *patch, const Operand *reader) {
    node_set_input(reader->use->node, use_position(reader->use),
                   version_for(layouts, patch, reader));
}

static void keep(Layouts *layouts, Patch *patch, const Site *site) {
    LIST_EACH (operand, &site->operands) {
        if (site->kind == SITE_CARRIED && !order_is_identity(site->form))
            reorder_carried(operand, site->form);
        if (!operand->use)
            define(layouts, patch, operand, operand->value);
        else if (site->kind != SITE_CARRIED || operand->use->node == site->node)
            connect(layouts, patch, operand);
    }
}

/* The weights that a Reshape reorders are from then on the roots of holdings of their own. */
static void reorder_weights(Layouts *layouts, Error *error) {
    LIST_EACH (site, &layouts->sites)
        site_reorder_weights(*site, error);
    LIST_EACH (site, &layouts->sites) {
        LIST_EACH (reader, &(*site)->operands) {
            if (!reader->use || reader->use->value == reader->value)
                continue;
            Holding *holding = reader->holding = ARENA_NEW(layouts->arena, Holding);
            reader->value = reader->use->value;
            *holding = (Holding){reader, .is_constant = true};
            LIST_PUSH(layouts->arena, &holding->versions,
                      (Version){reader->from_root, reader->value});
        }
    }
}

void layouts_apply(Layouts *layouts, Patch *patch) {
    const Error *error = patch->builder.error;
    reorder_weights(layouts, patch->builder.error);
    LIST_EACH (entry, &layouts->sites) {
        const Site *site = *entry;
        if (error->failed)
            return;
        if (site->kind == SITE_CALL ||
            (site->kind != SITE_CARRIED && !order_is_identity(site->form)))
            rebuild(layouts, patch, site);
        else
            keep(layouts, patch, site);
    }
    /* Only now is all inside the subgraphs built. */
    LIST_EACH (site, &layouts->sites)
        LIST_EACH (operand, &(*site)->operands)
            if ((*site)->kind == SITE_CARRIED && operand->use &&
                operand->use->node != (*site)->node)
                connect(layouts, patch, operand);
}
