#include "kernels/recurrent.h"

#include "kernels/vector/math.h"

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };

/* What the state gives a gate, at the units from `unit` on. */
VECTOR_INLINE Vector from_state(const CellVectors *cell, int64_t gate, int64_t unit) {
    int64_t position = gate * cell->hidden + unit, left = cell->hidden - unit;
    Vector product = vector_load_up_to(cell->products + position, left);
    return cell->bias ? product + vector_load_up_to(cell->bias + position, left) : product;
}

VECTOR_INLINE Vector from_input(const CellVectors *cell, int64_t gate, int64_t unit) {
    return vector_load_up_to(cell->inputs + gate * cell->hidden + unit, cell->hidden - unit);
}

VECTOR_INLINE Vector gate_sum(const CellVectors *cell, int64_t gate, int64_t unit) {
    return from_input(cell, gate, unit) + from_state(cell, gate, unit);
}

VECTOR_INLINE Vector next_of_lstm(const CellVectors *cell, int64_t unit) {
    int64_t left = cell->hidden - unit;
    Vector kept = vector_sigmoid(gate_sum(cell, LSTM_FORGET, unit)) *
                  vector_load_up_to(cell->cells + unit, left);
    Vector cells = kept + vector_sigmoid(gate_sum(cell, LSTM_INPUT, unit)) *
                              vector_tanh(gate_sum(cell, LSTM_CANDIDATE, unit));
    vector_store_up_to(cell->cells + unit, cells, left);
    return vector_sigmoid(gate_sum(cell, LSTM_OUTPUT, unit)) * vector_tanh(cells);
}

VECTOR_INLINE Vector next_of_gru(const CellVectors *cell, int64_t unit, bool resets_after) {
    Vector remembered = from_state(cell, GRU_CANDIDATE, unit);
    if (resets_after)
        remembered *= vector_sigmoid(gate_sum(cell, GRU_RESET, unit));
    Vector candidate = vector_tanh(from_input(cell, GRU_CANDIDATE, unit) + remembered);
    Vector kept = vector_sigmoid(gate_sum(cell, GRU_UPDATE, unit));
    return (1 - kept) * candidate +
           kept * vector_load_up_to(cell->state + unit, cell->hidden - unit);
}

static void update(RecurrenceKind kind, const CellVectors *given) {
    CellVectors cell = *given;
    for (int64_t unit = 0; unit < cell.hidden; unit += VECTOR_LANES) {
        Vector next = kind == RECURRENCE_LSTM ? next_of_lstm(&cell, unit)
                      : kind == RECURRENCE_PLAIN
                          ? vector_tanh(gate_sum(&cell, 0, unit))
                          : next_of_gru(&cell, unit, kind == RECURRENCE_GRU_RESET_AFTER);
        vector_store_up_to(cell.state + unit, next, cell.hidden - unit);
    }
}

static void reset(const CellVectors *cell, float *result) {
    for (int64_t unit = 0; unit < cell->hidden; unit += VECTOR_LANES) {
        int64_t left = cell->hidden - unit;
        Vector gate = vector_sigmoid(gate_sum(cell, GRU_RESET, unit));
        vector_store_up_to(result + unit, gate * vector_load_up_to(cell->state + unit, left), left);
    }
}

enum { MOST_ROWS = VECTOR_REGISTERS / 8 };

VECTOR_INLINE void multiply_rows(const float *state, int rows, int64_t hidden, const float *panel,
                                 float *products, int64_t stride) {
    Vector sums[MOST_ROWS][STATE_VECTORS] = {0};
    for (int64_t k = 0; k < hidden; k++) {
        UNROLLED
        for (int64_t v = 0; v < STATE_VECTORS; v++) {
            Vector weights = vector_load(panel + (k * STATE_VECTORS + v) * VECTOR_LANES);
            UNROLLED
            for (int r = 0; r < rows; r++)
                sums[r][v] = vector_fma(vector_splat(state[r * hidden + k]), weights, sums[r][v]);
        }
    }
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < STATE_VECTORS; v++)
            vector_store(products + r * stride + v * VECTOR_LANES, sums[r][v]);
    }
}

static void multiply(const float *state, int64_t rows, int64_t hidden, const float *panel,
                     float *products, int64_t stride) {
    int64_t row = 0;
    for (; row + MOST_ROWS <= rows; row += MOST_ROWS)
        multiply_rows(state + row * hidden, MOST_ROWS, hidden, panel, products + row * stride,
                      stride);
    for (; row < rows; row++)
        multiply_rows(state + row * hidden, 1, hidden, panel, products + row * stride, stride);
}

const CellKernels KERNEL(cell_kernels) = {update, reset, multiply};
