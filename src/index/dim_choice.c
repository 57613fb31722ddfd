/* The Dims that equal one of their two operands: minimum, maximum and broadcast. */
#include "index/terms.h"

enum { MAX_BROADCAST_OPERANDS = 16 };

/* A fixed order for the operands of a symmetric operation, with a constant last. */
static bool precedes(Dim a, Dim b) {
    if (a.terms == b.terms)
        return a.constant < b.constant;
    return !b.terms || (a.terms && a.terms->id < b.terms->id);
}

static Dim choice_atom(DimKind kind, Dim a, Dim b) {
    Summary first = terms_summary(a);
    Summary second = terms_summary(b);
    Summary summary = {
        .low = atom_apply(kind == DIM_MAX ? DIM_MAX : DIM_MIN, first.low, second.low),
        .high = atom_apply(kind == DIM_MIN ? DIM_MIN : DIM_MAX, first.high, second.high),
        .nominal = atom_apply(kind, first.nominal, second.nominal)};
    return atom_intern(terms_symbols(a, b),
                       (Atom){.kind = kind, .a = a, .b = b, .summary = summary});
}

static bool wins(DimKind kind, Dim a, Dim b) {
    return kind == DIM_MIN ? dim_at_most(a, b) : dim_at_most(b, a);
}

static Dim extreme(DimKind kind, Dim a, Dim b);

/* min(min(x, y), b) is min(x, b) where b <= y. */
static bool replace_inner_operand(DimKind kind, Dim a, Dim b, Dim *result) {
    const Atom *inner = terms_sole_atom(a);
    if (!inner || inner->kind != kind)
        return false;
    Dim operands[] = {dim_offset(inner->a, a.constant), dim_offset(inner->b, a.constant)};
    for (int i = 0; i < 2; i++) {
        if (wins(kind, b, operands[i])) {
            *result = extreme(kind, operands[1 - i], b);
            return true;
        }
    }
    return false;
}

static bool is_modest(int64_t value) {
    return value > INT32_MIN && value < INT32_MAX;
}

static Dim extreme(DimKind kind, Dim a, Dim b) {
    if (precedes(b, a))
        return extreme(kind, b, a);
    if (wins(kind, b, a))
        return b;
    if (wins(kind, a, b))
        return a;
    Dim result = a;
    if (replace_inner_operand(kind, a, b, &result) || replace_inner_operand(kind, b, a, &result))
        return result;
    /* The constant moves out, so that min(T + 1, 9) and min(T, 8) + 1 are the same. */
    int64_t shift = is_modest(a.constant) && is_modest(b.constant) ? a.constant : 0;
    return dim_offset(choice_atom(kind, dim_offset(a, -shift), dim_offset(b, -shift)), shift);
}

Dim dim_min(Dim a, Dim b) {
    return extreme(DIM_MIN, a, b);
}

Dim dim_max(Dim a, Dim b) {
    return extreme(DIM_MAX, a, b);
}

/* For a Dim that is 1: each size in a product is then 1 too. */
static Dim value_where_one(void *user, Dim variable) {
    const Dim *one = user;
    if (one->terms == variable.terms)
        return dim_offset(dim_scale(dim_of(one->constant), -1), 1);
    const Atom *atom = terms_sole_atom(variable);
    bool is_factor =
        !one->constant && atom->kind == DIM_SIZE && dim_is(terms_collect(*one, atom).remainder, 0);
    return is_factor ? dim_of(1) : variable;
}

static bool is_plain_size(Dim dim) {
    const Atom *atom = terms_sole_atom(dim);
    return atom && !dim.constant && atom->kind == DIM_SIZE;
}

/* Whether `a` is 1 wherever `b` is, which makes b their broadcast. */
static bool yields_to(Dim a, Dim b) {
    if (is_plain_size(a) && is_plain_size(b))
        return dim_equal(a, b);
    if (dim_equal(a, b) || dim_is(dim_substitute(a, value_where_one, &b), 1))
        return true;
    const Atom *atom = terms_sole_atom(a);
    if (!atom || (atom->kind != DIM_MIN && atom->kind != DIM_MAX))
        return false;
    Dim operands[] = {dim_offset(atom->a, a.constant), dim_offset(atom->b, a.constant)};
    for (int i = 0; i < 2; i++)
        if (wins(atom->kind, dim_of(1), operands[1 - i]) && yields_to(operands[i], b))
            return true;
    return false;
}

typedef struct Operands {
    int count;
    Dim items[MAX_BROADCAST_OPERANDS];
} Operands;

/* Keeps the operands sorted, without those that yield to another. False if there are too many. */
static bool gather_operands(Operands *operands, Dim dim) {
    const Atom *atom = dim.constant ? NULL : terms_sole_atom(dim);
    if (atom && atom->kind == DIM_BROADCAST)
        return gather_operands(operands, atom->a) && gather_operands(operands, atom->b);
    for (int i = 0; i < operands->count; i++) {
        Dim other = operands->items[i];
        if (yields_to(dim, other) && !(precedes(dim, other) && yields_to(other, dim)))
            return true;
    }
    int kept = 0;
    for (int i = 0; i < operands->count; i++)
        if (!yields_to(operands->items[i], dim))
            operands->items[kept++] = operands->items[i];
    if (kept == MAX_BROADCAST_OPERANDS)
        return false;
    operands->count = kept + 1;
    for (; kept > 0 && precedes(dim, operands->items[kept - 1]); kept--)
        operands->items[kept] = operands->items[kept - 1];
    operands->items[kept] = dim;
    return true;
}

Dim dim_broadcast(Dim a, Dim b) {
    if (dim_equal(a, b) || dim_is(b, 1))
        return a;
    if (dim_is(a, 1))
        return b;
    if (!a.terms || !b.terms)
        return a.terms ? b : a;
    if (dim_compare_equal(a, dim_of(1)) == TRUTH_NO || dim_compare_equal(a, b) == TRUTH_YES)
        return a;
    if (dim_compare_equal(b, dim_of(1)) == TRUTH_NO)
        return b;
    Operands operands = {0};
    if (!gather_operands(&operands, a) || !gather_operands(&operands, b))
        return dim_loops(a) | dim_loops(b) ? choice_atom(DIM_BROADCAST, a, b)
                                           : dim_fresh_size(a.terms->symbols);
    Dim result = operands.items[0];
    for (int i = 1; i < operands.count; i++)
        result = choice_atom(DIM_BROADCAST, result, operands.items[i]);
    return result;
}
