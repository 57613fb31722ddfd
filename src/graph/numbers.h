/* Reading and writing the elements of a numeric or bool tensor of any type and alignment as
 * doubles or 64-bit integers, so that one piece of code serves every type.
 *
 * Storing a real rounds to nearest even (the 8-bit and smaller floats saturate), or truncates
 * toward zero into an integer type; storing an integer keeps its low bits. A uint64 travels as the
 * int64 with the same bits. No value makes a conversion undefined. */
#pragma once

#include "formula/number.h"
#include "graph/tensor.h"

/* The elements at start, start + step, ... */
void tensor_load_reals(const Tensor *tensor, int64_t start, int64_t step, int64_t count,
                       double *reals);
void tensor_load_integers(const Tensor *tensor, int64_t start, int64_t step, int64_t count,
                          int64_t *integers);

/* The elements from `start` on. */
void tensor_store_reals(Tensor *tensor, int64_t start, int64_t count, const double *reals);
void tensor_store_integers(Tensor *tensor, int64_t start, int64_t count, const int64_t *integers);

/* The same as reals or integers, whichever `kind` says. */
NumberKind element_number_kind(ElementType element);
void tensor_load_numbers(const Tensor *tensor, NumberKind kind, int64_t start, int64_t step,
                         int64_t count, Number *numbers);
void tensor_store_numbers(Tensor *tensor, NumberKind kind, int64_t start, int64_t count,
                          const Number *numbers);

/* How a real is stored in a float of 8 bits or fewer. The direction matters only to float8e8m0. */
typedef struct Rounding {
    bool overflows; /* to infinity or NaN, where the type has one, in place of saturating */
    enum { ROUND_NEAREST, ROUND_UP, ROUND_DOWN } direction;
} Rounding;

void tensor_store_rounded(Tensor *tensor, int64_t start, int64_t count, const double *reals,
                          Rounding rounding);

/* One element. */
double tensor_real(const Tensor *tensor, int64_t position);
int64_t tensor_integer(const Tensor *tensor, int64_t position);
void tensor_set_real(Tensor *tensor, int64_t position, double real);
void tensor_set_integer(Tensor *tensor, int64_t position, int64_t integer);

/* All elements, in a new array. */
double *tensor_reals(const Tensor *tensor, Arena *arena);
int64_t *tensor_integers(const Tensor *tensor, Arena *arena);

/* Fills `target` with the numbers of `source`, which has as many. */
void tensor_convert_into(Tensor *target, const Tensor *source, Rounding rounding);

/* A new tensor with the same numbers in another type. */
Tensor *tensor_convert(Arena *arena, const Tensor *tensor, ElementType element);

/* The range of an integer or bool type. That of uint64 is cut at INT64_MAX. */
int64_t element_lowest(ElementType element);
int64_t element_highest(ElementType element);
