/* The bit patterns of the real types narrower than float. */
#pragma once

#include "graph/numbers.h"

double small_float_decode(ElementType element, unsigned bits);

/* The 16-bit types always overflow to infinity. A type without NaN stores it as zero. */
unsigned small_float_encode(ElementType element, double real, Rounding rounding);
