/* Symbolic integers: sizes, the contents of shape tensors, and the indices in an index map.
 *
 * A Dim is an integer polynomial over atoms. An atom is a size symbol (never negative, possibly
 * 0), a loop variable (from 0 up to its extent), an unknown integer, or a floor division, modulo,
 * minimum, maximum, broadcast or table look-up of other Dims. Every operation simplifies, using
 * the ranges of the atoms, and interns its result, so equal forms compare in constant time.
 *
 * A symbolic Dim knows its Symbols, so arithmetic takes no context. Arithmetic on constants
 * allocates nothing and saturates; arithmetic on symbolic Dims may add to their Symbols, which one
 * thread uses at a time. A result too large to be worth keeping becomes an opaque atom. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct Symbols Symbols;

/* `constant` plus the symbolic terms. A zeroed Dim is 0. */
typedef struct Dim {
    int64_t constant;
    const struct Terms *terms; /* NULL for a constant */
} Dim;

/* What holds for every value of the symbols. */
typedef enum Truth { TRUTH_UNKNOWN, TRUTH_NO, TRUTH_YES } Truth;

Symbols *symbols_create(Arena *arena);

static inline Dim dim_of(int64_t constant) {
    return (Dim){constant, NULL};
}

static inline bool dim_is_constant(Dim dim) {
    return !dim.terms;
}

static inline bool dim_is(Dim dim, int64_t constant) {
    return !dim.terms && dim.constant == constant;
}

/* The same form. False does not mean different: ask dim_compare_equal for that. */
static inline bool dim_equal(Dim a, Dim b) {
    return a.constant == b.constant && a.terms == b.terms;
}

/* The size with this name; the same name gives the same symbol. */
Dim dim_symbol(Symbols *symbols, const char *name);

/* A size, or an integer of either sign, that equals nothing else. */
Dim dim_fresh_size(Symbols *symbols);
Dim dim_fresh_integer(Symbols *symbols);

/* The variable of loop number `loop`, in [0, extent). It is the constant 0 if the extent is 1. */
Dim dim_loop(Symbols *symbols, int loop, Dim extent);

Dim dim_add(Dim a, Dim b);
Dim dim_subtract(Dim a, Dim b);
Dim dim_multiply(Dim a, Dim b);
Dim dim_offset(Dim a, int64_t addend);
Dim dim_scale(Dim a, int64_t factor);
Dim dim_min(Dim a, Dim b);
Dim dim_max(Dim a, Dim b);

/* Division rounds as named, and the modulo has the divisor's sign. Results hold wherever the
 * divisor is not 0, so (N*T*4) / (N*4) is T. Dividing by the constant 0 gives 0. A symbolic
 * divisor of a Dim that holds loops is taken to be a size. */
Dim dim_floor_divide(Dim a, Dim b);
Dim dim_ceil_divide(Dim a, Dim b);
Dim dim_modulo(Dim a, Dim b);

/* The size that two sizes broadcast to, given that they do: b where a is 1, else a. */
Dim dim_broadcast(Dim a, Dim b);

/* entries[index], with the index clamped; the entries are copied.
 * Evenly spaced runs become plain arithmetic, which holds only for an index in range. */
Dim dim_table(const int64_t *entries, int64_t count, Dim index);

Truth dim_compare_equal(Dim a, Dim b);
Truth dim_compare_less(Dim a, Dim b);

/* Whether a = b is proven, whatever their forms. */
static inline bool dim_same(Dim a, Dim b) {
    return dim_compare_equal(a, b) == TRUTH_YES;
}

/* Whether a <= b is proven. */
bool dim_at_most(Dim a, Dim b);

/* Whether `a` is proven to be `b` times a polynomial, which is then stored in `quotient`. */
bool dim_divide_exactly(Dim a, Dim b, Dim *quotient);

/* Bounds that always hold; INT64_MIN or INT64_MAX where there is none. */
int64_t dim_lowest(Dim dim);
int64_t dim_highest(Dim dim);

/* What stands in for a symbol or loop variable, which is passed as a Dim of its own. Returning
 * it unchanged keeps it. */
typedef Dim (*DimReplacer)(void *user, Dim variable);
Dim dim_substitute(Dim dim, DimReplacer replace, void *user);

/* The Dim with values[k] in place of loop k. A value must lie in its loop's range wherever the
 * result is used. */
Dim dim_substitute_loops(Dim dim, const Dim *values);

/* The value, with loop k at positions[k], of a Dim that holds no symbol. It only reads, so many
 * threads may call it at once. */
int64_t dim_evaluate(Dim dim, const int64_t *positions);

/* Whether it holds a size symbol, an unknown integer or an opaque atom, in a loop's extent too. */
bool dim_has_symbols(Dim dim);

/* Whether a part that depends on loops grew too large to keep, so that its meaning is lost. */
bool dim_is_opaque(Dim dim);

/* How many atoms it holds, nested ones included. */
int dim_weight(Dim dim);

typedef enum DimKind {
    DIM_CONSTANT,
    DIM_SIZE,
    DIM_INTEGER,
    DIM_OPAQUE,
    DIM_LOOP,  /* a is its extent */
    DIM_TABLE, /* entries[a] */
    DIM_ADD,   /* this and the rest combine a and b */
    DIM_MULTIPLY,
    DIM_DIVIDE,
    DIM_MODULO,
    DIM_MIN,
    DIM_MAX,
    DIM_BROADCAST,
} DimKind;

/* The outermost operation of a Dim, for spelling it in another language. A constant operand of a
 * sum or product is b. */
typedef struct DimNode {
    DimKind kind;
    Dim a, b;
    const int64_t *entries;
    int64_t entry_count;
} DimNode;

DimNode dim_node(Dim dim);

/* For a Dim that is one named symbol, its name; else NULL. */
const char *dim_name(Dim dim);

/* For a Dim that is one loop variable, the loop's number; else -1. */
int dim_loop_number(Dim dim);

/* The loops that the Dim depends on, a bit for each. */
uint64_t dim_loops(Dim dim);

/* The value with each size symbol at a typical size, for comparing costs. */
int64_t dim_nominal(Dim dim);

/* Such as "2*batch + 1". Names are made printable, and in a formula those that look like one are
 * quoted. */
const char *dim_text(Dim dim, Arena *arena);
