/* Turning the operators of one TFLite subgraph into nodes.
 *
 * A quantized tensor is a value of integers. An operator that computes on it gets it through a
 * DequantizeLinear and gives its result through a QuantizeLinear. An operator on images stands
 * between Transposes, which the layout pass removes. A complex tensor is floats with one more axis,
 * of size 2, and only rows that say so take one. */
#pragma once

#include "formats/tflite/file.h"
#include "ops/moving_parts.h"

/* What a model keeps from call to call: it becomes an optional input and a trailing output. */
typedef struct State {
    const char *name;
    const Tensor *initial; /* NULL for zeros */
    Value *current;
} State;

/* What lasts for the whole file. */
typedef struct Reading {
    const LiteFile *file;
    Graph *main;
    LIST(State *) states;
    Table states_by_name, states_by_tensor;
    int64_t operands_left; /* subgraphs are copied for each use, so their total is bounded */
    int64_t zeros_left;    /* of the elements with which states may start */
} Reading;

typedef struct Importer {
    Reading *reading;
    Builder *builder;
    Table values, reals; /* of each tensor, as stored and dequantized */
    int depth;
} Importer;

/* An operator with its inputs as values, NULL where omitted. */
typedef struct Call {
    Importer *importer;
    const LiteOperator *op;
    const LiteOptions *options;
    Value **inputs; /* at least MAX_CALL_INPUTS */
    Value **outputs;
} Call;

enum { MAX_CALL_INPUTS = 24 };

typedef enum ImportFlag {
    IMPORT_RAW = 1,       /* works on integers as they are stored */
    IMPORT_HANDLES = 2,   /* reads its operands itself, as they may be no tensors */
    IMPORT_ACTIVATES = 4, /* applies its fused activation itself */
    IMPORT_COMPLEX = 8,   /* input 0 may be complex */
} ImportFlag;

/* Returns the first output and stores any others. A fused activation is added afterwards. */
typedef struct ImportRow {
    LiteCode code;
    Value *(*build)(Builder *builder, const Call *call);
    int inputs; /* that many must be given */
    unsigned flags;
    int rank; /* of input 0, if it is fixed */
} ImportRow;

#define ROW(CODE, build, ...)                                                                      \
    { LITE_##CODE, build, .inputs = __VA_ARGS__ }

/* Each is closed by a zeroed row. */
extern const ImportRow arithmetic_importers[], movement_importers[], window_importers[],
    control_importers[], recurrent_importers[];

/* An operator that has a Twin, and MediaPipe's transposed convolution. */
Value *import_twin(Builder *builder, const Call *call);
Value *import_biased_transposed_convolution(Builder *builder, const Call *call);

/* Builds subgraph `index` on these inputs. Returns its outputs, which must be `count`. */
Value **import_subgraph(const Importer *outer, Builder *builder, int64_t index, Values inputs,
                        int count);

/* Takes from `operands_left`, and fails the builder once there are none. */
bool import_spend(const Importer *importer, int64_t operands);

/* The subgraph, or NULL with the builder failed. */
const LiteGraph *import_find_graph(const Importer *importer, int64_t index);

Value *import_tensor(Importer *importer, const LiteTensor *tensor);

/* The current value of a state of the tensor's type, which becomes an input at its first use. */
Value *import_state(Importer *importer, State *state, const LiteTensor *tensor);
State *import_named_state(Reading *reading, const char *name);

/* Gives the variable that is input `input` its next value. */
void import_update(const Call *call, int input, Value *real);

Value *import_activation(Builder *builder, int64_t fused, Value *value);

/* The integers of a constant input of at most 2 * MAX_RANK; 0 of them if it is none. */
int import_integers(Builder *builder, const Value *value, int64_t integers[2 * MAX_RANK]);

/* An axis counted from the front; 0, with the builder failed, if there is none such. */
int import_axis(Builder *builder, int64_t axis, int rank);

/* Indices and sizes as ONNX wants them: int64, and the same as a vector. */
Value *build_long(Builder *builder, Value *value);
Value *build_long_vector(Builder *builder, Value *value);
