/* What the tests of kernels share: random trials on every instruction set, with and without
 * threads, on buffers that end at an unreadable page. */
#pragma once

#include "base/random.h"
#include "kernels/tail.h"
#include "support/testing.h"

typedef struct Trial {
    Arena *arena; /* emptied after each trial */
    Random random;
    Workers workers;
} Trial;

/* Runs `count` trials on each supported instruction set, or on the one that GIMBAL_ISA names. */
void trial_repeat(Arena *arena, int count, void (*run)(Trial *trial));

int64_t trial_between(Trial *trial, int64_t low, int64_t high);
bool trial_one_in(Trial *trial, int odds);

/* Random bytes. Touching the byte after the last one crashes. */
void *trial_bytes(Trial *trial, int64_t count);

/* The same with floats between -1 and 1. */
float *trial_floats(Trial *trial, int64_t count);

/* Row-major or column-major, maybe with gaps. */
Matrix trial_matrix(Trial *trial, int64_t rows, int64_t columns);

void trial_give_scratch(Trial *trial, size_t size);

/* Parses a formula whose inputs are the letters of `names`. */
Formula trial_formula(const char *text, const char *names, Arena *arena);

/* A destination with gaps between its rows and a random tail, and what it must come to hold. */
typedef struct TrialResult {
    Destination y;
    Formula formula;
    int64_t rows, columns;
    float gap;
} TrialResult;

TrialResult trial_result(Trial *trial, int64_t rows, int64_t columns);

/* Checks one element, given the contraction's exact sum. After the last column of a row it also
 * checks that the gap is untouched. */
void trial_check(const TrialResult *result, int64_t row, int64_t column, double sum,
                 double tolerance);

/* Equal infinities, and two NaNs, are close. */
void trial_assert_close(double actual, double expected, double tolerance);

static inline double matrix_at(Matrix matrix, int64_t row, int64_t column) {
    return *matrix_from(matrix, row, column).data;
}

double trial_evaluate(const Formula *formula, const double *inputs);
