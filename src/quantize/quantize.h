/* Post-training quantisation: a float model becomes one in Q/DQ form. */
#pragma once

#include "quantize/coding.h"
#include "quantize/samples.h"
#include "runtime/session.h"

typedef struct QuantizeOptions {
    const Samples *samples; /* may be NULL for weights alone */
    bool weights_only;
    ElementType activations;             /* int8, uint8 or int16 */
    ElementType input_type, output_type; /* of the float ports: float, or a type of activations */
    RangeChoice ranges;
    bool per_tensor, no_bias_correction, no_smoothing;

    /* For LiteRT: its integer kernels give only integer results, and all that can be integer from
     * the inputs to the outputs is. Otherwise integers are used between layers with weights. */
    bool is_for_litert;

    const char *const *keep_float; /* names as layer_is_called takes them, closed by NULL */
    const double *max_error;       /* of any output, as noise_error gives it; or NULL */
    SessionOptions session;        /* its pool also counts, encodes and compares */
} QuantizeOptions;

typedef enum LayerState { LAYER_INTEGER, LAYER_KEPT, LAYER_OVER_BUDGET } LayerState;

typedef struct LayerReport {
    const char *name, *operators; /* the name is not yet printable */
    LayerState state;
    Noise weights; /* zero for a layer that has none in integers */
    Noise result;  /* against the float model, so with all the noise of earlier layers */
} LayerReport;

typedef struct PortReport {
    const char *name;
    bool is_input;
    Coding coding;
} PortReport;

typedef struct Quantization {
    Model *model;
    LIST(LayerReport) layers;           /* without those that only move elements */
    LIST(const char *) float_operators; /* that still compute floats, once each */
    LIST(PortReport) integer_ports;     /* that were floats */
    Noise *outputs;                     /* one for each; NULL without samples */
    int64_t measured;                   /* on how many of the samples */
} Quantization;

/* The model must be inferred, and must outlive the result, which lies in `arena`. */
bool model_quantize(const Model *model, const QuantizeOptions *options, Quantization *result,
                    Arena *arena, Error *error);
