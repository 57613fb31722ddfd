#include "kernels/recurrent.h"

#include "base/integer.h"
#include "kernels/share.h"

#include <string.h>

static int64_t panel_width(Isa isa) {
    return (int64_t)STATE_VECTORS * isa_lanes(isa);
}

const StateWeights *recurrence_pack(Matrix matrix, int64_t hidden, int64_t columns, Isa isa,
                                    Arena *arena) {
    int64_t width = panel_width(isa), panels = integer_ceil_divide(columns, width);
    float *data = ARENA_ARRAY(arena, float, panels *hidden *width);
    for (int64_t first = 0; first < columns; first += width)
        matrix_copy(isa, matrix_from(matrix, 0, first), hidden, integer_min(width, columns - first),
                    data + first * hidden, width);
    return ARENA_COPY(arena, StateWeights, (&(StateWeights){data, panels}), 1);
}

/* Of a row of products, with room for a last panel's padding. */
static int64_t products_stride(const Recurrence *r, Isa isa) {
    return integer_round_up(recurrence_gates(r->kind) * r->hidden, panel_width(isa)) +
           panel_width(isa);
}

/* The scratch holds the state's products and then the reset state. */
size_t recurrence_scratch_size(const Recurrence *r, Isa isa) {
    return (size_t)(r->batch * (products_stride(r, isa) + r->hidden)) * sizeof(float);
}

typedef struct Product {
    const Recurrence *recurrence;
    const StateWeights *weights;
    const float *state;
    float *products;
    bool goes_back;
} Product;

static void multiply_panels(const void *argument, Share share, const Workers *workers) {
    const Product *p = argument;
    const Recurrence *r = p->recurrence;
    for (int64_t i = share.begin; i < share.end; i++) {
        int64_t first =
            (p->goes_back ? share.begin + share.end - 1 - i : i) * panel_width(workers->isa);
        KERNEL_SELECT(cell_kernels, workers->isa)
            ->multiply(p->state, r->batch, r->hidden, p->weights->data + first * r->hidden,
                       p->products + first, products_stride(r, workers->isa));
    }
}

/* Every other step goes through the panels backwards, and so begins with those that are still in
 * the cache. Threads meet at each step, which only large weights repay. */
static void multiply_state(const Recurrence *r, int64_t step, const StateWeights *weights,
                           const float *state, float *products, const Workers *workers) {
    enum { WEIGHTS_PER_ELEMENT = 8 };
    int64_t work = r->batch * r->hidden * weights->panels * panel_width(workers->isa);
    share_out(workers, weights->panels, work / WEIGHTS_PER_ELEMENT, multiply_panels,
              &(Product){r, weights, state, products, step % 2 == 1});
}

/* The time that a member of the batch is at; past its length, one at which its output is 0. */
static int64_t time_of(const Recurrence *r, int64_t step, int64_t member, bool *is_active) {
    int64_t length = r->lengths ? r->lengths[member] : r->steps;
    *is_active = step < length;
    return r->reverse && *is_active ? length - 1 - step : step;
}

static CellVectors cell_at(const Recurrence *r, int64_t time, int64_t member,
                           const Workers *workers) {
    int64_t width = recurrence_gates(r->kind) * r->hidden;
    return (CellVectors){r->hidden,
                         r->inputs + (time * r->batch + member) * width,
                         (float *)workers->scratch + member * products_stride(r, workers->isa),
                         r->bias,
                         r->state + member * r->hidden,
                         r->cells ? r->cells + member * r->hidden : NULL};
}

static void multiply_reset_state(const Recurrence *r, int64_t step, const Workers *workers) {
    float *products = workers->scratch,
          *reset = products + r->batch * products_stride(r, workers->isa);
    for (int64_t member = 0; member < r->batch; member++) {
        bool is_active = false;
        CellVectors cell = cell_at(r, time_of(r, step, member, &is_active), member, workers);
        KERNEL_SELECT(cell_kernels, workers->isa)->reset(&cell, reset + member * r->hidden);
    }
    multiply_state(r, step, r->last_weights, reset, products + 2 * r->hidden, workers);
}

void recurrence_run(const Recurrence *r, const Workers *workers) {
    size_t size = (size_t)r->hidden * sizeof(float);
    for (int64_t member = 0; r->lengths && member < r->batch; member++) {
        if (r->lengths[member] == 0)
            memset(r->state + member * r->hidden, 0, size);
        if (r->lengths[member] == 0 && r->cells)
            memset(r->cells + member * r->hidden, 0, size);
    }
    for (int64_t step = 0; step < r->steps; step++) {
        multiply_state(r, step, r->weights, r->state, workers->scratch, workers);
        if (r->kind == RECURRENCE_GRU)
            multiply_reset_state(r, step, workers);
        for (int64_t member = 0; member < r->batch; member++) {
            bool is_active = false;
            int64_t time = time_of(r, step, member, &is_active);
            CellVectors cell = cell_at(r, time, member, workers);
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
