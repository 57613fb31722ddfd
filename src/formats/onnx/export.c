/* A whole model as a message tree: its functions, opsets and IR version. */
#include "formats/onnx/export.h"

#include "base/bytes.h"
#include "base/integer.h"
#include "base/text.h"

enum { IR_FUNCTIONS = 8 };

/* The IR version that came with each opset of the default domain. */
static const struct {
    int opset, ir_version;
} releases[] = {{1, 3},  {9, 4},   {10, 5},  {11, 6},  {12, 7},  {15, 8},
                {19, 9}, {21, 10}, {23, 11}, {24, 12}, {25, 13}, {28, 14}};

static OpsetProtos export_opsets(const Exporter *exporter, const OpsetProtos *before) {
    OpsetProtos protos = {0};
    LIST_EACH (opset, &exporter->opsets) {
        OpsetProto proto = {.domain = opset->domain};
        LIST_EACH (old, before)
            if (string_equal(proto_domain((*old)->domain), opset->domain))
                proto = **old;
        proto.domain = respell(proto.domain, opset->domain);
        proto.version = wire_integer(opset->version);
        LIST_PUSH(exporter->arena, &protos, ARENA_COPY(exporter->arena, OpsetProto, &proto, 1));
    }
    return protos;
}

/* The list is borrowed: with no spare capacity, adding to it makes a copy. */
static void use_opsets(Exporter *exporter, const Opsets *opsets) {
    exporter->opsets = (Opsets){opsets->items, opsets->count, 0};
}

/* For a function that Gimbal made: the attributes that it reads and has no default for. */
static void declare_references(const Exporter *exporter, FunctionProto *proto) {
    Table declared = {.arena = exporter->arena};
    LIST_EACH (attribute, &proto->attribute_proto)
        *table_name_slot(&declared, (*attribute)->name) = proto;
    LIST_EACH (name, &exporter->references)
        if (!table_get_name(&declared, *name)) {
            *table_name_slot(&declared, *name) = proto;
            LIST_PUSH(exporter->arena, &proto->attribute, *name);
        }
}

static FunctionProto *export_function(Exporter *exporter, const Function *function) {
    Arena *arena = exporter->arena;
    const Graph *body = function->body;
    NameScope scope = namer_open_scope(&exporter->namer, body, NULL);
    use_opsets(exporter, &function->opsets);
    exporter->references = (WireStrings){0};
    const FunctionProto *origin = function->origin ? function->origin : &(const FunctionProto){0};
    FunctionProto *proto = ARENA_NEW(arena, FunctionProto);
    *proto = (FunctionProto){origin->unknown,
                             function->name,
                             respell(origin->domain, function->domain),
                             respell(origin->overload, function->overload),
                             origin->doc_string,
                             .attribute = origin->attribute,
                             .node = export_body(exporter, body, &scope)};
    LIST_EACH (input, &body->inputs)
        LIST_PUSH(arena, &proto->input, namer_name(&exporter->namer, *input));
    proto->output = (WireStrings){scope.ports, body->outputs.count, 0};
    LIST_EACH (attribute, &function->defaults)
        LIST_PUSH(arena, &proto->attribute_proto, export_attribute(exporter, attribute, NULL));
    if (!function->origin)
        declare_references(exporter, proto);
    proto->value_info = export_hints(exporter, body, &origin->value_info);
    proto->opset_import = export_opsets(exporter, &origin->opset_import);
    require_ir_version(exporter, IR_FUNCTIONS);
    return proto;
}

static void add_constant_input(const Exporter *exporter, const TensorProto *tensor,
                               const ValueInfoProto *origin, ValueInfoProtos *inputs) {
    Type type = type_of_tensor(tensor->tensor, exporter->arena);
    Port declared = {tensor->name, type, origin};
    LIST_PUSH(exporter->arena, inputs,
              export_value_info(exporter, tensor->name, &type, &declared, TRUST_NONE));
}

/* IR 3 wants every initializer among the inputs. Those that were there keep their places. */
static void list_initializers(const Exporter *exporter, GraphProto *proto) {
    const GraphProto *origin = exporter->model->graph->origin;
    const ValueInfoProtos before = origin ? origin->input : (ValueInfoProtos){0};
    Table unlisted = {.arena = exporter->arena};
    ValueInfoProtos inputs = {0};
    int next = 0;
    LIST_EACH (tensor, &proto->initializer)
        *table_name_slot(&unlisted, (*tensor)->name) = *tensor;
    LIST_EACH (input, &before) {
        void **tensor = table_name_slot(&unlisted, (*input)->name);
        if (*tensor)
            add_constant_input(exporter, *tensor, *input, &inputs);
        else if (next < proto->input.count &&
                 string_equal(proto->input.items[next]->name, (*input)->name))
            LIST_PUSH(exporter->arena, &inputs, proto->input.items[next++]);
        *tensor = NULL;
    }
    while (next < proto->input.count)
        LIST_PUSH(exporter->arena, &inputs, proto->input.items[next++]);
    LIST_EACH (tensor, &proto->initializer)
        if (table_get_name(&unlisted, (*tensor)->name))
            add_constant_input(exporter, *tensor, NULL, &inputs);
    proto->input = inputs;
}

/* The file's own IR version stays as long as its opset does. */
static int starting_ir_version(const Model *model) {
    const ModelProto *origin = model->origin;
    int opset = opsets_version(&model->opsets, "");
    int version = model->ir_version;
    if (origin && version) {
        if (!origin->opset_import.count && opset == 1)
            return version;
        LIST_EACH (import, &origin->opset_import)
            if (!proto_domain((*import)->domain)[0] && (*import)->version.value == opset)
                return version;
    }
    for (int row = 0; row < COUNT_OF(releases); row++)
        if (releases[row].opset <= opset)
            version = (int)integer_max(version, releases[row].ir_version);
    return origin && model->ir_version ? version
                                       : (int)integer_max(version, IR_SEPARATE_INITIALIZERS);
}

static Trust model_trust(const Model *model) {
    Trust trust = TRUST_ALL;
    LIST_EACH (input, &model->graph->inputs) {
        Trust of_input = type_trust(&(*input)->type, declared_type((*input)->declared));
        trust = of_input > trust ? of_input : trust;
    }
    return trust;
}

ModelProto *model_to_proto(const Model *model, Arena *arena, Error *error) {
    Exporter exporter = {.model = model,
                         .namer = namer_create(model, arena),
                         .is_read = ARENA_ARRAY(arena, bool, model->value_count),
                         .ir_version = starting_ir_version(model),
                         .arena = arena,
                         .error = error};
    ModelProto *proto = PROTO_COPY(arena, ModelProto, model->origin);
    if (!model->origin)
        proto->producer_name = bytes_of_string("gimbal");
    proto->functions.count = proto->functions.capacity = 0;
    LIST_EACH (function, &model->functions)
        LIST_PUSH(arena, &proto->functions, export_function(&exporter, *function));
    use_opsets(&exporter, &model->opsets);
    exporter.trust = model_trust(model);
    proto->graph = export_graph(&exporter, model->graph, NULL);
    if (exporter.ir_version < IR_SEPARATE_INITIALIZERS)
        list_initializers(&exporter, proto->graph);
    proto->ir_version = wire_integer(exporter.ir_version);
    if (exporter.ir_version >= releases[0].ir_version || proto->opset_import.count)
        proto->opset_import = export_opsets(&exporter, &proto->opset_import);
    return error->failed ? NULL : proto;
}
