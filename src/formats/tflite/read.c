/* The order of work in reading a file, and the dispatch of each operator to its row. */
#include "base/text.h"
#include "formats/tflite/forms.h"
#include "formats/tflite/importer.h"
#include "formats/tflite/tflite.h"

#include <math.h>

/* The oldest opset with all that the rows build, in its newest meaning. */
enum { IMPORTED_OPSET = 21, IMPORTED_IR_VERSION = 10 };

Value *build_long(Builder *builder, Value *value) {
    if (value_is_initializer(value) && value->constant &&
        element_is(value->type.element, CLASS_INTEGER))
        return build_constant(
            builder, tensor_convert(builder_arena(builder), value->constant, ELEMENT_INT64));
    return build_cast(builder, value, ELEMENT_INT64);
}

Value *build_long_vector(Builder *builder, Value *value) {
    value = build_long(builder, value);
    return value_rank(value) == 1 ? value : build_flat(builder, value);
}

int import_integers(Builder *builder, const Value *value, int64_t integers[2 * MAX_RANK]) {
    const Tensor *data = value->constant;
    if (!data || !element_is(data->element, CLASS_INTEGER) || tensor_count(data) > 2 * MAX_RANK) {
        builder_fail(builder, "%s must be a few constant integers",
                     value_label(value, builder_arena(builder)));
        return 0;
    }
    tensor_load_integers(data, 0, 1, tensor_count(data), integers);
    return (int)tensor_count(data);
}

int import_axis(Builder *builder, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank)
        return (int)integer_modulo(axis, rank);
    builder_fail(builder, "there is no axis %lld at rank %d", (long long)axis, rank);
    return 0;
}

Value *import_activation(Builder *builder, int64_t fused, Value *value) {
    if (fused == FUSED_NONE)
        return value;
    if (fused == FUSED_RELU || fused == FUSED_TANH)
        return build(builder, fused == FUSED_RELU ? "Relu" : "Tanh", VALUES(value));
    for (const Clamp *clamp = clamps; clamp < clamps + COUNT_OF(clamps); clamp++)
        if (clamp->fused == fused)
            return build(builder, "Clip",
                         VALUES(value, build_number_like(builder, value, clamp->lowest),
                                build_number_like(builder, value, clamp->highest)));
    return builder_fail(builder, "the fused activation %lld is not supported", (long long)fused);
}

static const char *tensor_name(const LiteTensor *tensor, Arena *arena) {
    return *tensor->name ? tensor->name : string_format(arena, "tensor%d", tensor->number - 1);
}

static bool check_element(Builder *builder, const LiteTensor *tensor) {
    return (tensor->element && tensor->element != ELEMENT_COMPLEX64) ||
           error_set(builder->error, "tensor %s has a type that is not supported",
                     string_quote(builder_arena(builder), tensor->name));
}

State *import_named_state(Reading *reading, const char *name) {
    State **state = (State **)table_name_slot(&reading->states_by_name, name);
    if (!*state) {
        *state = ARENA_NEW(reading->file->arena, State);
        (*state)->name = name;
        LIST_PUSH(reading->file->arena, &reading->states, *state);
    }
    return *state;
}

Value *import_state(Importer *importer, State *state, const LiteTensor *tensor) {
    Builder *builder = importer->builder;
    if (builder->graph != importer->reading->main)
        return builder_fail(builder, "state inside a branch or a loop is not supported");
    if (state->current || !check_element(builder, tensor))
        return state->current ? state->current : builder_fail(builder, "it has no type");
    Type type = state->initial ? type_of_tensor(state->initial, builder_arena(builder))
                               : type_tensor(tensor->element, &tensor->shape);
    state->current = graph_add_input(builder->graph, state->name, type);
    state->current->fallback = state->initial;
    int64_t count = dim_highest(shape_count(&type.shape));
    if (!state->initial && type_is_static(&type) && count <= importer->reading->zeros_left) {
        importer->reading->zeros_left -= count;
        Tensor *zeros = tensor_create_like(builder_arena(builder), &type);
        for (int64_t i = 0; tensor->quantization.count && i < count; i++)
            tensor_set_integer(zeros, i, tensor->quantization.zeros[0]);
        state->current->fallback = zeros;
    }
    return state->current;
}

static State *variable_state(Reading *reading, const LiteTensor *tensor) {
    State **state = (State **)table_pointer_slot(&reading->states_by_tensor, tensor);
    const char *name = tensor_name(tensor, reading->file->arena);
    if (!*state && table_get_name(&reading->states_by_name, name))
        name = string_format(reading->file->arena, "%s_%d", name, reading->states.count);
    if (!*state)
        *state = import_named_state(reading, name);
    return *state;
}

Value *import_tensor(Importer *importer, const LiteTensor *tensor) {
    Builder *builder = importer->builder;
    if (tensor->is_variable)
        return import_state(importer, variable_state(importer->reading, tensor), tensor);
    Value **value = (Value **)table_pointer_slot(&importer->values, tensor);
    if (*value)
        return *value;
    const Tensor *data = tensor->data;
    Type type = type_tensor(tensor->element, &tensor->shape);
    if (check_element(builder, tensor) && !data && type_is_static(&type) &&
        dim_is(shape_count(&type.shape), 0))
        data = tensor_create_like(builder_arena(builder), &type);
    if (!data)
        return builder_fail(builder, "tensor %s is read before anything writes it",
                            string_quote(builder_arena(builder), tensor->name));
    return *value = graph_add_constant(builder->graph, *tensor->name ? tensor->name : NULL, data);
}

static bool is_quantized(const LiteTensor *tensor) {
    return tensor->quantization.count > 1 ||
           (tensor->quantization.count && tensor->quantization.scales[0] != 0);
}

static Value *build_converted(Builder *builder, const char *name, Value *value,
                              const LiteTensor *tensor) {
    const Quantization *quantization = &tensor->quantization;
    Arena *arena = builder_arena(builder);
    int64_t count = quantization->count;
    Value *scales = build_constant(
        builder, tensor_wrap(arena, ELEMENT_FLOAT, &count, count > 1, quantization->scales));
    if (tensor->element == ELEMENT_INT64)
        return build(builder, "Mul", VALUES(build_cast(builder, value, ELEMENT_FLOAT), scales));
    Tensor *zeros = tensor_create(arena, tensor->element, &count, count > 1);
    tensor_store_integers(zeros, 0, count, quantization->zeros);
    Attribute axis = attribute_int("axis", quantization->axis);
    return build_with(builder, name, VALUES(value, scales, build_constant(builder, zeros)),
                      (Attributes){&axis, count > 1});
}

static Value *import_real(Importer *importer, const LiteTensor *tensor) {
    Value *stored = import_tensor(importer, tensor);
    if (!is_quantized(tensor))
        return stored;
    Value **real = (Value **)table_pointer_slot(&importer->reals, tensor);
    if (!*real || tensor->is_variable)
        *real = build_converted(importer->builder, "DequantizeLinear", stored, tensor);
    return *real;
}

static Value *build_stored(Builder *builder, Value *value, const LiteTensor *tensor, bool is_raw) {
    if (tensor->element == ELEMENT_COMPLEX64 &&
        (lite_made_by(tensor, LITE_RFFT2D) || lite_made_by(tensor, LITE_RESHAPE) ||
         lite_made_by(tensor, LITE_SQUEEZE)))
        return value;
    if (!check_element(builder, tensor) || !type_is_ranked(&value->type))
        return builder_fail(builder, "the rank of tensor %s cannot be known",
                            string_quote(builder_arena(builder), tensor->name));
    if (!is_raw && is_quantized(tensor) && element_is(value->type.element, CLASS_REAL))
        return build_converted(builder, "QuantizeLinear", value, tensor);
    return build_cast(builder, value, tensor->element);
}

void import_update(const Call *call, int input, Value *real) {
    const LiteTensor *tensor = lite_input(call->op, input);
    if (tensor->is_variable)
        variable_state(call->importer->reading, tensor)->current =
            build_stored(call->importer->builder, real, tensor, false);
}

static ImportRow find_row(const LiteOperator *op) {
    static const ImportRow *const families[] = {arithmetic_importers, movement_importers,
                                                window_importers, control_importers,
                                                recurrent_importers};
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const ImportRow *row = families[family]; row->build; row++)
            if (row->code == op->code)
                return *row;
    if (op->custom_name && string_equal(op->custom_name, "Convolution2DTransposeBias"))
        return (ImportRow){op->code, import_biased_transposed_convolution, 3, .rank = 4};
    const Twin *twin = twin_of_code(op->code);
    return (ImportRow){op->code, twin ? import_twin : NULL, .inputs = twin ? twin->inputs : 0};
}

/* The first converters called their symmetric weights uint8 where the activations are floats. */
static Value *import_operand(Importer *importer, const LiteOperator *op, int input) {
    const LiteTensor *tensor = lite_input(op, input), *first = lite_input(op, 0);
    bool is_hybrid = (op->code == LITE_FULLY_CONNECTED || op->code == LITE_CONV_2D) &&
                     first->element == ELEMENT_FLOAT;
    if (!is_hybrid || tensor->element != ELEMENT_UINT8 || !tensor->data)
        return import_real(importer, tensor);
    Arena *arena = builder_arena(importer->builder);
    LiteTensor *weights = ARENA_COPY(arena, LiteTensor, tensor, 1);
    weights->element = ELEMENT_INT8;
    weights->data = tensor_wrap(arena, ELEMENT_INT8, tensor->data->dims, tensor->data->rank,
                                tensor->data->data);
    return import_real(importer, weights);
}

static bool import_operator(Importer *importer, const LiteOperator *op, Arena *scratch) {
    Builder *builder = importer->builder;
    ImportRow row = find_row(op);
    Call call = {importer, op, &op->options,
                 ARENA_ARRAY(scratch, Value *, op->inputs.count + MAX_CALL_INPUTS),
                 ARENA_ARRAY(scratch, Value *, op->outputs.count + 3)};
    for (int i = 0; i < row.inputs; i++)
        if (!lite_input(op, i))
            return error_set(builder->error, "input %d is missing", i);
    if (row.flags & IMPORT_HANDLES) {
        row.build(builder, &call);
        return !builder->error->failed;
    }
    for (int i = 0; i < op->inputs.count; i++)
        if (lite_input(op, i))
            call.inputs[i] = row.flags & IMPORT_RAW ? import_tensor(importer, lite_input(op, i))
                                                    : import_operand(importer, op, i);
    for (int i = 0; i < op->inputs.count; i++)
        if (lite_input(op, i) && (i || !(row.flags & IMPORT_COMPLEX)) &&
            !check_element(builder, lite_input(op, i)))
            return false;
    if (!op->outputs.count)
        return error_set(builder->error, "it has no output");
    if (builder->error->failed ||
        (row.rank && !build_check_rank(builder, call.inputs[0], row.rank, row.rank, "its input")))
        return false;
    int first_new = builder->graph->model->value_count;
    call.outputs[0] = row.build(builder, &call);
    for (int i = 0; i < op->outputs.count && !builder->error->failed; i++) {
        const LiteTensor *tensor = op->outputs.items[i];
        if (!call.outputs[i])
            return error_set(builder->error, "it has no output %d", i);
        Value *value = import_activation(
            builder,
            row.flags & IMPORT_ACTIVATES ? FUSED_NONE : op->options.fused_activation_function,
            call.outputs[i]);
        value = build_stored(builder, value, tensor, row.flags & IMPORT_RAW);
        if (value->id >= first_new && *tensor->name)
            value->name = tensor->name;
        *table_pointer_slot(&importer->values, tensor) = value;
        *table_pointer_slot(&importer->reals, tensor) = NULL;
    }
    return !builder->error->failed;
}

const LiteGraph *import_find_graph(const Importer *importer, int64_t index) {
    const LiteFile *file = importer->reading->file;
    if (index >= 0 && index < file->graphs.count)
        return file->graphs.items[index];
    builder_fail(importer->builder, "there is no subgraph %lld", (long long)index);
    return NULL;
}

bool import_spend(const Importer *importer, int64_t operands) {
    importer->reading->operands_left -= operands;
    return importer->reading->operands_left >= 0 ||
           error_set(importer->builder->error,
                     "its subgraphs are called too often for a file of this size");
}

static const char *operator_name(const LiteOperator *op, Arena *arena) {
    return op->custom_name ? string_quote(arena, op->custom_name) : lite_code_name(op->code);
}

static void import_operators(Importer *importer, const LiteGraph *graph, int64_t index) {
    Builder *builder = importer->builder;
    Arena *scratch = arena_create(builder_arena(builder));
    for (int i = 0; i < graph->operators.count && !builder->error->failed;
         i++, arena_reset(scratch)) {
        const LiteOperator *op = graph->operators.items[i];
        if (import_spend(importer, 1 + op->inputs.count + op->outputs.count) &&
            !import_operator(importer, op, scratch))
            error_locate(builder->error, "subgraph %lld, operator %d (%s) at byte %zu",
                         (long long)index, i, operator_name(op, scratch), op->position);
    }
    arena_destroy(scratch);
}

Value **import_subgraph(const Importer *outer, Builder *builder, int64_t index, Values inputs,
                        int count) {
    Arena *arena = builder_arena(builder);
    Importer importer = {
        outer->reading, builder, {.arena = arena}, {.arena = arena}, outer->depth + 1};
    const LiteGraph *graph = import_find_graph(outer, index);
    if (graph && (graph->inputs.count != inputs.count || graph->outputs.count != count))
        builder_fail(builder, "subgraph %lld must have %d inputs and %d outputs", (long long)index,
                     inputs.count, count);
    if (importer.depth > MAX_SUBGRAPH_DEPTH)
        builder_fail(builder, "subgraphs nest deeper than %d", MAX_SUBGRAPH_DEPTH);
    for (int i = 0; i < inputs.count && !builder->error->failed; i++)
        *table_pointer_slot(&importer.values, graph->inputs.items[i]) = inputs.items[i];
    if (!builder->error->failed)
        import_operators(&importer, graph, index);
    Value **outputs = ARENA_ARRAY(arena, Value *, count + 1);
    for (int i = 0; i < count; i++)
        outputs[i] = builder->error->failed ? builder_fail(builder, "it has no value")
                                            : import_tensor(&importer, graph->outputs.items[i]);
    return outputs;
}

/* The signature's names for each tensor, as a list of those that no port has yet. */
typedef struct Alias {
    const char *name;
    struct Alias *next;
} Alias;

static Table list_aliases(const LitePorts *ports, Arena *arena) {
    Table aliases = {.arena = arena};
    for (int i = ports->count - 1; i >= 0; i--) {
        void **first = table_pointer_slot(&aliases, ports->items[i].tensor);
        if (*ports->items[i].name)
            *first = ARENA_COPY(arena, Alias, (&(Alias){ports->items[i].name, *first}), 1);
    }
    return aliases;
}

/* Each port has the signature's name for it, made unique among those in `taken`. */
static const char *name_port(const LiteTensor *tensor, Table *aliases, const char *prefix,
                             Table *taken) {
    Alias **alias = (Alias **)table_pointer_slot(aliases, tensor);
    const char *name = *alias ? (*alias)->name : tensor_name(tensor, taken->arena);
    *alias = *alias ? (*alias)->next : NULL;
    name = string_format(taken->arena, "%s%s", prefix, name);
    while (table_get_name(taken, name))
        name = string_format(taken->arena, "%s_%zu", name, taken->count);
    *table_name_slot(taken, name) = taken;
    return name;
}

/* Several signatures stand side by side, each with its key before its names. */
static void import_signature(const Importer *root, const LiteSignature *signature,
                             Table *input_names, Table *output_names) {
    Builder *builder = root->builder;
    Arena *arena = builder_arena(builder);
    const LiteFile *file = root->reading->file;
    const LiteGraph *graph = file->graphs.items[signature->graph];
    const char *prefix =
        file->signatures.count > 1 ? string_format(arena, "%s/", signature->key) : "";
    if (!import_spend(root, (int64_t)graph->inputs.count + graph->outputs.count))
        return;
    Table aliases = list_aliases(&signature->inputs, arena);
    Value **inputs = ARENA_ARRAY(arena, Value *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count && check_element(builder, graph->inputs.items[i]);
         i++) {
        const LiteTensor *tensor = graph->inputs.items[i];
        inputs[i] =
            graph_add_input(builder->graph, name_port(tensor, &aliases, prefix, input_names),
                            type_tensor(tensor->element, &tensor->shape));
    }
    Value **outputs = import_subgraph(root, builder, signature->graph,
                                      (Values){inputs, graph->inputs.count}, graph->outputs.count);
    aliases = list_aliases(&signature->outputs, arena);
    for (int i = 0; i < graph->outputs.count && check_element(builder, graph->outputs.items[i]) &&
                    !builder->error->failed;
         i++) {
        const char *name = name_port(graph->outputs.items[i], &aliases, prefix, output_names);
        graph_add_output(builder->graph, (Port){name, outputs[i]->type, NULL}, outputs[i]);
    }
}

static bool check_operators(const LiteFile *file, Error *error) {
    Text missing = {.arena = file->arena};
    Table seen = {.arena = file->arena};
    LIST_EACH (graph, &file->graphs) {
        LIST_EACH (op, &(*graph)->operators) {
            const char *name = operator_name(*op, file->arena);
            void **is_seen = table_name_slot(&seen, name);
            if (!*is_seen && !find_row(*op).build)
                text_format(&missing, "%s%s at byte %zu", missing.size ? ", " : "", name,
                            (*op)->position);
            *is_seen = &seen;
        }
    }
    return !missing.size ||
           error_set(error, "these operators are not supported: %s", text_string(&missing));
}

bool tflite_read(const Source *source, Model *model, Error *error) {
    LiteFile file = {.arena = model->arena};
    if (!format_tflite.recognise(source))
        return error_set(error, "not a TFLite model: bytes 4 to 7 are not \"TFL3\"");
    if (!lite_parse(source->contents, model->symbols, &file, error) ||
        !check_operators(&file, error))
        return false;
    model_set_opset(model, "", IMPORTED_OPSET);
    model->ir_version = IMPORTED_IR_VERSION;
    model->graph->name = "main";
    Table empty = {.arena = model->arena}, input_names = empty, output_names = empty;
    Reading reading = {&file,
                       model->graph,
                       .states_by_name = empty,
                       .states_by_tensor = empty,
                       .operands_left =
                           integer_min((int64_t)source->contents.size * 4, MAX_EXPANDED_NODES),
                       .zeros_left = MAX_STATE_ZEROS};
    Importer root = {&reading, &(Builder){model->graph, .error = error}, empty, empty, 0};
    if (!file.signatures.count)
        import_signature(&root, &(LiteSignature){0}, &input_names, &output_names);
    for (int i = 0; i < file.signatures.count && !error->failed; i++)
        import_signature(&root, &file.signatures.items[i], &input_names, &output_names);
    LIST_EACH (state, &reading.states)
        if ((*state)->current && !error->failed)
            graph_add_output(model->graph,
                             (Port){string_format(model->arena, "%s_next", (*state)->name),
                                    (*state)->current->type, NULL},
                             (*state)->current);
    return !error->failed;
}
