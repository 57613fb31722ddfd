/* One direction of an RNN, GRU or LSTM with ONNX's gate orders and default activations. */
#pragma once

#include "kernels/workers.h"

typedef enum RecurrenceKind {
    RECURRENCE_PLAIN,
    RECURRENCE_GRU,             /* the reset gate scales the state before its product */
    RECURRENCE_GRU_RESET_AFTER, /* ONNX's linear_before_reset */
    RECURRENCE_LSTM,
} RecurrenceKind;

static inline int64_t recurrence_gates(RecurrenceKind kind) {
    return kind == RECURRENCE_PLAIN ? 1 : kind == RECURRENCE_LSTM ? 4 : 3;
}

/* The state's weights, in panels that each step reads whole, with no setting up. */
typedef struct StateWeights {
    const float *data; /* [panels, hidden, STATE_VECTORS * lanes] */
    int64_t panels;
} StateWeights;

enum { STATE_VECTORS = 6 };

/* `matrix` is [hidden, columns], at any alignment. */
const StateWeights *recurrence_pack(Matrix matrix, int64_t hidden, int64_t columns, Isa isa,
                                    Arena *arena);

typedef struct Recurrence {
    RecurrenceKind kind;
    int64_t steps, batch, hidden; /* at least 1 */
    bool reverse;
    const int32_t *lengths; /* one for each of the batch, up to `steps`; or NULL */
    const float *inputs;    /* [steps, batch, gates * hidden]: the input's product with its bias */
    /* The state's weights, [hidden, gates * hidden]; RECURRENCE_GRU has those of its last gate
     * apart. */
    const StateWeights *weights, *last_weights;
    const float *bias;    /* of the state's product, [gates * hidden]; or NULL */
    float *state, *cells; /* [batch, hidden], updated in place; only an LSTM has cells */
    float *y;             /* a [batch, hidden] for each step; or NULL */
    int64_t y_stride;
} Recurrence;

size_t recurrence_scratch_size(const Recurrence *recurrence, Isa isa);
void recurrence_run(const Recurrence *recurrence, const Workers *workers);

/* The vectors of one member of the batch at one step. */
typedef struct CellVectors {
    int64_t hidden;
    const float *inputs, *products, *bias; /* [gates * hidden]; the bias may be NULL */
    float *state, *cells;
} CellVectors;

typedef struct CellKernels {
    void (*update)(RecurrenceKind kind, const CellVectors *cell);
    /* For RECURRENCE_GRU: the state times the reset gate. */
    void (*reset)(const CellVectors *cell, float *result);
    /* Stores the product of a dense [rows, hidden] with one panel. */
    void (*multiply)(const float *state, int64_t rows, int64_t hidden, const float *panel,
                     float *products, int64_t stride);
} CellKernels;

KERNEL_DECLARE(CellKernels, cell_kernels);
