#include "kernels/recurrent.h"
#include "kernels/trial.h"

enum { MOST_HIDDEN = 40 };

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* One member of the batch, by ONNX's equations. */
typedef struct Member {
    const Recurrence *r;
    Matrix weights;
    const float *inputs;
    double state[MOST_HIDDEN], cells[MOST_HIDDEN];
} Member;

static double from_state(const Member *member, const double *state, int64_t gate, int64_t unit) {
    int64_t column = gate * member->r->hidden + unit;
    double sum = member->r->bias[column];
    for (int64_t k = 0; k < member->r->hidden; k++)
        sum += state[k] * matrix_at(member->weights, k, column);
    return sum;
}

static double gate_sum(const Member *member, int64_t gate, int64_t unit) {
    return member->inputs[gate * member->r->hidden + unit] +
           from_state(member, member->state, gate, unit);
}

static double next_of_gru(const Member *member, int64_t unit) {
    double reset[MOST_HIDDEN], kept = sigmoid(gate_sum(member, 0, unit));
    for (int64_t k = 0; k < member->r->hidden; k++)
        reset[k] = sigmoid(gate_sum(member, 1, k)) * member->state[k];
    double remembered =
        member->r->kind == RECURRENCE_GRU
            ? from_state(member, reset, 2, unit)
            : sigmoid(gate_sum(member, 1, unit)) * from_state(member, member->state, 2, unit);
    return (1 - kept) * tanh(member->inputs[2 * member->r->hidden + unit] + remembered) +
           kept * member->state[unit];
}

static void advance(Member *member) {
    Member before = *member;
    for (int64_t unit = 0; unit < member->r->hidden; unit++) {
        if (member->r->kind == RECURRENCE_LSTM) {
            member->cells[unit] =
                sigmoid(gate_sum(&before, 2, unit)) * before.cells[unit] +
                sigmoid(gate_sum(&before, 0, unit)) * tanh(gate_sum(&before, 3, unit));
            member->state[unit] = sigmoid(gate_sum(&before, 1, unit)) * tanh(member->cells[unit]);
        } else {
            member->state[unit] = member->r->kind == RECURRENCE_PLAIN
                                      ? tanh(gate_sum(&before, 0, unit))
                                      : next_of_gru(&before, unit);
        }
    }
}

static void random_recurrence(Trial *trial) {
    RecurrenceKind kind = (RecurrenceKind)trial_between(trial, 0, RECURRENCE_LSTM);
    int64_t steps = trial_between(trial, 1, 3), batch = trial_between(trial, 1, 5);
    int64_t hidden = trial_between(trial, 1, MOST_HIDDEN), width = recurrence_gates(kind) * hidden;
    int64_t first = width - (kind == RECURRENCE_GRU ? hidden : 0);
    Matrix weights = trial_matrix(trial, hidden, width);
    Isa isa = trial->workers.isa;
    Recurrence r = {kind,
                    steps,
                    batch,
                    hidden,
                    trial_one_in(trial, 2),
                    NULL,
                    trial_floats(trial, steps * batch * width),
                    recurrence_pack(weights, hidden, first, isa, trial->arena),
                    first < width ? recurrence_pack(matrix_from(weights, 0, first), hidden, hidden,
                                                    isa, trial->arena)
                                  : NULL,
                    trial_floats(trial, width),
                    trial_floats(trial, batch * hidden),
                    trial_floats(trial, batch * hidden),
                    trial_floats(trial, steps * batch * hidden),
                    batch * hidden};
    int64_t chosen = trial_between(trial, 0, batch - 1);
    Member member = {.r = &r, .weights = weights};
    for (int64_t unit = 0; unit < hidden; unit++) {
        member.state[unit] = r.state[chosen * hidden + unit];
        member.cells[unit] = r.cells[chosen * hidden + unit];
    }
    trial_give_scratch(trial, recurrence_scratch_size(&r, isa));
    recurrence_run(&r, &trial->workers);
    for (int64_t step = 0; step < steps; step++) {
        int64_t row = (r.reverse ? steps - 1 - step : step) * batch + chosen;
        member.inputs = r.inputs + row * width;
        advance(&member);
        for (int64_t unit = 0; unit < hidden; unit++)
            trial_assert_close(r.y[row * hidden + unit], member.state[unit], 2e-5);
    }
}

static void test_random_recurrences(void **state) {
    trial_repeat(*state, 24, random_recurrence);
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(test_random_recurrences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
