/* From a LiteFile to bytes. All tables come first; the weights follow them without being copied. */
#include "base/bytes.h"
#include "base/integer.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/storage.h"

/* A FlatBuffer ends at 2 GiB, and this leaves room for the tables. */
#define MAX_WEIGHTS_INSIDE (((size_t)1 << 31) - ((size_t)1 << 27))

enum { WEIGHT_ALIGNMENT = 16, MAX_STAND_IN = 4096, MAX_OLD_CODE = 127 };

typedef struct Buffer {
    RopePiece piece;
    int index;
    size_t reference; /* the field that is to say where the bytes lie */
} Buffer;

typedef struct Kernel {
    int code, version;
} Kernel;

typedef struct Serializer {
    Arena *arena;
    FlatBuilder flat;
    LIST(Buffer *) buffers;
    Table buffers_by_address;
    LIST(Kernel) kernels;
    Isa isa;
    int64_t stand_in; /* the size of each symbol until the caller resizes the inputs */
} Serializer;

#define FIELDS(...) (FlatField[]){__VA_ARGS__}, COUNT_OF(((FlatField[]){__VA_ARGS__}))

static FlatField reference_if(int field, bool is_present) {
    return (FlatField){field, is_present ? FLAT_REFERENCE : 0, 0};
}

static FlatField reference(int field) {
    return reference_if(field, true);
}

/* Returns where the first of `count` references lies. */
static size_t add_references(Serializer *serializer, size_t owner, int count) {
    return flat_add_vector(&serializer->flat, owner, NULL, count, FLAT_REFERENCE);
}

static Buffer *add_buffer(Serializer *serializer, RopePiece piece) {
    Buffer *buffer = ARENA_NEW(serializer->arena, Buffer);
    *buffer = (Buffer){piece, serializer->buffers.count + 1, 0};
    LIST_PUSH(serializer->arena, &serializer->buffers, buffer);
    return buffer;
}

/* Constants that are made from the same bytes in the same way share a buffer. */
static int find_buffer(Serializer *serializer, const LiteTensor *tensor) {
    const Tensor *data = tensor->data;
    if (!data || !tensor_size(data))
        return 0;
    uint64_t key[] = {(uintptr_t)data->data, tensor_size(data), tensor->element != data->element,
                      tensor->is_transposed ? data->dims[0] : 0};
    Buffer **buffer = (Buffer **)table_slot(&serializer->buffers_by_address, key, sizeof key);
    if (!*buffer)
        *buffer =
            add_buffer(serializer, lite_stored_piece(tensor, serializer->isa, serializer->arena));
    return (*buffer)->index;
}

static int find_kernel(Serializer *serializer, const LiteOperator *op) {
    Kernel wanted = {op->code, lite_version(op)};
    LIST_EACH (kernel, &serializer->kernels)
        if (kernel->code == wanted.code && kernel->version == wanted.version)
            return (int)(kernel - serializer->kernels.items);
    LIST_PUSH(serializer->arena, &serializer->kernels, wanted);
    return serializer->kernels.count - 1;
}

static Dim replace_symbol(void *stand_in, Dim symbol) {
    (void)symbol;
    return dim_of(*(int64_t *)stand_in);
}

static int64_t size_at(Dim dim, int64_t stand_in) {
    dim = dim_substitute(dim, replace_symbol, &stand_in);
    return dim_is_constant(dim) ? dim.constant : 1;
}

static bool leaves_elements(const LiteGraph *graph, int64_t stand_in) {
    LIST_EACH (tensor, &graph->tensors)
        for (int axis = 0; axis < (*tensor)->shape.rank; axis++)
            if ((*tensor)->shape.dims[axis].terms &&
                size_at((*tensor)->shape.dims[axis], stand_in) < 1)
                return false;
    return true;
}

/* Callers often allocate before they resize, so each window should fit the stated shapes. */
static int64_t choose_stand_in(const LiteGraph *graph) {
    for (int64_t size = 1; size <= MAX_STAND_IN; size *= 2)
        if (leaves_elements(graph, size))
            return size;
    return 1;
}

static void add_quantization(FlatBuilder *flat, size_t owner, const Quantization *quantization) {
    size_t at[MAX_FLAT_FIELDS];
    flat_add_table(flat, owner,
                   FIELDS(reference(QUANTIZATION_SCALE), reference(QUANTIZATION_ZERO_POINT),
                          {QUANTIZATION_QUANTIZED_DIMENSION, 4, quantization->axis}),
                   at);
    flat_add_vector(flat, at[QUANTIZATION_SCALE], quantization->scales, quantization->count, 4);
    flat_add_vector(flat, at[QUANTIZATION_ZERO_POINT], quantization->zeros, quantization->count, 8);
}

static void add_tensor(Serializer *serializer, size_t owner, const LiteTensor *tensor) {
    FlatBuilder *flat = &serializer->flat;
    int buffer = find_buffer(serializer, tensor);
    bool is_dynamic = !shape_is_constant(&tensor->shape);
    size_t at[MAX_FLAT_FIELDS];
    flat_add_table(flat, owner,
                   FIELDS(reference(TENSOR_SHAPE), {TENSOR_TYPE, 1, lite_type(tensor->element)},
                          {TENSOR_BUFFER, 4, buffer}, reference(TENSOR_NAME),
                          reference_if(TENSOR_QUANTIZATION, tensor->quantization.count),
                          reference_if(TENSOR_SHAPE_SIGNATURE, is_dynamic),
                          {TENSOR_HAS_RANK, 1, 1}),
                   at);
    int32_t sizes[MAX_RANK], signature[MAX_RANK];
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Dim dim = tensor->shape.dims[axis];
        sizes[axis] =
            (int32_t)integer_clamp(size_at(dim, serializer->stand_in), !dim_is(dim, 0), INT32_MAX);
        signature[axis] = dim_is_constant(dim) ? sizes[axis] : -1;
    }
    flat_add_vector(flat, at[TENSOR_SHAPE], sizes, tensor->shape.rank, 4);
    if (is_dynamic)
        flat_add_vector(flat, at[TENSOR_SHAPE_SIGNATURE], signature, tensor->shape.rank, 4);
    flat_add_string(flat, at[TENSOR_NAME], tensor->name ? tensor->name : "");
    if (tensor->quantization.count)
        add_quantization(flat, at[TENSOR_QUANTIZATION], &tensor->quantization);
}

static void add_operands(Serializer *serializer, size_t owner, const LiteTensors *tensors) {
    size_t first = flat_add_vector(&serializer->flat, owner, NULL, tensors->count, 4);
    for (int i = 0; i < tensors->count; i++)
        flat_patch(&serializer->flat, first + 4 * (size_t)i,
                   tensors->items[i] ? tensors->items[i]->number - 1 : -1, 4);
}

/* No operator that we write has a list or a string among its options. */
static void add_options(FlatBuilder *flat, size_t owner, const OptionsType *type,
                        const LiteOptions *options) {
    FlatField fields[MAX_FLAT_FIELDS] = {0};
    int count = 0;
    for (const OptionField *field = type->fields; field->kind; field++) {
        if (field->kind == OPTION_INTS || field->kind == OPTION_TEXT)
            continue;
        fields[count] = (FlatField){field->field, option_size(field->kind), 0};
        memcpy(&fields[count].bits, (const char *)options + field->offset, fields[count].size);
        count++;
    }
    flat_add_table(flat, owner, fields, count, (size_t[MAX_FLAT_FIELDS]){0});
}

static void add_operator(Serializer *serializer, size_t owner, const LiteOperator *op) {
    const OptionsType *type = op->code == LITE_RESHAPE ? NULL : lite_options_type(op->code);
    size_t at[MAX_FLAT_FIELDS];
    flat_add_table(&serializer->flat, owner,
                   FIELDS({OPERATOR_OPCODE_INDEX, 4, find_kernel(serializer, op)},
                          reference(OPERATOR_INPUTS), reference(OPERATOR_OUTPUTS),
                          {OPERATOR_BUILTIN_OPTIONS_TYPE, 1, type ? type->number : 0},
                          reference_if(OPERATOR_BUILTIN_OPTIONS, type)),
                   at);
    add_operands(serializer, at[OPERATOR_INPUTS], &op->inputs);
    add_operands(serializer, at[OPERATOR_OUTPUTS], &op->outputs);
    if (type)
        add_options(&serializer->flat, at[OPERATOR_BUILTIN_OPTIONS], type, &op->options);
}

static void number_tensors(Arena *arena, LiteGraph *graph, const LiteTensors *tensors) {
    LIST_EACH (tensor, tensors) {
        if (*tensor && !(*tensor)->number) {
            LIST_PUSH(arena, &graph->tensors, *tensor);
            (*tensor)->number = graph->tensors.count;
        }
    }
}

static void add_graph(Serializer *serializer, size_t owner, LiteGraph *graph) {
    number_tensors(serializer->arena, graph, &graph->inputs);
    LIST_EACH (op, &graph->operators) {
        number_tensors(serializer->arena, graph, &(*op)->inputs);
        number_tensors(serializer->arena, graph, &(*op)->outputs);
    }
    number_tensors(serializer->arena, graph, &graph->outputs);
    if (!serializer->stand_in)
        serializer->stand_in = choose_stand_in(graph);

    size_t at[MAX_FLAT_FIELDS];
    flat_add_table(&serializer->flat, owner,
                   FIELDS(reference(SUBGRAPH_TENSORS), reference(SUBGRAPH_INPUTS),
                          reference(SUBGRAPH_OUTPUTS), reference(SUBGRAPH_OPERATORS),
                          reference(SUBGRAPH_NAME)),
                   at);
    flat_add_string(&serializer->flat, at[SUBGRAPH_NAME], graph->name);
    add_operands(serializer, at[SUBGRAPH_INPUTS], &graph->inputs);
    add_operands(serializer, at[SUBGRAPH_OUTPUTS], &graph->outputs);
    size_t next = add_references(serializer, at[SUBGRAPH_TENSORS], graph->tensors.count);
    for (int i = 0; i < graph->tensors.count; i++, next += FLAT_REFERENCE)
        add_tensor(serializer, next, graph->tensors.items[i]);
    next = add_references(serializer, at[SUBGRAPH_OPERATORS], graph->operators.count);
    for (int i = 0; i < graph->operators.count; i++, next += FLAT_REFERENCE)
        add_operator(serializer, next, graph->operators.items[i]);
}

static void add_ports(Serializer *serializer, size_t owner, const LitePorts *ports) {
    size_t next = add_references(serializer, owner, ports->count), at[MAX_FLAT_FIELDS];
    LIST_EACH (port, ports) {
        flat_add_table(&serializer->flat, next,
                       FIELDS(reference(MAP_NAME), {MAP_TENSOR_INDEX, 4, port->tensor->number - 1}),
                       at);
        flat_add_string(&serializer->flat, at[MAP_NAME], port->name);
        next += FLAT_REFERENCE;
    }
}

static void add_signatures(Serializer *serializer, size_t owner, const LiteFile *file) {
    size_t next = add_references(serializer, owner, file->signatures.count), at[MAX_FLAT_FIELDS];
    LIST_EACH (signature, &file->signatures) {
        flat_add_table(&serializer->flat, next,
                       FIELDS(reference(SIGNATURE_INPUTS), reference(SIGNATURE_OUTPUTS),
                              reference(SIGNATURE_SIGNATURE_KEY),
                              {SIGNATURE_SUBGRAPH_INDEX, 4, signature->graph}),
                       at);
        add_ports(serializer, at[SIGNATURE_INPUTS], &signature->inputs);
        add_ports(serializer, at[SIGNATURE_OUTPUTS], &signature->outputs);
        flat_add_string(&serializer->flat, at[SIGNATURE_SIGNATURE_KEY], signature->key);
        next += FLAT_REFERENCE;
    }
}

static void add_kernels(Serializer *serializer, size_t owner) {
    size_t next = add_references(serializer, owner, serializer->kernels.count);
    LIST_EACH (kernel, &serializer->kernels) {
        flat_add_table(
            &serializer->flat, next,
            FIELDS({CODE_DEPRECATED_BUILTIN_CODE, 1, integer_min(kernel->code, MAX_OLD_CODE)},
                   {CODE_VERSION, 4, kernel->version}, {CODE_BUILTIN_CODE, 4, kernel->code}),
            (size_t[MAX_FLAT_FIELDS]){0});
        next += FLAT_REFERENCE;
    }
}

static size_t add_note(Serializer *serializer, size_t owner, const char *name, const char *text) {
    size_t at[MAX_FLAT_FIELDS];
    int buffer = add_buffer(serializer, (RopePiece){.bytes = bytes_of_string(text)})->index;
    flat_add_table(&serializer->flat, owner,
                   FIELDS(reference(METADATA_NAME), {METADATA_BUFFER, 4, buffer}), at);
    flat_add_string(&serializer->flat, at[METADATA_NAME], name);
    return owner + FLAT_REFERENCE;
}

static void add_metadata(Serializer *serializer, size_t owner, bool allows_half, bool outside) {
    size_t next = add_references(serializer, owner, allows_half + outside);
    if (allows_half)
        next = add_note(serializer, next, "reduced_precision_support", "fp16accfp16");
    if (outside)
        add_note(serializer, next, "buffer_location", "outside flatbuffers");
}

/* Buffer 0 is empty, and buffers from `first_inside` on lie inside the FlatBuffer. */
static void add_buffers(Serializer *serializer, size_t owner, int first_inside) {
    size_t next = add_references(serializer, owner, serializer->buffers.count + 1);
    size_t at[MAX_FLAT_FIELDS];
    flat_add_table(&serializer->flat, next, FIELDS(reference_if(BUFFER_DATA, false)), at);
    LIST_EACH (entry, &serializer->buffers) {
        Buffer *buffer = *entry;
        bool is_inside = buffer->index >= first_inside;
        next += FLAT_REFERENCE;
        flat_add_table(&serializer->flat, next,
                       FIELDS(reference_if(BUFFER_DATA, is_inside),
                              {BUFFER_OFFSET, is_inside ? 0 : 8, 0},
                              {BUFFER_SIZE, is_inside ? 0 : 8, (int64_t)buffer->piece.bytes.size}),
                       at);
        buffer->reference = at[is_inside ? BUFFER_DATA : BUFFER_OFFSET];
    }
}

static void append_buffer(Serializer *serializer, Rope *rope, const Buffer *buffer,
                          bool is_inside) {
    uint32_t *header = ARENA_ARRAY(serializer->arena, uint32_t, WEIGHT_ALIGNMENT / 4);
    header[WEIGHT_ALIGNMENT / 4 - 1] = (uint32_t)buffer->piece.bytes.size;
    rope_align(rope, WEIGHT_ALIGNMENT);
    rope_append(rope, header, WEIGHT_ALIGNMENT);
    if (is_inside)
        flat_patch(&serializer->flat, buffer->reference, rope->size - 4 - buffer->reference, 4);
    else
        flat_patch(&serializer->flat, buffer->reference, rope->size, 8);
    rope_append_piece(rope, buffer->piece);
}

static Rope join(Serializer *serializer, int first_inside) {
    Rope rope = {.arena = serializer->arena};
    rope_append(&rope, serializer->flat.bytes.data, serializer->flat.bytes.size);
    for (int inside = 1; inside >= 0; inside--)
        LIST_EACH (buffer, &serializer->buffers)
            if (((*buffer)->index >= first_inside) == inside)
                append_buffer(serializer, &rope, *buffer, inside);
    /* XNNPACK reads a little past the end of its operands. */
    rope_append(&rope, arena_allocate(serializer->arena, WEIGHT_ALIGNMENT, 1), WEIGHT_ALIGNMENT);
    return rope;
}

Rope lite_serialize(LiteFile *file, bool outside, Isa isa) {
    Serializer serializer = {file->arena, flat_start(file->arena, "TFL3"),
                             .buffers_by_address = {.arena = file->arena}, .isa = isa};
    size_t at[MAX_FLAT_FIELDS];
    flat_add_table(&serializer.flat, FLAT_ROOT,
                   FIELDS({MODEL_VERSION, 4, 3}, reference(MODEL_OPERATOR_CODES),
                          reference(MODEL_SUBGRAPHS), reference(MODEL_DESCRIPTION),
                          reference(MODEL_BUFFERS), reference(MODEL_METADATA),
                          reference(MODEL_SIGNATURE_DEFS)),
                   at);
    flat_add_string(&serializer.flat, at[MODEL_DESCRIPTION], "Converted by Gimbal");
    size_t next = add_references(&serializer, at[MODEL_SUBGRAPHS], file->graphs.count);
    for (int i = 0; i < file->graphs.count; i++, next += FLAT_REFERENCE)
        add_graph(&serializer, next, file->graphs.items[i]);
    add_signatures(&serializer, at[MODEL_SIGNATURE_DEFS], file);
    add_kernels(&serializer, at[MODEL_OPERATOR_CODES]);

    size_t weights = 0;
    LIST_EACH (buffer, &serializer.buffers) {
        weights += (*buffer)->piece.bytes.size + 2 * (size_t)WEIGHT_ALIGNMENT;
    }
    outside |= weights > MAX_WEIGHTS_INSIDE;
    int first_inside = outside ? serializer.buffers.count + 1 : 1;
    add_metadata(&serializer, at[MODEL_METADATA], file->allows_half, outside);
    add_buffers(&serializer, at[MODEL_BUFFERS], first_inside);
    return join(&serializer, first_inside);
}
