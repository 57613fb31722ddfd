/* Which layers run in integers, which tensors are coded, and which of those share a coding. */
#pragma once

#include "quantize/layers.h"
#include "quantize/quantize.h"

/* What calibration saw of a model. Clones of one model number their values and layers alike. */
typedef struct Calibration {
    Distribution **distributions; /* by value; NULL for one that is never coded */
    double **means;               /* by layer: of its data, along `data_axis`; or NULL */
} Calibration;

typedef struct ValueScheme {
    bool is_coded;
    bool is_read_coded;   /* an integer layer reads it */
    const Value *leader;  /* the value whose coding it takes, or NULL */
    const Kernel *bounds; /* that dictate its coding, or NULL */
    const Layer *maker;   /* the layer that makes it, or NULL */
} ValueScheme;

typedef struct Scheme {
    Model *model; /* a clone of its own */
    const QuantizeOptions *options;
    const Calibration *calibration;
    Layers layers;
    ValueScheme *values;
} Scheme;

/* `is_kept` says for each layer whether it stays in float. It and `calibration` may be NULL; the
 * scheme then codes every tensor that any other scheme for the model does. */
Scheme scheme_create(const Model *model, const QuantizeOptions *options,
                     const Calibration *calibration, const bool *is_kept, Arena *arena);

/* Whether integers make the value, so that it is coded whatever reads it. */
bool scheme_arrives_coded(const Scheme *scheme, const Value *value);

/* The coding of a coded value in this type. The scheme needs its calibration. */
Coding scheme_coding(const Scheme *scheme, const Value *value, ElementType element);
