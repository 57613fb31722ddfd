/* Integer arithmetic that C lacks. */
#pragma once

#include <stdint.h>

static inline int64_t integer_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t integer_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t integer_clamp(int64_t value, int64_t low, int64_t high) {
    return integer_min(integer_max(value, low), high);
}

/* The three divisions take a positive divisor. */
static inline int64_t integer_floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static inline int64_t integer_ceil_divide(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t integer_modulo(int64_t a, int64_t b) {
    return a % b < 0 ? a % b + b : a % b;
}

static inline int64_t integer_round_up(int64_t value, int64_t multiple) {
    return integer_ceil_divide(value, multiple) * multiple;
}

/* Of two numbers that are not negative. */
static inline int64_t integer_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* These two saturate, so that a size made from a file's numbers fails a limit and never wraps. */
static inline int64_t integer_add(int64_t a, int64_t b) {
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static inline int64_t integer_multiply(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return product;
}
