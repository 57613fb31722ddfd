/* Turning the nodes of one adapted graph into TFLite operators.
 *
 * Each node is emitted plainly, in floats between QUANTIZE and DEQUANTIZE. Operators that nothing
 * reads cost nothing, since the passes in passes.h then prune, fuse and quantize. */
#pragma once

#include "formats/tflite/file.h"
#include "ops/arithmetic_parts.h"

typedef struct Emitter {
    LiteFile *file;
    Arena *arena;
    Error *error;
    LiteGraph *graph;
    Table tensors; /* of each Value */
    Table sizes;   /* of each symbolic Dim: where it can be found at run time */
    Table *shared; /* small constants by content and transposed weights, for the whole file */
} Emitter;

/* Emits a node, or the call that holds it in another layout, and returns its first output. It
 * binds any others itself. */
typedef struct EmitRow {
    const char *operators; /* as "Squeeze|Unsqueeze" */
    LiteTensor *(*emit)(Emitter *emitter, const Node *node);
} EmitRow;

/* Each is closed by a zeroed row. */
extern const EmitRow arithmetic_emitters[], movement_emitters[], window_emitters[],
    control_emitters[], quantization_emitters[];

#define TENSORS(...)                                                                               \
    ((LiteTensors){(LiteTensor *[]){__VA_ARGS__}, COUNT_OF(((LiteTensor *[]){__VA_ARGS__})), 0})
#define OPTIONS(...) (&(LiteOptions){__VA_ARGS__})

/* Starts a new subgraph of the file. */
Emitter emitter_start(LiteFile *file, const char *name, Table *shared, Error *error);

/* Adds an input to the subgraph. `value` is the one that it stands for, or NULL. */
LiteTensor *emit_input(Emitter *emitter, const Type *type, const Value *value);

/* Makes the tensor an output, through a copy if it is a constant, an input or an output already. */
LiteTensor *emit_output(Emitter *emitter, LiteTensor *tensor);

void emit_nodes(Emitter *emitter, const Graph *graph);

/* The tensor of a value, and that of a node's input, which is NULL if the input is omitted. */
LiteTensor *emit_value(Emitter *emitter, const Value *value);
LiteTensor *emit_operand(Emitter *emitter, const Node *node, int input);
void emit_bind(Emitter *emitter, const Value *value, LiteTensor *tensor);

/* Adds an operator without outputs yet; `options` may be NULL. */
LiteOperator *emit_operator(Emitter *emitter, LiteCode code, LiteTensors inputs,
                            const LiteOptions *options);
LiteTensor *lite_add_output(Arena *arena, LiteOperator *op, ElementType element,
                            const Shape *shape);

/* An operator with one output: of any type, of the type of the node's first, of the element type
 * and quantization of its first input, or of the broadcast of its two inputs. */
LiteTensor *emit_typed(Emitter *emitter, LiteCode code, LiteTensors inputs,
                       const LiteOptions *options, ElementType element, const Shape *shape);
LiteTensor *emit_result(Emitter *emitter, const Node *node, LiteCode code, LiteTensors inputs,
                        const LiteOptions *options);
LiteTensor *emit_move(Emitter *emitter, LiteCode code, LiteTensors inputs,
                      const LiteOptions *options, const Shape *shape);
LiteTensor *emit_binary(Emitter *emitter, LiteCode code, LiteTensor *a, LiteTensor *b);

/* Constants. Integers saturate to the element type. */
LiteTensor *lite_constant(Arena *arena, const Tensor *data);
LiteTensor *emit_scalar(Emitter *emitter, ElementType element, double number);
LiteTensor *emit_integers(Emitter *emitter, ElementType element, const int64_t *integers,
                          const Shape *shape);
LiteTensor *emit_vector(Emitter *emitter, const int64_t *integers, int count);

/* The same elements in another shape. `target` lists the sizes that nothing else tells, or is
 * NULL. A constant stays one. */
LiteTensor *emit_reshape(Emitter *emitter, LiteTensor *tensor, const Shape *shape,
                         LiteTensor *target);

/* A new tensor with the same elements and no quantization. */
LiteTensor *emit_copy(Emitter *emitter, LiteTensor *tensor);

/* Each returns the tensor itself where there is nothing to do. */
LiteTensor *emit_cast(Emitter *emitter, LiteTensor *tensor, ElementType element);
LiteTensor *emit_join(Emitter *emitter, LiteTensors parts, int axis, const Shape *shape);

/* Constants, and constants that are dequantized, are transposed here and now. */
LiteTensor *emit_transpose(Emitter *emitter, LiteTensor *tensor, const int64_t *permutation);

/* The part of this shape that starts at `starts`. */
LiteTensor *emit_slice(Emitter *emitter, LiteTensor *tensor, const Dim *starts, const Shape *shape);

/* Pads by amounts that are not negative, with a scalar or, if `fill` is NULL, zeros. */
LiteTensor *emit_pad(Emitter *emitter, LiteTensor *tensor, const Dim *before, const Dim *after,
                     LiteTensor *fill);

/* Notes the tensor as one whose shape tells its sizes at run time. */
void emit_note_sizes(Emitter *emitter, LiteTensor *tensor);

/* An int32 vector of the Dims, from the shapes of earlier tensors, or else from the same entries
 * of `fallback`. Without one, that is an error. */
LiteTensor *emit_sizes(Emitter *emitter, const Dim *dims, int count, LiteTensor *fallback);
bool emit_knows_sizes(Emitter *emitter, const Dim *dims, int count);

/* The quantization that a DequantizeLinear, after any views, reads the value with; or none. */
Quantization emit_quantization_of(Emitter *emitter, const Value *value);

/* The tensor with this quantization, through a copy if it has another. */
LiteTensor *emit_relabel(Emitter *emitter, LiteTensor *tensor, Quantization quantization);

static inline const Shape *result_shape(const Node *node) {
    return &node->outputs[0]->type.shape;
}
