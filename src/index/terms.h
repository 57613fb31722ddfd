/* The inside of a Dim: interned atoms, their products and sums of those. Only src/index uses it.
 * The arithmetic here is that of plain polynomials and looks inside no atom. */
#pragma once

#include "base/limits.h"
#include "base/table.h"
#include "index/dim.h"

enum { NOMINAL_SIZE = 64 };

struct Symbols {
    Arena *arena;
    Table names, atoms, monomials, terms, lookups, divisions;
    uint32_t next_id;
    int nesting; /* of rewrites that could lead back to themselves */
};

enum {
    HOLDS_SYMBOL = 1,
    HOLDS_INTEGER = 2, /* which, unlike a size, may be near the limits of int64_t */
    HOLDS_MODULO = 4,
    HOLDS_LOST_LOOPS = 8,
};

/* What is known of an atom, a product or a sum without looking into it. */
typedef struct Summary {
    int64_t low, high; /* INT64_MIN and INT64_MAX stand for no bound */
    int64_t nominal;
    uint64_t loops;
    int weight; /* the size of its tree */
    unsigned holds;
} Summary;

typedef struct Lookup {
    const int64_t *entries;
    int64_t count, low, high;
} Lookup;

typedef struct Atom {
    DimKind kind;
    uint32_t id; /* greater than that of every atom inside it */
    Dim a, b;
    int loop;
    const char *name;
    const Lookup *lookup;
    Dim quotient; /* of a modulo: a / b */
    Dim self;
    Summary summary;
} Atom;

typedef struct Monomial {
    uint32_t id;
    int degree;
    Summary summary;
    const Atom *atoms[]; /* by rising id */
} Monomial;

typedef struct Term {
    int64_t coefficient;
    const Monomial *monomial; /* NULL stands for 1, but never inside Terms */
} Term;

/* Answers that are costly to find, kept with the terms that they are about. */
typedef struct Memo {
    int64_t proven, unproven; /* constants with which the sum was, and was not, shown >= 0 */
    bool has_proven, has_unproven, has_recombined;
    Dim recombined;
} Memo;

typedef struct Terms {
    Symbols *symbols;
    uint32_t id;
    int count;
    Summary summary;
    Memo *memo;
    Term items[]; /* by rising id of the monomial */
} Terms;

/* A polynomial being built. */
typedef struct Sum {
    Symbols *symbols;
    int64_t constant;
    uint64_t loops;
    bool overflowed;
    int count;
    Term items[MAX_TERMS];
} Sum;

/* Sets it to 0, without the time that clearing its items would take. */
static inline void sum_start(Sum *sum, Symbols *symbols) {
    sum->symbols = symbols;
    sum->constant = 0;
    sum->loops = 0;
    sum->overflowed = false;
    sum->count = 0;
}

void sum_add_term(Sum *sum, Term term);
void sum_add(Sum *sum, Dim dim, int64_t factor);
Dim sum_finish(const Sum *sum);

/* The Symbols of whichever is symbolic, or NULL. */
Symbols *terms_symbols(Dim a, Dim b);
Summary terms_summary(Dim dim);

/* a + factor * b */
Dim terms_add(Dim a, Dim b, int64_t factor);
Dim term_dim(Symbols *symbols, Term term);

/* The greatest term that divides both, and the one that divides every term of a symbolic Dim. */
Term term_common_factor(Symbols *symbols, Term a, Term b);
Term terms_content(Dim dim);

/* a = quotient * b + remainder, moving into the quotient only what leaves fewer terms behind. */
typedef struct Division {
    Dim quotient, remainder;
} Division;
Division terms_divide(Dim a, Dim b);

/* dim = quotient * atom + remainder, where the atom is no factor of the remainder's terms. */
Division terms_collect(Dim dim, const Atom *atom);

/* The atom that the Dim is, apart from its constant, or NULL. */
const Atom *terms_sole_atom(Dim dim);

/* The atom that a term is a multiple of, or NULL if it is a product. */
const Atom *term_atom(Term term);

/* The factor with the greatest id, or NULL for a constant. */
const Atom *terms_newest_atom(Dim dim);

/* The atom with the model's kind, operands, loop and look-up. The model gives the range and the
 * nominal value. Sizes, integers and opaque atoms are new each time. */
Dim atom_intern(Symbols *symbols, Atom model);

/* Stands for something over these loops that is too large to keep. */
Dim atom_opaque(Symbols *symbols, uint64_t loops);

/* The arithmetic of an atom with two operands. */
int64_t atom_apply(DimKind kind, int64_t a, int64_t b);

/* Joins remainders with their quotients: 4*(x/4) + x%4 is x. In dim_divide.c. */
Dim terms_recombine(Dim dim);

/* Whether the divisor of a division or modulo is known to be positive. In dim_compare.c. */
bool divisor_is_positive(Dim dividend, Dim divisor);
