/* RNN, GRU and LSTM, with their attributes resolved. */
#pragma once

#include "graph/operator.h"

#include <math.h>

typedef enum Cell { CELL_RNN, CELL_GRU, CELL_LSTM } Cell;

/* The positions of the inputs. */
enum {
    RECURRENT_X,
    RECURRENT_W,
    RECURRENT_R,
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_HIDDEN,
    RECURRENT_CELL,
    RECURRENT_PEEPHOLES,
};

typedef enum GateFunction {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_RELU,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS,
} GateFunction;

typedef struct GateActivation {
    GateFunction function;
    double alpha, beta;
} GateActivation;

/* A sequence of length 0 ends in a zero state, whatever the initial one, as in onnxruntime. */
typedef struct Recurrent {
    Cell cell;
    int gates;      /* 1; 3 in the order z, r, h; or 4 in the order i, o, f, c */
    int directions; /* 1 or 2 */
    bool backward[2];
    GateActivation activations[2][3]; /* the standard's f, g and h for each direction */
    double clip;                      /* bounds what enters f and g; infinite if unset */
    bool batch_first;
    bool linear_before_reset; /* GRU */
    bool input_forget;        /* LSTM: the forget gate is 1 - i */
    Dim steps, batch, width, hidden;
} Recurrent;

/* Reads a node whose first three inputs have rank 3. False if its activations are invalid; `error`
 * may be NULL once the node has been inferred. */
bool recurrent_read(const Node *node, Recurrent *recurrent, Error *error);

/* The attributes that all cells take. */
#define RECURRENT_SPECS                                                                            \
    {"activation_alpha", .type = ATTRIBUTE_REALS}, {"activation_beta", .type = ATTRIBUTE_REALS},   \
        {"activations", .type = ATTRIBUTE_STRINGS},                                                \
        {"clip", .type = ATTRIBUTE_REAL, .number = INFINITY},                                      \
        {"direction", .type = ATTRIBUTE_STRING, .string = "forward",                               \
         .choices = "forward|reverse|bidirectional"},                                              \
        {"hidden_size", .type = ATTRIBUTE_INT}, {                                                  \
        "layout", .type = ATTRIBUTE_INT, .since = 14                                               \
    }
