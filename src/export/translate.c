#include "export/translate.h"

#include "graph/streaming.h"
#include "ops/arithmetic_parts.h"

#include <stdlib.h>
#include <string.h>

static const Scalar *load_whole(Pool *pool, Array *array) {
    Dim index[MAX_RANK];
    pool_variables(pool, &array->shape, index);
    return scalar_load(pool, array, index);
}

static Array *array_for(const Translator *translator, const Value *value, ArrayRole role) {
    return array_create(value->name, role, value->type.element, &value->type.shape,
                        translator->pool->arena);
}

const Scalar *translator_read(Translator *translator, const Value *value, const Dim *index) {
    Pool *pool = translator->pool;
    const Scalar **definition = &translator->definitions[value->id];
    if (dim_is(shape_count(&value->type.shape), 0))
        return scalar_number(pool, element_widened(value->type.element), 0);
    if (!*definition)
        *definition =
            load_whole(pool, array_of_constant(value->name, value->constant, pool->arena));
    return scalar_substitute(pool, *definition, index, value_rank(value));
}

static const Scalar *read_whole(Translator *translator, const Value *value) {
    Dim index[MAX_RANK];
    pool_variables(translator->pool, &value->type.shape, index);
    return translator_read(translator, value, index);
}

/* The loops along which a contraction's weights change: its output channels. */
static uint64_t weight_loops(const Scalar *definition, Arena *arena) {
    uint64_t weighted = 0, others = 0;
    Scalars loads =
        definition->reduction ? scalar_loads(definition->reduction, arena) : (Scalars){0};
    LIST_EACH (load, &loads)
        *((*load)->array->role == ARRAY_CONSTANT ? &weighted : &others) |= (*load)->loops;
    return weighted & ~others ? weighted & ~others : weighted;
}

/* The axes lie as in the largest operand, so that loops run along both. Output channels go last,
 * as sums for neighbouring ones are kept side by side. */
static Order choose_order(const Scalar *definition, const Shape *shape, Arena *arena) {
    Scalars loads = scalar_loads(definition->reduction ? definition->reduction : definition, arena);
    const Scalar *largest = NULL;
    LIST_EACH (load, &loads)
        if ((*load)->array->role != ARRAY_CONSTANT &&
            (!largest || array_count((*load)->array) > array_count(largest->array)))
            largest = *load;
    uint64_t last = weight_loops(definition, arena);
    Order order = order_identity(shape->rank);
    int64_t strides[MAX_RANK], at[MAX_LOOPS] = {0};
    Dim position = largest ? scalar_position(largest) : dim_of(0);
    for (int axis = 0; axis < shape->rank; axis++) {
        /* The mean step, which also serves an index that is not linear. */
        int64_t span = shape->dims[axis].constant - 1, start = dim_evaluate(position, at);
        at[axis] = span;
        strides[axis] =
            span > 0 ? integer_ceil_divide(llabs(dim_evaluate(position, at) - start), span) : 0;
        at[axis] = 0;
        if (last >> axis & 1)
            strides[axis] = 0;
        else if (!strides[axis])
            strides[axis] = span > 0 && axis == shape->rank - 1 ? 0 : INT64_MAX;
        for (int place = axis; place > 0 && strides[order.axes[place - 1]] < strides[axis];
             place--) {
            order.axes[place] = order.axes[place - 1];
            order.axes[place - 1] = (int8_t)axis;
        }
    }
    return order;
}

static const Scalar *place_of(Translator *translator, const Value *value, Order order);

/* Where one input of a Concat lies in its result. */
static const Scalar *place_of_part(Translator *translator, const Use *part, Order order) {
    const Node *concat = part->node;
    int axis = node_axis(concat, "axis", order.rank);
    Dim index[MAX_RANK];
    pool_variables(translator->pool, &part->value->type.shape, index);
    for (int i = 0; i < use_position(part); i++)
        index[axis] = dim_add(index[axis], node_input_shape(concat, i)->dims[axis]);
    return scalar_substitute(translator->pool, place_of(translator, concat->outputs[0], order),
                             index, order.rank);
}

/* `order` is that of a new array, if one is needed. */
static const Scalar *place_of(Translator *translator, const Value *value, Order order) {
    const Storage *storage = &translator->storage[value->id];
    const Scalar **place = &translator->places[value->id];
    if (!*place && storage->home) {
        *place = place_of_part(translator, storage->home, order);
    } else if (!*place) {
        Array *array = array_for(translator, value, ARRAY_WORKING);
        array->order = storage->is_plain ? array->order : order;
        *place = load_whole(translator->pool, array);
    }
    return *place;
}

Array *translator_open(Translator *translator, const Value *value) {
    translator->definitions[value->id] =
        place_of(translator, value, order_identity(value_rank(value)));
    return translator->definitions[value->id]->array;
}

static const char *step_label(const Translator *translator, const Value *value) {
    const char *operators = translator->operators[value->id];
    return string_format(translator->pool->arena, "%s%s%s", operators ? operators : "Copy",
                         value->name ? ": " : "", value->name ? value->name : "");
}

static void add_copy(Translator *translator, const Value *value, const Scalar *target) {
    program_add_step(translator->program,
                     program_new_step(translator->program, step_label(translator, value),
                                      &value->type.shape, target, read_whole(translator, value)));
}

static Order order_for(Translator *translator, const Value *value) {
    return choose_order(read_whole(translator, value), &value->type.shape, translator->pool->arena);
}

static void mark_stored(Translator *translator, const Value *value, const Scalar *place) {
    translator->definitions[value->id] = place;
    translator->operators[value->id] = NULL;
}

static void add_concat(Translator *translator, const Node *node) {
    const Scalar *whole =
        place_of(translator, node->outputs[0], order_for(translator, node_input(node, 0)));
    for (const Use *part = node->inputs; part < node->inputs + node->input_count; part++)
        if (translator->storage[part->value->id].home != part)
            add_copy(translator, part->value, place_of_part(translator, part, whole->array->order));
    mark_stored(translator, node->outputs[0], whole);
}

static void add_call(Translator *translator, const Node *node, const KernelCall *call) {
    Arena *arena = translator->pool->arena;
    Step *step = ARENA_NEW(arena, Step);
    translator->operators[node->outputs[0]->id] = call->node->op_type;
    *step = (Step){step_label(translator, node->outputs[0]), .call = call};
    translator->operators[node->outputs[0]->id] = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        Array *array = !input            ? NULL
                       : input->constant ? array_of_constant(input->name, input->constant, arena)
                                         : translator->definitions[input->id]->array;
        LIST_PUSH(arena, &step->reads, array);
    }
    for (int i = 0; i < node->output_count; i++) {
        Array *array = node_gives(node, i) ? translator_open(translator, node->outputs[i]) : NULL;
        LIST_PUSH(arena, &step->writes, array);
    }
    program_add_step(translator->program, step);
}

/* Such as "Conv, Add, Relu". Views and the steps in and out of integers go without saying. */
static const char *list_operators(const Translator *translator, const Node *node) {
    Text text = {.arena = translator->pool->arena};
    for (int i = 0; i < node->input_count; i++) {
        const char *part =
            node_input(node, i) ? translator->operators[node_input(node, i)->id] : NULL;
        if (part && !strstr(text_string(&text), part))
            text_format(&text, "%s%s", text.size ? ", " : "", part);
    }
    bool is_minor = node_has_kind(node, OPERATOR_VIEW) || node->op->flags & OPERATOR_QUANTIZING;
    if (!is_minor || (!text.size && translator->storage[node->outputs[0]->id].is_stored))
        text_format(&text, "%s%s", text.size ? ", " : "", node->op_type);
    return text.data;
}

static void add_outputs(Translator *translator, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Value *value = node->outputs[i];
        if (!value->uses)
            continue;
        translator->definitions[value->id] = translator_define(translator, node, i);
        translator->operators[value->id] = list_operators(translator, node);
        if (!translator->storage[value->id].is_stored)
            continue;
        const Scalar *place = place_of(translator, value, order_for(translator, value));
        add_copy(translator, value, place);
        mark_stored(translator, value, place);
    }
}

static void add_node(Translator *translator, const Node *node) {
    const KernelCall *call = library_call(translator->library, node, translator->pool->arena);
    if (call)
        add_call(translator, node, call);
    else if (node_has_flag(node, OPERATOR_RECURS))
        translator_add_recurrent(translator, node);
    else if (node_is(node, "Concat"))
        add_concat(translator, node);
    else
        add_outputs(translator, node);
}

static const StatePair *find_pair(const Model *model, const char *name, bool is_input) {
    for (int i = 0; model->streaming && i < model->streaming->states.count; i++) {
        const StatePair *pair = &model->streaming->states.items[i];
        if (string_equal(is_input ? pair->input : pair->output, name))
            return pair;
    }
    return NULL;
}

static void add_inputs(Translator *translator, const Model *model) {
    Program *program = translator->program;
    LIST_EACH (input, &model->graph->inputs) {
        bool is_state = find_pair(model, (*input)->name, true);
        Array *array = array_for(translator, *input, is_state ? ARRAY_STATE : ARRAY_INPUT);
        Arrays *list = is_state ? &program->states : &program->inputs;
        LIST_PUSH(translator->pool->arena, list, array);
        translator->definitions[(*input)->id] = load_whole(translator->pool, array);
    }
}

/* The array that holds the value and nothing else, which is a copy unless a node wrote one. */
static Array *own_array(Translator *translator, const Value *value) {
    Array *array = value->producer ? translator->places[value->id]->array : NULL;
    if (array && array->role == ARRAY_WORKING)
        return array;
    array = array_create(value->name, ARRAY_WORKING, element_widened(value->type.element),
                         &value->type.shape, translator->pool->arena);
    add_copy(translator, value, load_whole(translator->pool, array));
    return array;
}

/* States are replaced last, from arrays of their own, as one may be made from another. */
static void add_results(Translator *translator, const Model *model) {
    Program *program = translator->program;
    const Graph *graph = model->graph;
    LIST(Step *) updates = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        Array *array = own_array(translator, graph_output(graph, i));
        const StatePair *pair = find_pair(model, graph->outputs.items[i].name, false);
        LIST_EACH (state, &program->states)
            if (pair && string_equal((*state)->name, pair->input))
                LIST_PUSH(translator->pool->arena, &updates,
                          program_new_step(
                              program,
                              string_format(translator->pool->arena, "Keep: %s", pair->input),
                              &array->shape, load_whole(translator->pool, *state),
                              load_whole(translator->pool, array)));
        if (pair)
            continue;
        array->role = ARRAY_OUTPUT;
        array->name = graph->outputs.items[i].name;
        LIST_PUSH(translator->pool->arena, &program->outputs, array);
    }
    LIST_EACH (update, &updates)
        program_add_step(program, *update);
}

Program *model_translate(const Model *model, const Library *library, bool shares_joins,
                         Arena *arena) {
    Program *program = ARENA_NEW(arena, Program);
    program->pool = (Pool){arena, model->symbols, {.arena = arena}};
    program->line = dim_fresh_size(model->symbols);
    Translator translator = {
        program,
        &program->pool,
        library,
        graph_choose_storage(model->graph, library, shares_joins, arena),
        .definitions = ARENA_ARRAY(arena, const Scalar *, model->value_count),
        .places = ARENA_ARRAY(arena, const Scalar *, model->value_count),
        .operators = ARENA_ARRAY(arena, const char *, model->value_count),
    };
    add_inputs(&translator, model);
    GRAPH_EACH_NODE (node, model->graph) {
        add_node(&translator, node);
    }
    add_results(&translator, model);
    return program;
}
