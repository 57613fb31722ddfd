#include "runtime/stage.h"

#include "graph/copy.h"
#include "graph/inference.h"
#include "runtime/constants.h"
#include "runtime/lowering.h"

#include <string.h>

typedef struct Specializer {
    Stage *stage;
    const Slot *slots;
    const Monitor *monitor;
    Table copies; /* from the model's values to the stage's */
    Arena *arena, *scratch;
} Specializer;

static bool is_plain(Container container, ElementType element) {
    return container == CONTAINER_TENSOR && element != ELEMENT_STRING;
}

static Value *add_lasting(Specializer *specializer, const Tensor *tensor) {
    Stage *stage = specializer->stage;
    *table_pointer_slot(&stage->lasting, tensor) = stage;
    return graph_add_constant(stage->graph, NULL, tensor);
}

/* NULL for a value that only the interpreter can hold. */
static Value *import_value(Specializer *specializer, const Value *value) {
    Stage *stage = specializer->stage;
    Arena *arena = specializer->arena;
    const Slot *slot = &specializer->slots[value->id];
    const Tensor *tensor = value->constant ? value->constant : slot->tensor;
    if (!is_plain(tensor->container, tensor->element))
        return NULL;
    if (value->constant)
        return add_lasting(specializer, tensor);
    if (tensor == value->fallback) {
        LIST_PUSH(arena, &stage->premises, (Premise){PREMISE_FALLBACK, value, tensor});
        return add_lasting(specializer, tensor);
    }
    if (slot->is_fixed && tensor_count(tensor) <= MAX_CONTENTS) {
        tensor = tensor_copy(arena, tensor);
        LIST_PUSH(arena, &stage->premises, (Premise){PREMISE_CONTENTS, value, tensor});
        return graph_add_constant(stage->graph, NULL, tensor);
    }
    tensor = tensor_wrap(arena, tensor->element, tensor->dims, tensor->rank, NULL);
    LIST_PUSH(arena, &stage->premises, (Premise){PREMISE_SHAPE, value, tensor});
    return graph_add_input(stage->graph, NULL, type_of_tensor(tensor, arena));
}

static Value *copy_of(Specializer *specializer, const Value *value) {
    Value *copy = table_get_pointer(&specializer->copies, value);
    if (copy)
        return copy;
    copy = import_value(specializer, value);
    if (copy)
        copy->name = value->name;
    *table_pointer_slot(&specializer->copies, value) = copy;
    return copy;
}

/* A node with constant shapes that does the same, or NULL. */
static Node *copy_node(Specializer *specializer, const Node *node) {
    Value **inputs = ARENA_ARRAY(specializer->scratch, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = node_input(node, i) ? copy_of(specializer, node_input(node, i)) : NULL;
        if (node_input(node, i) && !inputs[i])
            return NULL;
    }
    Node *copy = graph_add_node(specializer->stage->graph, NULL, node->op_type, node->domain,
                                node->input_count, node->output_count);
    copy->name = node->name;
    copy->op = node->op;
    copy->overload = node->overload;
    copy->function = node->function;
    copy->attributes = node->attributes;
    for (int i = 0; i < node->input_count; i++)
        node_set_input(copy, i, inputs[i]);
    for (int i = 0; i < node->output_count; i++) {
        copy->outputs[i]->name = node->outputs[i]->name;
        copy->outputs[i]->is_omitted = node->outputs[i]->is_omitted;
    }
    return copy;
}

static bool has_static_outputs(const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        const Type *type = &output->type;
        if (!output->is_omitted &&
            !(type_is_static(type) && is_plain(type->container, type->element)))
            return false;
    }
    return true;
}

/* Computes what can be computed of an inferred node; false if it cannot be planned. */
static bool settle(const Specializer *specializer, Node *node, bool may_compute) {
    Error error;
    error.failed = false;
    return !node_subgraph(node, 0) &&
           (!may_compute ||
            node_compute_constants(node, specializer->monitor, specializer->scratch, &error)) &&
           has_static_outputs(node);
}

/* What stands for the node's outputs. An expansion that wanted ranks or sizes has them now. */
static Value **expand_if_worthwhile(const Specializer *specializer, Node *node) {
    if (!node_is_worth_expanding(node))
        return node->outputs;
    Error error = {0};
    Builder builder = {.graph = node->graph, .error = &error};
    Value **results = build_expansion(&builder, node);
    bool is_settled = !error.failed;
    LIST_EACH (part, &builder.created) {
        is_settled = is_settled && settle(specializer, *part, true);
    }
    if (is_settled)
        return results;
    builder_undo(&builder);
    return node->outputs;
}

/* False if the stage must end before the node. So it does at an error, which the interpreter then
 * meets and reports. */
static bool add_node(Specializer *specializer, const Node *node) {
    Node *copy = node_subgraph(node, 0) ? NULL : copy_node(specializer, node);
    if (!copy)
        return false;
    Error error;
    error.failed = false;
    if (!node_infer(copy, &error) || !settle(specializer, copy, !node_views_weights(node))) {
        node_remove(copy);
        return false;
    }
    Value **results = expand_if_worthwhile(specializer, copy);
    for (int i = 0; i < node->output_count; i++)
        *table_pointer_slot(&specializer->copies, node->outputs[i]) = results[i];
    return true;
}

static bool is_read_from(const Value *value, const Node *end) {
    VALUE_EACH_USE (use, value) {
        const Node *reader = node_within(use->node, value->graph);
        if (reader == value->graph->sink || (end && reader->id >= end->id))
            return true;
    }
    return false;
}

/* Each output is made by a node, and is only one output, whatever an expansion gave. */
static void add_computed_output(Graph *graph, Value *value) {
    if (!value->producer || value_is_output(value))
        value = build(&(Builder){.graph = graph, .error = &(Error){0}}, "Identity", VALUES(value));
    graph_add_output(graph, (Port){.name = "", .type = value->type}, value);
}

static void add_outputs(Specializer *specializer, const Node *node) {
    Stage *stage = specializer->stage;
    for (int i = 0; i < node->output_count; i++) {
        const Value *value = node->outputs[i];
        if (value->constant || !is_read_from(value, stage->end))
            continue;
        Value *copy = table_get_pointer(&specializer->copies, value);
        StageOutput output = {value, NULL};
        if (copy->constant)
            output.constant = tensor_copy(specializer->arena, copy->constant);
        else
            add_computed_output(stage->graph, copy);
        LIST_PUSH(specializer->arena, &stage->outputs, output);
    }
}

/* Of all that was computed, keeps what the remaining nodes read. */
static void keep_constants(Stage *stage, Arena *arena) {
    LIST_EACH (initializer, &stage->graph->initializers) {
        if (table_get_pointer(&stage->lasting, (*initializer)->constant))
            continue;
        (*initializer)->constant = tensor_copy(arena, (*initializer)->constant);
        stage->constant_size += tensor_size((*initializer)->constant);
    }
}

Stage *stage_create(const Node *first, const Slot *slots, const Monitor *monitor, Arena *arena) {
    Stage *stage = ARENA_NEW(arena, Stage);
    stage->graph = graph_create_aside(first->graph->model, symbols_create(arena), arena);
    stage->lasting.arena = arena;
    Arena *scratch = arena_create(arena);
    Specializer specializer = {stage, slots, monitor, {.arena = scratch}, arena, scratch};
    stage->end = first;
    while (stage->end && add_node(&specializer, stage->end))
        stage->end = stage->end->next;
    for (const Node *node = first; node != stage->end; node = node->next)
        add_outputs(&specializer, node);
    graph_detach_constants(stage->graph);
    model_remove_dead(stage->graph->model);
    keep_constants(stage, arena);
    arena_destroy(scratch);
    return stage;
}

static bool premise_holds(const Premise *premise, const Tensor *tensor) {
    const Tensor *assumed = premise->tensor;
    if (premise->kind == PREMISE_FALLBACK)
        return tensor == assumed;
    if (tensor->container != CONTAINER_TENSOR || tensor->element != assumed->element ||
        tensor->rank != assumed->rank ||
        memcmp(tensor->dims, assumed->dims, (size_t)tensor->rank * sizeof(int64_t)) != 0)
        return false;
    return premise->kind == PREMISE_SHAPE || tensor_equal(tensor, assumed);
}

bool stage_applies(const Stage *stage, const Slot *slots) {
    LIST_EACH (premise, &stage->premises) {
        if (!premise_holds(premise, slots[premise->value->id].tensor))
            return false;
    }
    return true;
}
