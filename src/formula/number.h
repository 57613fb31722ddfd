/* The forms in which elements of every numeric type are computed with. */
#pragma once

#include <stdint.h>

/* An unsigned number travels as the int64 with the same bits. */
typedef enum NumberKind { NUMBERS_REAL, NUMBERS_SIGNED, NUMBERS_UNSIGNED } NumberKind;

typedef union Number {
    double real;
    int64_t integer;
} Number;
