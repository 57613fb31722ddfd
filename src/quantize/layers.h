/* The nodes that integer runtimes have kernels for, grouped as those kernels fuse them. */
#pragma once

#include "graph/operator.h"
#include "quantize/weights.h"

typedef enum Role {
    ROLE_PRODUCT,   /* sums of products; it takes a bias and an activation */
    ROLE_COMBINING, /* its result has a range of its own; it takes an activation */
    ROLE_RESCALING, /* its result has a range of its own */
    ROLE_BOUNDED,   /* its result has the range that the operator dictates */
    ROLE_SELECTING, /* its results are elements of its operands, in the same coding */
    ROLE_BLENDING,  /* its results lie between elements of its operand, in the same coding */
    ROLE_TABLE,     /* looks rows up in a constant */
} Role;

typedef struct Kernel {
    const char *operators; /* as "Add|Sub" */
    Role role;
    int operands;      /* how many leading inputs are data; 0 for all */
    double low, width; /* of a bounded result */
} Kernel;

/* NULL if integers cannot compute the node. */
const Kernel *node_kernel(const Node *node);

/* Of a bounded result. */
Coding kernel_coding(const Kernel *kernel, ElementType element);

typedef struct Layer {
    const Kernel *kernel;
    Node *node, *last; /* the last may add a bias or be an activation */
    int weights;       /* which input they are, or -1 */
    int channel_axis;  /* the axis of the weights along which they may have scales, or NO_AXIS */
    Node *adder;       /* the node that has, or could have, a bias for each channel; or NULL */
    int bias;          /* which of its inputs */

    /* For bias correction, unless `data_axis` is NO_AXIS: the weights of a channel meet consecutive
     * positions along that axis of the data, from `first_position` on. */
    int data_axis, channel_loop;
    Dim first_position;

    bool is_integer;
} Layer;

typedef LIST(Layer) Layers;

/* A product of channels that are picked out of so many times as many, or more, is cheap enough
 * to stay in float, and is no layer. Smoothing puts outliers there. */
enum { SIDE_PRODUCT_SHARE = 32 };

/* Those of the main graph, in running order. */
Layers layers_find(const Graph *graph, Arena *arena);

static inline int layer_operand_count(const Layer *layer) {
    return layer->kernel->operands ? layer->kernel->operands : layer->node->input_count;
}

static inline Value *layer_result(const Layer *layer) {
    return layer->last->outputs[0];
}

static inline const Tensor *layer_weights(const Layer *layer) {
    return layer->weights < 0 ? NULL : node_tensor(layer->node, layer->weights);
}

static inline bool value_is_float(const Value *value) {
    return value->type.container == CONTAINER_TENSOR && value->type.element == ELEMENT_FLOAT;
}

/* The node after `member`, of which it is the only reader; NULL after the last. */
const Node *layer_next_node(const Layer *layer, const Node *member);

/* Its first node's name, or else that of its result; not yet printable. */
const char *layer_name(const Layer *layer);

/* Such as "Conv+Relu". */
const char *layer_operators(const Layer *layer, Arena *arena);

/* Whether one of its nodes has this name or operator, or makes a tensor of this name. */
bool layer_is_called(const Layer *layer, const char *name);

/* Whether its kernel can end in a Relu or Clip. The node may be NULL. */
bool node_takes_activation(const Node *node);

/* Whether it is a Gemm with factors, which integer kernels lack. */
bool node_is_scaled_gemm(const Node *node);
