#include "kernels/recurrent.h"

#include "base/integer.h"

#include <string.h>

/* The scratch holds the state's products, the reset state, and then what the products need. */
static size_t own_scratch_size(const Recurrence *r) {
    return (size_t)integer_round_up(r->batch * (recurrence_gates(r->kind) + 1) * r->hidden, 16) *
           sizeof(float);
}

static Gemm state_product(const Recurrence *r, const PackedMatrix *weights, int64_t gates,
                          const float *state, float *products) {
    return (Gemm){r->batch,
                  r->hidden,
                  gates * r->hidden,
                  {state, r->hidden, 1},
                  weights,
                  .y = {.data = products, .row_stride = recurrence_gates(r->kind) * r->hidden}};
}

static int64_t first_gates(const Recurrence *r) {
    return recurrence_gates(r->kind) - (r->kind == RECURRENCE_GRU);
}

size_t recurrence_scratch_size(const Recurrence *r, const Workers *workers) {
    Gemm first = state_product(r, r->weights, first_gates(r), NULL, NULL);
    Gemm last = state_product(r, r->last_weights, 1, NULL, NULL);
    size_t size = gemm_scratch_size(&first, workers);
    return own_scratch_size(r) + size +
           (r->kind == RECURRENCE_GRU ? gemm_scratch_size(&last, workers) : 0);
}

/* The time that a member of the batch is at; past its length, one at which its output is 0. */
static int64_t time_of(const Recurrence *r, int64_t step, int64_t member, bool *is_active) {
    int64_t length = r->lengths ? r->lengths[member] : r->steps;
    *is_active = step < length;
    return r->reverse && *is_active ? length - 1 - step : step;
}

static CellVectors cell_at(const Recurrence *r, const float *products, int64_t time,
                           int64_t member) {
    int64_t width = recurrence_gates(r->kind) * r->hidden;
    return (CellVectors){r->hidden,
                         r->inputs + (time * r->batch + member) * width,
                         products + member * width,
                         r->bias,
                         r->state + member * r->hidden,
                         r->cells ? r->cells + member * r->hidden : NULL};
}

static void multiply_reset_state(const Recurrence *r, int64_t step, float *products,
                                 const Workers *workers) {
    float *reset = products + r->batch * recurrence_gates(r->kind) * r->hidden;
    for (int64_t member = 0; member < r->batch; member++) {
        bool is_active = false;
        CellVectors cell = cell_at(r, products, time_of(r, step, member, &is_active), member);
        KERNEL_SELECT(cell_kernels, workers->isa)->reset(&cell, reset + member * r->hidden);
    }
    Gemm gemm = state_product(r, r->last_weights, 1, reset, products + first_gates(r) * r->hidden);
    gemm_run(&gemm, workers);
}

void recurrence_run(const Recurrence *r, const Workers *workers) {
    float *products = workers->scratch;
    Workers multipliers = *workers;
    multipliers.scratch = (char *)workers->scratch + own_scratch_size(r);
    Gemm gemm = state_product(r, r->weights, first_gates(r), r->state, products);
    size_t size = (size_t)r->hidden * sizeof(float);
    for (int64_t member = 0; r->lengths && member < r->batch; member++) {
        if (r->lengths[member] == 0)
            memset(r->state + member * r->hidden, 0, size);
        if (r->lengths[member] == 0 && r->cells)
            memset(r->cells + member * r->hidden, 0, size);
    }
    for (int64_t step = 0; step < r->steps; step++) {
        gemm_run(&gemm, &multipliers);
        if (r->kind == RECURRENCE_GRU)
            multiply_reset_state(r, step, products, &multipliers);
        for (int64_t member = 0; member < r->batch; member++) {
            bool is_active = false;
            int64_t time = time_of(r, step, member, &is_active);
            CellVectors cell = cell_at(r, products, time, member);
            if (is_active)
                KERNEL_SELECT(cell_kernels, workers->isa)->update(r->kind, &cell);
            float *y = r->y ? r->y + time * r->y_stride + member * r->hidden : NULL;
            if (y && is_active)
                memcpy(y, cell.state, size);
            else if (y)
                memset(y, 0, size);
        }
    }
}
