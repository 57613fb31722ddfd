/* An order of a tensor's axes, which is what a layout is. */
#pragma once

#include "index/shape.h"

/* Axis k of the reordered tensor is axis axes[k] of the original, as in Transpose's `perm`. */
typedef struct Order {
    int rank;
    int8_t axes[MAX_RANK];
} Order;

Order order_identity(int rank);
Order order_of(const int64_t *axes, int rank);

/* Axis `axis` moved to the end; with 1, from channels-first to channels-last. */
Order order_with_last(int rank, int axis);

/* `second` applied to the result of `first`, and what undoes an order. */
Order order_then(Order first, Order second);
Order order_inverse(Order order);

bool order_equal(Order a, Order b);
bool order_is_identity(Order order);

/* Whether it names each axis once. */
bool order_is_valid(Order order);

Shape order_shape(Order order, const Shape *shape);

/* Only the axes whose size is not 1. Orders that agree in this keep the elements in one order. */
Order order_without_units(Order order, const Shape *shape);

/* Stores the axes as Transpose takes them. */
void order_integers(Order order, int64_t *integers);

/* A value that is held in another order is named as "relu1@0.2.3.1", so that it can be compared
 * with the "relu1" of another model. The name may carry an order already. */
const char *order_name(Order order, const char *name, Arena *arena);

/* The name without its order, which is stored: the identity if it carries none of this rank. */
const char *order_parse_name(const char *name, int rank, Order *order, Arena *arena);

/* The name of a value of this rank once it has another shape, as "relu1@reshaped". NULL for none,
 * or one that carries an order, as the original could not be found again from it. */
const char *order_reshaped_name(const char *name, int rank, Arena *arena);

/* A name without that mark, and whether it had it. It must not carry an order. */
const char *order_parse_reshaped(const char *name, bool *is_reshaped, Arena *arena);
