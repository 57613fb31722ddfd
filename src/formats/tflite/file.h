/* The contents of a .tflite file in memory, between its bytes and a Model. */
#pragma once

#include "base/rope.h"
#include "formats/tflite/schema.h"
#include "graph/type.h"
#include "kernels/isa.h"

/* real = (integer - zero) * scale, with one pair for all elements or one for each along `axis`. */
typedef struct Quantization {
    int count; /* 0 if the tensor is not quantized */
    int axis;
    const float *scales;
    const int64_t *zeros;
} Quantization;

typedef struct LiteTensor {
    const char *name;    /* may be NULL in a file that is being made */
    ElementType element; /* unknown for a type that ONNX lacks */
    Shape shape;
    const Tensor *data; /* of a constant, dense whatever the file holds */
    /* In a file that is being made, the weights of FULLY_CONNECTED may still be the transpose of
     * `data`, and a float16 constant may still have float `data`. */
    bool is_transposed;
    Quantization quantization;
    bool is_variable;
    struct LiteOperator *producer;
    int readers; /* as lite_prune last counted them, the graph's outputs included */
    int number;  /* its position in the file's list, plus 1 */
} LiteTensor;

/* An omitted input is NULL. */
typedef LIST(LiteTensor *) LiteTensors;

typedef struct LiteOperator {
    LiteCode code;
    LiteTensors inputs, outputs;
    LiteOptions options;
    const char *custom_name; /* of LITE_CUSTOM, which also stands for codes that we do not know */
    Bytes custom_options;
    size_t position; /* in the file, for messages */
} LiteOperator;

typedef LIST(LiteOperator *) LiteOperators;

typedef struct LiteGraph {
    const char *name;
    LiteTensors tensors, inputs, outputs;
    LiteOperators operators;
} LiteGraph;

typedef struct LitePort {
    const char *name;
    LiteTensor *tensor;
} LitePort;

typedef LIST(LitePort) LitePorts;

typedef struct LiteSignature {
    const char *key;
    int graph;
    LitePorts inputs, outputs;
} LiteSignature;

typedef struct LiteFile {
    Arena *arena;
    LIST(LiteGraph *) graphs;
    LIST(LiteSignature) signatures;
    bool allows_half; /* delegates may compute in float16 */
} LiteFile;

/* Fills in a file that has only its arena. Weights stay in `contents`, and each size that the file
 * leaves open is a fresh symbol. */
bool lite_parse(Bytes contents, Symbols *symbols, LiteFile *file, Error *error);

/* Weights follow the FlatBuffer if `outside` is set or it cannot hold them. */
Rope lite_serialize(LiteFile *file, bool outside, Isa isa);

/* The lowest version of its kernel that runs the operator. */
int lite_version(const LiteOperator *op);

static inline LiteTensor *lite_input(const LiteOperator *op, int position) {
    return position < op->inputs.count ? op->inputs.items[position] : NULL;
}

/* The operator that makes the tensor, which may be NULL, if it has this code. */
static inline LiteOperator *lite_made_by(const LiteTensor *tensor, LiteCode code) {
    return tensor && tensor->producer && tensor->producer->code == code ? tensor->producer : NULL;
}
