/* One element of a result, as a typed expression in loop variables:
 *
 *     max(sum(x[n, c, p+i-1] * w[o,c,i] where 0 <= p+i-1 < 32) + bias[o], 0)
 *
 * This is what a node's index map and formulas come to, and substituting one expression into
 * another is how nodes fuse. Expressions are simplified and interned, so equal ones are one. */
#pragma once

#include "base/table.h"
#include "export/array.h"
#include "formula/formula.h"
#include "index/index_map.h"

/* Loops below this number are the axes of the result, and those from it on reduce. */
enum { FIRST_REDUCING = MAX_RANK, MOST_LOOPS = 2 * MAX_RANK };

typedef enum ScalarKind {
    SCALAR_CONSTANT,
    SCALAR_LOAD,    /* `array` at an index for each axis, or at one position in memory */
    SCALAR_INDEX,   /* dims[0] */
    SCALAR_INSIDE,  /* 0 <= dims[0] < dims[1] */
    SCALAR_APPLY,   /* `opcode` on the operands */
    SCALAR_CONVERT, /* as a cast in C does */
    SCALAR_RESCALE, /* operand / 2^dims[0], rounded as `opcode` does: down, or halves to even */
    SCALAR_GUARD,   /* operand 1 where operand 0 holds, else operand 2; only that one is read */
    SCALAR_PICK,    /* operand 1, where the symbol dims[0] is operand 0 as an index below dims[1] */
    SCALAR_REDUCE,  /* `opcode` over operand 0 where operand 1 holds; dims are the loops' extents */
} ScalarKind;

typedef struct Scalar Scalar;
struct Scalar {
    /* What follows from the rest. */
    uint64_t loops;          /* a bit for each that it depends on */
    bool is_known;           /* it can be computed ahead for any position of those */
    const Scalar *reduction; /* the one that it holds, or NULL */
    double low, high;

    ScalarKind kind;
    ElementType element;
    FormulaOpcode opcode;
    int dim_count;
    const Scalar *operands[3]; /* NULL past the last */
    Array *array;
    double real; /* of a constant, which is exact in `integer` if it is one */
    int64_t integer;
    Dim dims[MAX_RANK];
};

typedef LIST(const Scalar *) Scalars;

typedef struct Pool {
    Arena *arena;
    Symbols *symbols;
    Table scalars;
} Pool;

const Scalar *scalar_make(Pool *pool, const Scalar *model);

const Scalar *scalar_number(Pool *pool, ElementType element, double number);
const Scalar *scalar_integer(Pool *pool, ElementType element, int64_t integer);
const Scalar *scalar_load(Pool *pool, Array *array, const Dim *index);
const Scalar *scalar_load_position(Pool *pool, Array *array, Dim position);
const Scalar *scalar_convert(Pool *pool, const Scalar *scalar, ElementType element);

/* Whether the access's domain holds. */
const Scalar *scalar_domain(Pool *pool, const Access *access);

/* The opcode computed in `element`, to which the operands are converted. */
const Scalar *scalar_apply(Pool *pool, FormulaOpcode opcode, ElementType element,
                           const Scalar *const *operands);
const Scalar *scalar_binary(Pool *pool, FormulaOpcode opcode, const Scalar *a, const Scalar *b);

/* The formula computed in `element`. */
const Scalar *scalar_of_formula(Pool *pool, const Formula *formula, ElementType element,
                                const Scalar *const *inputs);

const Scalar *scalar_reduce(Pool *pool, FormulaOpcode reducer, const Scalar *term,
                            const Scalar *domain, const Shape *extents);

/* The total of no terms. */
const Scalar *scalar_identity(Pool *pool, FormulaOpcode reducer, ElementType element);

/* The type that C computes in on operands of this one. */
ElementType element_promoted(ElementType element);

static inline bool scalar_is(const Scalar *scalar, double number) {
    return scalar->kind == SCALAR_CONSTANT && scalar->real == number;
}

static inline bool scalar_applies(const Scalar *scalar, FormulaOpcode opcode) {
    return scalar->kind == SCALAR_APPLY && scalar->opcode == opcode;
}

/* Whether every value that it can take is one of this integer type's. */
bool scalar_fits(const Scalar *scalar, ElementType element);

/* Of a load. */
Dim scalar_position(const Scalar *load);

/* Rebuilds it from the leaves up. `change` gets a copy of each part, with new operands. */
typedef const Scalar *(*ScalarChange)(Pool *pool, Scalar *part, void *user);
const Scalar *scalar_rewrite(Pool *pool, const Scalar *scalar, ScalarChange change, void *user);

/* With values[k] for loop k, where k is below `count`. */
const Scalar *scalar_substitute(Pool *pool, const Scalar *scalar, const Dim *values, int count);

/* With each load at a position in memory. */
const Scalar *scalar_by_positions(Pool *pool, const Scalar *scalar);

/* Each of its parts once, operands first. */
Scalars scalar_parts(const Scalar *scalar, Arena *arena);
Scalars scalar_loads(const Scalar *scalar, Arena *arena);

/* Stores the variable of each axis of a result. */
void pool_variables(Pool *pool, const Shape *shape, Dim *variables);
