/* The order of work in writing a file, and the dispatch of each node to its row. */
#include "base/text.h"
#include "formats/tflite/emitter.h"
#include "formats/tflite/passes.h"
#include "formats/tflite/tflite.h"
#include "ops/layout_call.h"

Emitter emitter_start(LiteFile *file, const char *name, Table *shared, Error *error) {
    LiteGraph *graph = ARENA_NEW(file->arena, LiteGraph);
    graph->name = name;
    LIST_PUSH(file->arena, &file->graphs, graph);
    return (Emitter){
        file, file->arena, error, graph, {.arena = file->arena}, {.arena = file->arena}, shared};
}

static bool check_type(Emitter *emitter, const Type *type) {
    bool fits =
        type_is_ranked(type) && lite_type(type->element) >= 0 && type->element != ELEMENT_COMPLEX64;
    for (int axis = 0; fits && axis < type->shape.rank; axis++)
        fits = dim_lowest(type->shape.dims[axis]) <= INT32_MAX;
    return fits ||
           error_set(emitter->error, "TFLite has no type %s", type_text(type, emitter->arena));
}

LiteTensor *emit_input(Emitter *emitter, const Type *type, const Value *value) {
    LiteTensor *tensor = ARENA_NEW(emitter->arena, LiteTensor);
    tensor->element = type->element;
    if (check_type(emitter, type))
        tensor->shape = type->shape;
    LIST_PUSH(emitter->arena, &emitter->graph->inputs, tensor);
    if (value)
        emit_bind(emitter, value, tensor);
    return tensor;
}

LiteTensor *emit_output(Emitter *emitter, LiteTensor *tensor) {
    /* Nothing else counts readers before the graph is pruned. */
    if (!tensor->producer || tensor->readers) {
        Quantization quantization = tensor->quantization;
        tensor = emit_copy(emitter, tensor);
        tensor->quantization = quantization;
    }
    tensor->readers = 1;
    LIST_PUSH(emitter->arena, &emitter->graph->outputs, tensor);
    return tensor;
}

static const EmitRow *find_row(const Node *node) {
    static const EmitRow *const families[] = {window_emitters, movement_emitters,
                                              arithmetic_emitters, quantization_emitters,
                                              control_emitters};
    const Node *inner = node;
    if (node_is_layout_call(node))
        for (inner = node->function->body->first;
             inner->next && string_equal(inner->op_type, "Transpose");)
            inner = inner->next;
    else if (!node->op || !node_is(node, node->op_type) || !node_inputs_are_ranked(node))
        return NULL;
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const EmitRow *row = families[family]; row->operators; row++)
            if (string_position_among(inner->op_type, row->operators) >= 0)
                return (family == 0) == (inner != node) ? row : NULL;
    return NULL;
}

/* Kernels are rarely tried on empty tensors, and nothing in one needs computing. */
static bool emit_if_empty(Emitter *emitter, const Value *value) {
    const Shape *shape = &value->type.shape;
    if (!dim_is(shape_count(shape), 0) || !emit_knows_sizes(emitter, shape->dims, shape->rank))
        return false;
    Tensor *nothing = tensor_create(emitter->arena, value->type.element, INTEGERS(0));
    emit_bind(emitter, value,
              emit_reshape(emitter, lite_constant(emitter->arena, nothing), shape, NULL));
    return true;
}

static bool emit_node(Emitter *emitter, const Node *node) {
    bool is_needed = false;
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (output->is_omitted || output->constant)
            continue;
        if (!check_type(emitter, &output->type))
            return false;
        is_needed |= !emit_if_empty(emitter, output);
    }
    /* A constant that is dequantized stays in its few bits. */
    if (!is_needed && !(node->op && node->op->flags & OPERATOR_QUANTIZING))
        return true;
    const EmitRow *row = find_row(node);
    if (!row)
        return !is_needed || error_set(emitter->error, "it has not been adapted to TFLite");
    for (int i = 0; i < node->input_count; i++)
        emit_operand(emitter, node, i);
    LiteTensor *result = emitter->error->failed ? NULL : row->emit(emitter, node);
    if (result)
        emit_bind(emitter, node->outputs[0], result);
    return !emitter->error->failed;
}

void emit_nodes(Emitter *emitter, const Graph *graph) {
    for (const Node *node = graph->first; node && !emitter->error->failed; node = node->next)
        if (!emit_node(emitter, node))
            node_locate(node, emitter->error);
}

static void emit_main_graph(Emitter *emitter, const Graph *graph) {
    LiteSignature signature = {.key = "serving_default"};
    LIST_EACH (entry, &graph->inputs) {
        const Value *input = *entry;
        LiteTensor *tensor = emit_input(emitter, &input->type, input);
        if (emitter->error->failed) {
            error_locate(emitter->error, "input %s", value_label(input, emitter->arena));
            return;
        }
        tensor->quantization = emit_quantization_of(emitter, input);
        LIST_PUSH(emitter->arena, &signature.inputs, (LitePort){input->name, tensor});
    }
    emit_nodes(emitter, graph);
    for (int i = 0; i < graph->outputs.count && !emitter->error->failed; i++) {
        LiteTensor *tensor = emit_output(emitter, emit_value(emitter, graph_output(graph, i)));
        tensor->name = graph->outputs.items[i].name;
        check_type(emitter, &graph_output(graph, i)->type);
        LIST_PUSH(emitter->arena, &signature.outputs, (LitePort){tensor->name, tensor});
    }
    LIST_PUSH(emitter->arena, &emitter->file->signatures, signature);
}

bool tflite_write(const Model *model, Destination *destination, Error *error) {
    LiteFile file = {destination->arena, .allows_half = destination->options.half_weights};
    Table shared = {.arena = file.arena};
    Emitter emitter = emitter_start(&file, "main", &shared, error);
    emit_main_graph(&emitter, model->graph);
    Isa isa = ISA_PORTABLE;
    if (error->failed || !isa_choose(&isa, error))
        return false;
    LIST_EACH (graph, &file.graphs) {
        lite_fuse(*graph, file.arena);
        lite_quantize(*graph, file.arena);
        lite_guard_shared(*graph, file.arena);
        if (file.allows_half)
            lite_halve_weights(*graph, file.arena);
    }
    bool outside = destination->options.external_data == EXTERNAL_DATA_ALWAYS;
    LIST_PUSH(file.arena, &destination->files,
              (WrittenFile){NULL, lite_serialize(&file, outside, isa)});
    return true;
}
