#include "quantize/layers.h"

#include "base/text.h"
#include "graph/numbers.h"
#include "ops/operands.h"

#include <math.h>

/* A smaller table is more likely to hold settings than embeddings. */
enum { SMALLEST_TABLE = 1024 };

static const Kernel kernels[] = {
    {"Conv|ConvTranspose|Gemm|MatMul", ROLE_PRODUCT, .operands = 2},
    {"Add|Sub|Mul", ROLE_COMBINING, .operands = 2},
    {"PRelu", ROLE_RESCALING, .operands = 2},
    {"Relu|Clip|LeakyRelu|HardSwish|Abs|GlobalAveragePool|ReduceMean|ReduceSum", ROLE_RESCALING,
     .operands = 1},
    {"Sigmoid|Softmax", ROLE_BOUNDED, .operands = 1, 0, 1},
    {"Tanh", ROLE_BOUNDED, .operands = 1, -1, 2},
    {"LogSoftmax", ROLE_BOUNDED, .operands = 1, -255.0 / 16, 16},
    {"Concat|Max|Min", ROLE_SELECTING, .operands = 0},
    {"Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Identity|Slice|Split|Pad|Expand|Tile|Gather|"
     "DepthToSpace|SpaceToDepth|MaxPool|GlobalMaxPool|ReduceMax|ReduceMin",
     ROLE_SELECTING, .operands = 1},
    {"AveragePool|Resize", ROLE_BLENDING, .operands = 1},
};

static const Kernel table_kernel = {"Gather", ROLE_TABLE, .operands = 1};

static bool is_table(const Node *node) {
    const Tensor *table = node_tensor(node, 0);
    return node_is(node, "Gather") && table && table->rank == 2 &&
           tensor_count(table) >= SMALLEST_TABLE && node_axis(node, "axis", 2) == 0;
}

static bool is_absent_or_constant(const Node *node, int input) {
    return !node_input(node, input) || node_tensor(node, input);
}

/* Whether the node's other inputs and attributes keep its result where its kernel needs it. */
static bool is_plain(const Node *node) {
    if (node_is(node, "Pad"))
        return !node_input(node, 2) ||
               (node_tensor(node, 2) && tensor_real(node_tensor(node, 2), 0) == 0);
    if (node_is(node, "Clip"))
        return is_absent_or_constant(node, 1) && is_absent_or_constant(node, 2);
    if (node_is(node, "Resize"))
        return !node_string_is(node, "mode", "cubic") &&
               node_real(node, "extrapolation_value") == 0;
    return !node_is(node, "MaxPool") || node->output_count == 1;
}

const Kernel *node_kernel(const Node *node) {
    if (!node->is_inferred || !node_is(node, node->op_type) || !node_input(node, 0) ||
        !value_is_float(node_input(node, 0)) || !is_plain(node))
        return NULL;
    if (is_table(node))
        return &table_kernel;
    for (int i = 0; i < COUNT_OF(kernels); i++)
        if (string_position_among(node->op_type, kernels[i].operators) >= 0)
            return &kernels[i];
    return NULL;
}

Coding kernel_coding(const Kernel *kernel, ElementType element) {
    if (element == ELEMENT_INT16)
        return (Coding){element,
                        .scale = (float)fmax(-kernel->low, kernel->low + kernel->width) / 32768};
    return coding_of_range((Range){kernel->low, kernel->low + kernel->width * 255 / 256}, element);
}

bool node_takes_activation(const Node *node) {
    const Kernel *kernel = node ? node_kernel(node) : NULL;
    return kernel && (kernel->role == ROLE_PRODUCT || kernel->role == ROLE_COMBINING);
}

static bool is_sound(const Tensor *constant) {
    return tensor_count(constant) > 0 && isfinite(range_width(tensor_range(constant)));
}

static bool has_sound_constants(const Layer *layer) {
    for (int i = 0; i < layer_operand_count(layer); i++)
        if (node_tensor(layer->node, i) && !is_sound(node_tensor(layer->node, i)))
            return false;
    return true;
}

/* The weights' channel axis is the one that an axis of the result alone indexes. Integer kernels
 * scale along it only if every other axis is summed over. */
static void find_channels(Layer *layer, const IndexMap *map) {
    const Access *weights = index_map_find_access(map, 1), *data = index_map_find_access(map, 0);
    uint64_t parallel = index_map_loops_of_kind(map, LOOP_PARALLEL);
    int found = NO_AXIS;
    for (int axis = 0; axis < weights->shape.rank; axis++) {
        if (!(dim_loops(weights->index[axis]) & parallel))
            continue;
        if (found != NO_AXIS || axis > 1 || dim_loop_number(weights->index[axis]) < 0)
            return;
        found = axis;
    }
    if (found == NO_AXIS || (node_is(layer->node, "MatMul") && weights->shape.rank != 2))
        return;
    layer->channel_axis = found;
    layer->channel_loop = dim_loop_number(weights->index[found]);

    /* A transposed convolution uses only some of its weights for each result. */
    if (node_is(layer->node, "ConvTranspose"))
        return;
    uint64_t own = dim_loops(weights->index[0]) | dim_loops(weights->index[1]);
    for (int axis = 0; axis < data->shape.rank; axis++)
        if (dim_loops(data->index[axis]) & own && dim_is_constant(data->shape.dims[axis])) {
            layer->data_axis = axis;
            layer->first_position = data->index[axis];
        }
}

/* How many channels the result has along the axis that a bias runs along, or -1. */
static int64_t bias_length(const Layer *layer) {
    const Shape *shape = &layer->node->outputs[0]->type.shape;
    if (shape->rank < 1)
        return -1;
    Dim length = shape->dims[node_is(layer->node, "MatMul") ? shape->rank - 1 : 1];
    return dim_is_constant(length) ? length.constant : -1;
}

static bool is_bias(const Layer *layer, const Tensor *tensor) {
    return tensor && tensor->rank > 0 && tensor_count(tensor) == bias_length(layer) &&
           tensor->dims[tensor->rank - 1] == bias_length(layer) && is_sound(tensor);
}

bool node_is_scaled_gemm(const Node *node) {
    return node_is(node, "Gemm") && (node_real(node, "alpha") != 1 || node_real(node, "beta") != 1);
}

static void find_bias(Layer *layer) {
    Node *node = layer->node;
    if (!node_is(node, "MatMul")) {
        bool fits = node_input(node, 2) ? is_bias(layer, node_tensor(node, 2))
                                        : layer->data_axis != NO_AXIS;
        layer->adder = fits && !node_is_scaled_gemm(node) ? node : NULL;
        layer->bias = 2;
        return;
    }
    Node *reader = value_only_reader(node->outputs[0]);
    if (!node_is(reader, "Add") || layer_weights(layer)->rank != 2)
        return;
    layer->bias = node_input(reader, 0) == node->outputs[0];
    if (is_bias(layer, node_tensor(reader, layer->bias)) &&
        reader->outputs[0]->type.shape.rank == node->outputs[0]->type.shape.rank)
        layer->adder = layer->last = reader;
}

static void find_weights(Layer *layer, Arena *arena) {
    const Node *node = layer->node;
    layer->weights = node_tensor(node, 1) ? 1 : node_tensor(node, 0) ? 0 : -1;
    const IndexMap *map = layer->weights == 1 ? node_index_map(node, 0, arena) : NULL;
    if (map) {
        find_channels(layer, map);
        find_bias(layer);
    }
}

static bool is_side_product(const Layer *layer) {
    const Node *picker = node_input(layer->node, 0)->producer;
    if (layer->channel_axis == NO_AXIS || layer_weights(layer)->rank != 2 ||
        !node_is(picker, "Gather") || !picker->is_inferred)
        return false;
    const Tensor *channels = node_tensor(picker, 1);
    int64_t count = layer_weights(layer)->dims[1 - layer->channel_axis];
    if (!channels || channels->rank != 1 || channels->dims[0] != count)
        return false;
    int axis = node_axis(picker, "axis", value_rank(picker->outputs[0]));
    return (count == 1 || axis == layer->data_axis) &&
           dim_lowest(input_dim(picker, 0, axis)) >= SIDE_PRODUCT_SHARE * count;
}

static void find_activation(Layer *layer) {
    Node *reader = value_only_reader(layer_result(layer));
    if ((node_is(reader, "Relu") || node_is(reader, "Clip")) && node_kernel(reader))
        layer->last = reader;
}

const Node *layer_next_node(const Layer *layer, const Node *member) {
    return member == layer->last ? NULL : value_only_reader(member->outputs[0]);
}

Layers layers_find(const Graph *graph, Arena *arena) {
    Layers layers = {0};
    bool *is_taken = ARENA_ARRAY(arena, bool, graph->model->node_count);
    GRAPH_EACH_NODE (node, graph) {
        Layer layer = {node_kernel(node),   node, node, .weights = -1, .channel_axis = NO_AXIS,
                       .data_axis = NO_AXIS};
        if (is_taken[node->id] || !layer.kernel || !has_sound_constants(&layer))
            continue;
        Role role = layer.kernel->role;
        if (role == ROLE_TABLE) {
            layer.weights = 0;
            layer.channel_axis = 1;
        }
        if (role == ROLE_PRODUCT)
            find_weights(&layer, arena);
        if (role == ROLE_PRODUCT && is_side_product(&layer))
            continue;
        if (node_takes_activation(node))
            find_activation(&layer);
        for (const Node *member = node; member; member = layer_next_node(&layer, member))
            is_taken[member->id] = true;
        LIST_PUSH(arena, &layers, layer);
    }
    return layers;
}

const char *layer_name(const Layer *layer) {
    const char *result = layer_result(layer)->name;
    return *layer->node->name ? layer->node->name : result ? result : layer->node->op_type;
}

const char *layer_operators(const Layer *layer, Arena *arena) {
    Text text = {.arena = arena};
    for (const Node *member = layer->node; member; member = layer_next_node(layer, member))
        text_format(&text, "%s%s", text.size ? "+" : "", member->op_type);
    return text_string(&text);
}

bool layer_is_called(const Layer *layer, const char *name) {
    for (const Node *member = layer->node; member; member = layer_next_node(layer, member)) {
        const char *result = member->outputs[0]->name;
        if (string_equal(member->name, name) || (result && string_equal(result, name)))
            return true;
    }
    return string_equal(layer->node->op_type, name);
}
