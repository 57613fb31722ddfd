/* From a file's bytes to a LiteFile, checking each number that refers to something else. */
#include "base/integer.h"
#include "formats/tflite/file.h"
#include "formats/tflite/sparse.h"

#include <string.h>

/* Tables may share vectors, and sparse weights grow. Past these multiples of the file's size it is
 * no model but a way to waste time. */
enum { MAX_SHARING = 4, MAX_SPARSE_GROWTH = 1024 };

typedef struct Parser {
    FlatReader reader;
    Arena *arena;
    Symbols *symbols;
    Error *error;
    FlatVector buffers, codes;
    int64_t copy_left, sparse_left; /* in bytes */
} Parser;

/* A vector that is about to be copied or visited. */
static FlatVector take_vector(Parser *parser, FlatTable table, int field, int item_size) {
    FlatVector vector = flat_vector(table, field, item_size);
    parser->copy_left -= (int64_t)vector.count * item_size;
    if (parser->copy_left < 0)
        error_set(parser->error, "byte %zu: the file refers to the same data over and over",
                  table.position);
    vector.count = parser->error->failed ? 0 : vector.count;
    return vector;
}

static const char *take_string(Parser *parser, FlatTable table, int field) {
    Bytes bytes = flat_vector_bytes(take_vector(parser, table, field, 1));
    return string_from_bytes(parser->arena, bytes.data, bytes.size);
}

static bool check_index(Parser *parser, size_t position, const char *what, int64_t index,
                        int count) {
    if (index < 0 || index >= count)
        return error_set(parser->error, "byte %zu: there is no %s %lld, of %d", position, what,
                         (long long)index, count);
    return !parser->error->failed;
}

static Bytes parse_buffer(Parser *parser, FlatTable tensor) {
    int64_t index = flat_integer(tensor, TENSOR_BUFFER, 4, 0);
    if (!index || !check_index(parser, tensor.position, "buffer", index, parser->buffers.count))
        return (Bytes){0};
    FlatTable buffer = flat_table_at(parser->buffers, (int)index);
    uint64_t offset = flat_integer(buffer, BUFFER_OFFSET, 8, 0);
    uint64_t size = flat_integer(buffer, BUFFER_SIZE, 8, 0);
    Bytes file = parser->reader.file;
    if (offset <= 1)
        return flat_vector_bytes(flat_vector(buffer, BUFFER_DATA, 1));
    if (offset <= file.size && size <= file.size - offset)
        return (Bytes){file.data + offset, size};
    error_set(parser->error, "byte %zu: buffer %lld passes the end of the file", buffer.position,
              (long long)index);
    return (Bytes){0};
}

/* Stores the sizes that the tensor has in the file, where an open one has some value too. */
static bool parse_shape(Parser *parser, FlatTable table, Shape *shape, int64_t *sizes) {
    FlatVector stated = flat_vector(table, TENSOR_SHAPE, 4);
    FlatVector signature = flat_vector(table, TENSOR_SHAPE_SIGNATURE, 4);
    if (stated.count > MAX_RANK)
        return error_set(parser->error, "byte %zu: its rank %d is above the limit of %d",
                         table.position, stated.count, MAX_RANK);
    shape->rank = stated.count;
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = flat_integer_at(stated, axis);
        bool is_open = size < 0 || (axis < signature.count && flat_integer_at(signature, axis) < 0);
        shape->dims[axis] = is_open ? dim_fresh_size(parser->symbols) : dim_of(size);
        sizes[axis] = size < 0 ? 1 : size;
        count = integer_multiply(count, integer_max(sizes[axis], 1));
    }
    return count <= MAX_ELEMENTS ||
           error_set(parser->error, "byte %zu: it has too many elements", table.position);
}

static bool parse_data(Parser *parser, FlatTable table, const int64_t *sizes, LiteTensor *tensor) {
    Bytes bytes = parse_buffer(parser, table);
    FlatTable sparsity = flat_table(table, TENSOR_SPARSITY);
    if (flat_integer(table, TENSOR_EXTERNAL_BUFFER, 4, 0))
        return error_set(parser->error, "its weights lie in another file, which is not supported");
    if (!tensor->element || (!bytes.size && !sparsity.position))
        return !parser->error->failed;
    Tensor *data =
        tensor_wrap(parser->arena, tensor->element, sizes, tensor->shape.rank, bytes.data);
    tensor->shape = tensor_shape(data);
    tensor->data = data;
    if (!sparsity.position)
        return bytes.size >= tensor_size(data) ||
               error_set(parser->error, "byte %zu: it needs %zu bytes but its buffer has %zu",
                         table.position, tensor_size(data), bytes.size);
    parser->sparse_left -= (int64_t)tensor_size(data);
    if (parser->sparse_left < 0)
        return error_set(parser->error, "byte %zu: sparse weights grow past %d times the file",
                         table.position, MAX_SPARSE_GROWTH);
    int64_t count = (int64_t)bytes.size * 8 / element_bits(data->element);
    data->data = arena_allocate(parser->arena, tensor_size(data), 1);
    return sparse_expand(sparsity, tensor_wrap(parser->arena, data->element, &count, 1, bytes.data),
                         data);
}

static bool parse_quantization(Parser *parser, FlatTable table, LiteTensor *tensor) {
    FlatVector scales = take_vector(parser, table, QUANTIZATION_SCALE, sizeof(float));
    FlatVector zeros = flat_vector(table, QUANTIZATION_ZERO_POINT, sizeof(int64_t));
    if (flat_integer(table, QUANTIZATION_DETAILS_TYPE, 1, 0))
        return error_set(parser->error, "its kind of quantization is not supported");
    if (!scales.count || !element_is(tensor->element, CLASS_INTEGER))
        return !parser->error->failed;
    /* Old files give a bias the axis of its weights. */
    int64_t axis = scales.count == 1 || tensor->shape.rank == 1
                       ? 0
                       : flat_integer(table, QUANTIZATION_QUANTIZED_DIMENSION, 4, 0);
    if (scales.count > 1 &&
        (axis < 0 || axis >= tensor->shape.rank || !dim_is(tensor->shape.dims[axis], scales.count)))
        return error_set(parser->error, "byte %zu: %d scales do not fit its axis %lld",
                         table.position, scales.count, (long long)axis);
    int64_t *points = ARENA_ARRAY(parser->arena, int64_t, scales.count);
    for (int i = 0; zeros.count && i < scales.count; i++)
        points[i] = flat_integer_at(zeros, i % zeros.count);
    tensor->quantization = (Quantization){
        scales.count, (int)axis,
        ARENA_COPY(parser->arena, float, flat_vector_bytes(scales).data, scales.count), points};
    return !parser->error->failed;
}

static LiteTensor *parse_tensor(Parser *parser, FlatTable table, int index) {
    LiteTensor *tensor = ARENA_NEW(parser->arena, LiteTensor);
    tensor->name = take_string(parser, table, TENSOR_NAME);
    tensor->number = index + 1;
    tensor->element = lite_element(flat_integer(table, TENSOR_TYPE, 1, 0));
    tensor->is_variable = flat_integer(table, TENSOR_IS_VARIABLE, 1, 0);
    int64_t sizes[MAX_RANK];
    if (!parse_shape(parser, table, &tensor->shape, sizes) ||
        !parse_data(parser, table, sizes, tensor) ||
        !parse_quantization(parser, flat_table(table, TENSOR_QUANTIZATION), tensor))
        error_locate(parser->error, "tensor %d %s", index,
                     string_quote(parser->arena, tensor->name));
    return tensor;
}

static LiteTensors parse_operands(Parser *parser, FlatTable table, int field,
                                  const LiteGraph *graph, bool may_omit) {
    LiteTensors tensors = {0};
    FlatVector indices = take_vector(parser, table, field, 4);
    for (int i = 0; i < indices.count; i++) {
        int64_t index = flat_integer_at(indices, i);
        if (index == -1 && may_omit)
            LIST_PUSH(parser->arena, &tensors, NULL);
        else if (check_index(parser, indices.position, "tensor", index, graph->tensors.count))
            LIST_PUSH(parser->arena, &tensors, graph->tensors.items[index]);
    }
    return tensors;
}

static void parse_option(Parser *parser, FlatTable table, const OptionField *field, void *option) {
    if (field->kind == OPTION_REAL) {
        *(float *)option = flat_real(table, field->field);
    } else if (field->kind == OPTION_TEXT) {
        *(const char **)option = take_string(parser, table, field->field);
    } else if (field->kind == OPTION_INTS) {
        FlatVector vector = take_vector(parser, table, field->field, 4);
        for (int i = 0; i < vector.count; i++)
            LIST_PUSH(parser->arena, (LiteIntegers *)option, flat_integer_at(vector, i));
    } else {
        *(int64_t *)option =
            flat_integer(table, field->field, option_size(field->kind),
                         field->kind == OPTION_FACTOR || field->kind == OPTION_YES);
    }
}

static void parse_options(Parser *parser, FlatTable table, LiteOperator *op) {
    if (op->code == LITE_STABLEHLO_COMPOSITE)
        op->options.decomposition_subgraph_index =
            flat_integer(flat_table(table, OPERATOR_BUILTIN_OPTIONS2),
                         COMPOSITE_DECOMPOSITION_SUBGRAPH_INDEX, 4, 0);
    const OptionsType *type = lite_options_type(op->code);
    if (!type)
        return;
    FlatTable options = flat_table(table, OPERATOR_BUILTIN_OPTIONS);
    if (flat_integer(table, OPERATOR_BUILTIN_OPTIONS_TYPE, 1, 0) != type->number)
        options.position = 0;
    for (const OptionField *field = type->fields; field->kind; field++)
        parse_option(parser, options, field, (char *)&op->options + field->offset);
}

static LiteOperator *parse_operator(Parser *parser, FlatTable table, const LiteGraph *graph) {
    LiteOperator *op = ARENA_NEW(parser->arena, LiteOperator);
    op->position = table.position;
    int64_t index = flat_integer(table, OPERATOR_OPCODE_INDEX, 4, 0);
    if (!check_index(parser, table.position, "operator code", index, parser->codes.count))
        return op;
    FlatTable entry = flat_table_at(parser->codes, (int)index);
    int64_t code = integer_max(flat_integer(entry, CODE_DEPRECATED_BUILTIN_CODE, 1, 0),
                               flat_integer(entry, CODE_BUILTIN_CODE, 4, 0));
    op->code = lite_code_name(code) ? (LiteCode)code : LITE_CUSTOM;
    if (op->code == LITE_CUSTOM)
        op->custom_name = code == LITE_CUSTOM
                              ? take_string(parser, entry, CODE_CUSTOM_CODE)
                              : string_format(parser->arena, "builtin %lld", (long long)code);
    op->custom_options = flat_vector_bytes(flat_vector(table, OPERATOR_CUSTOM_OPTIONS, 1));
    op->inputs = parse_operands(parser, table, OPERATOR_INPUTS, graph, true);
    op->outputs = parse_operands(parser, table, OPERATOR_OUTPUTS, graph, false);
    LIST_EACH (output, &op->outputs) {
        (*output)->producer = op;
    }
    parse_options(parser, table, op);
    return op;
}

static LiteGraph *parse_graph(Parser *parser, FlatTable table) {
    LiteGraph *graph = ARENA_NEW(parser->arena, LiteGraph);
    graph->name = take_string(parser, table, SUBGRAPH_NAME);
    FlatVector tensors = take_vector(parser, table, SUBGRAPH_TENSORS, FLAT_REFERENCE);
    for (int i = 0; i < tensors.count && !parser->error->failed; i++)
        LIST_PUSH(parser->arena, &graph->tensors,
                  parse_tensor(parser, flat_table_at(tensors, i), i));
    graph->inputs = parse_operands(parser, table, SUBGRAPH_INPUTS, graph, false);
    graph->outputs = parse_operands(parser, table, SUBGRAPH_OUTPUTS, graph, false);
    FlatVector operators = take_vector(parser, table, SUBGRAPH_OPERATORS, FLAT_REFERENCE);
    for (int i = 0; i < operators.count && !parser->error->failed; i++) {
        LIST_PUSH(parser->arena, &graph->operators,
                  parse_operator(parser, flat_table_at(operators, i), graph));
        if (parser->error->failed)
            error_locate(parser->error, "operator %d", i);
    }
    return graph;
}

static LitePorts parse_ports(Parser *parser, FlatTable signature, int field,
                             const LiteGraph *graph) {
    LitePorts ports = {0};
    FlatVector maps = take_vector(parser, signature, field, FLAT_REFERENCE);
    for (int i = 0; i < maps.count; i++) {
        FlatTable map = flat_table_at(maps, i);
        int64_t index = flat_integer(map, MAP_TENSOR_INDEX, 4, 0);
        if (check_index(parser, map.position, "tensor", index, graph->tensors.count))
            LIST_PUSH(parser->arena, &ports,
                      (LitePort){take_string(parser, map, MAP_NAME), graph->tensors.items[index]});
    }
    return ports;
}

static void parse_signature(Parser *parser, FlatTable table, LiteFile *file) {
    int64_t index = flat_integer(table, SIGNATURE_SUBGRAPH_INDEX, 4, 0);
    if (!check_index(parser, table.position, "subgraph", index, file->graphs.count))
        return;
    const LiteGraph *graph = file->graphs.items[index];
    LiteSignature signature = {take_string(parser, table, SIGNATURE_SIGNATURE_KEY), (int)index,
                               parse_ports(parser, table, SIGNATURE_INPUTS, graph),
                               parse_ports(parser, table, SIGNATURE_OUTPUTS, graph)};
    LIST_PUSH(parser->arena, &file->signatures, signature);
}

bool lite_parse(Bytes contents, Symbols *symbols, LiteFile *file, Error *error) {
    Parser parser = {{contents, error},
                     file->arena,
                     symbols,
                     error,
                     .copy_left = MAX_SHARING * (int64_t)contents.size,
                     .sparse_left = MAX_SPARSE_GROWTH * (int64_t)contents.size};
    FlatTable root = flat_root(&parser.reader);
    int64_t version = flat_integer(root, MODEL_VERSION, 4, 0);
    if (version != 3)
        return error_set(error, "byte %zu: the schema's version is %lld, not 3", root.position,
                         (long long)version);
    parser.buffers = flat_vector(root, MODEL_BUFFERS, FLAT_REFERENCE);
    parser.codes = flat_vector(root, MODEL_OPERATOR_CODES, FLAT_REFERENCE);
    FlatVector graphs = take_vector(&parser, root, MODEL_SUBGRAPHS, FLAT_REFERENCE);
    if (!graphs.count)
        return error_set(error, "byte %zu: the model has no subgraph", root.position);
    for (int i = 0; i < graphs.count; i++) {
        LIST_PUSH(file->arena, &file->graphs, parse_graph(&parser, flat_table_at(graphs, i)));
        if (error->failed)
            return error_locate(error, "subgraph %d", i);
    }
    FlatVector signatures = take_vector(&parser, root, MODEL_SIGNATURE_DEFS, FLAT_REFERENCE);
    for (int i = 0; i < signatures.count; i++)
        parse_signature(&parser, flat_table_at(signatures, i), file);
    return !error->failed;
}
