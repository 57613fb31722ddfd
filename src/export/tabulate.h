/* Computing ahead what depends on loops but on no input: packed weights, multipliers, counts. */
#pragma once

#include "export/scalar.h"

/* How many points the loops that it depends on have. */
int64_t scalar_point_count(Pool *pool, const Scalar *scalar);

/* The same values as a constant, or as a load from a new array that holds them in the order of the
 * loops. Integers are stored in the narrowest type that holds them. The scalar must be known. */
const Scalar *scalar_tabulate(Pool *pool, const Scalar *scalar);

/* The least and greatest value of a known scalar; NaN if it is ever that. */
void scalar_extremes(Pool *pool, const Scalar *scalar, double *least, double *greatest);

/* At how many points of the reducing loops the domain holds. No bound may hold two of them. */
const Scalar *scalar_count(Pool *pool, const Scalar *domain, const Shape *extents,
                           ElementType element);

/* Appends the conditions that a domain joins. */
void scalar_conditions(const Scalar *domain, Scalars *conditions, Arena *arena);
