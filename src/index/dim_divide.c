/* Floor division and modulo. One routine finds both, so that their forms always fit together again
 * when a later sum recombines them. */
#include "base/integer.h"
#include "index/terms.h"

enum { MAX_DIVISION_NESTING = 24 };

static Division divide(Dim a, Dim b);

bool dim_divide_exactly(Dim a, Dim b, Dim *quotient) {
    if (dim_is(b, 0))
        return false;
    Division division = terms_divide(a, b);
    if (!dim_is(division.remainder, 0))
        return false;
    *quotient = division.quotient;
    return true;
}

/* Moves the multiples of b into the quotient, those in a constant too. */
static Division take_multiples(Dim a, Dim b) {
    Division division = terms_divide(a, b);
    if (!b.terms) {
        int64_t constant = division.remainder.constant;
        division.quotient =
            dim_offset(division.quotient, integer_floor_divide(constant, b.constant));
        division.remainder.constant = integer_modulo(constant, b.constant);
    }
    return division;
}

/* Shifts the remainder into [0, b), if its range is narrow enough for that. */
static bool settle(Division *division, Dim b) {
    Dim rest = division->remainder;
    if (!b.terms && dim_lowest(rest) != INT64_MIN) {
        int64_t shift = integer_floor_divide(dim_lowest(rest), b.constant);
        if (dim_highest(rest) != INT64_MAX &&
            shift == integer_floor_divide(dim_highest(rest), b.constant)) {
            *division =
                (Division){dim_offset(division->quotient, shift), terms_add(rest, b, -shift)};
            return true;
        }
    }
    if (dim_is(rest, 0) || (dim_at_most(dim_of(0), rest) && dim_at_most(rest, dim_offset(b, -1))))
        return true;
    Dim raised = terms_add(rest, b, 1);
    if (!b.terms || !dim_at_most(rest, dim_of(-1)) || !dim_at_most(dim_of(0), raised))
        return false;
    *division = (Division){dim_offset(division->quotient, -1), raised};
    return true;
}

/* (g*x + y) / (g*c) is x / c, where 0 <= y < g. */
static bool cancel_factor(Dim a, Dim b, Dim factor, Division *result) {
    Dim rest = dim_of(0);
    if (dim_is(factor, 1) || dim_equal(factor, b) || !divisor_is_positive(a, factor) ||
        !dim_divide_exactly(b, factor, &rest))
        return false;
    Division digits = take_multiples(a, factor);
    if (dim_is(digits.quotient, 0) || !settle(&digits, factor))
        return false;
    *result = divide(digits.quotient, rest);
    result->remainder = terms_add(dim_multiply(result->remainder, factor), digits.remainder, 1);
    return true;
}

static bool cancel_common_factor(Dim a, Dim b, Division *result) {
    Symbols *symbols = terms_symbols(a, b);
    Term content = terms_content(b);
    Term shared = content;
    for (int i = 0; a.terms && i < a.terms->count; i++) {
        Term factor = term_common_factor(symbols, content, a.terms->items[i]);
        if (cancel_factor(a, b, term_dim(symbols, factor), result))
            return true;
        if (factor.coefficient > 1 || factor.monomial)
            shared = term_common_factor(symbols, shared, factor);
    }
    Dim primitive = terms_divide(b, term_dim(symbols, content)).quotient;
    return cancel_factor(a, b, term_dim(symbols, shared), result) ||
           cancel_factor(a, b, primitive, result);
}

/* x % (b*c) is the two digits (x/b) % c and x % b. */
static bool split_modulo(Dim a, Dim b, Division *result) {
    const Atom *inner = a.constant ? NULL : terms_sole_atom(a);
    Dim count = dim_of(0);
    if (!inner || inner->kind != DIM_MODULO || !divisor_is_positive(inner->a, inner->b) ||
        !dim_divide_exactly(inner->b, b, &count))
        return false;
    *result = divide(inner->a, b);
    result->quotient = divide(result->quotient, count).remainder;
    return true;
}

static Dim quotient_atom(Dim a, Dim b, bool positive) {
    Summary dividend = terms_summary(a);
    Summary summary = {.low = INT64_MIN, .high = INT64_MAX};
    summary.nominal = atom_apply(DIM_DIVIDE, dividend.nominal, dim_nominal(b));
    if (positive) {
        int64_t least = integer_max(dim_lowest(b), 1);
        int64_t most = integer_max(dim_highest(b), 1);
        if (dividend.low < 0 && dim_at_most(dim_of(0), a))
            dividend.low = 0;
        if (dividend.low != INT64_MIN)
            summary.low = integer_floor_divide(dividend.low, dividend.low < 0 ? least : most);
        if (dividend.high != INT64_MAX)
            summary.high = integer_floor_divide(dividend.high, dividend.high < 0 ? most : least);
    }
    Atom model = {.kind = DIM_DIVIDE, .a = a, .b = b, .summary = summary};
    return atom_intern(terms_symbols(a, b), model);
}

/* (x/d + y) / b is (x + d*y) / (d*b). */
static Dim merged_quotient(Dim a, Dim b) {
    for (int i = 0; a.terms && i < a.terms->count; i++) {
        const Atom *inner = term_atom(a.terms->items[i]);
        if (!inner || inner->kind != DIM_DIVIDE || a.terms->items[i].coefficient != 1 ||
            !divisor_is_positive(inner->a, inner->b))
            continue;
        Dim divisor = dim_multiply(inner->b, b);
        Dim scaled = dim_multiply(terms_add(a, inner->self, -1), inner->b);
        if (divisor.constant < INT32_MAX && scaled.constant < INT64_MAX &&
            scaled.constant > INT64_MIN)
            return divide(terms_recombine(terms_add(inner->a, scaled, 1)), divisor).quotient;
    }
    return quotient_atom(a, b, true);
}

static Division with_remainder_atom(Dim a, Dim b, Dim quotient, bool positive) {
    Summary summary = {.low = INT64_MIN, .high = INT64_MAX, .holds = HOLDS_MODULO};
    summary.nominal = atom_apply(DIM_MODULO, dim_nominal(a), dim_nominal(b));
    if (positive) {
        summary.low = 0;
        if (dim_highest(b) != INT64_MAX)
            summary.high = integer_max(dim_highest(b), 1) - 1;
        if (dim_lowest(a) >= 0)
            summary.high = integer_min(summary.high, dim_highest(a));
    }
    Atom model = {.kind = DIM_MODULO, .a = a, .b = b, .quotient = quotient, .summary = summary};
    return (Division){quotient, atom_intern(terms_symbols(a, b), model)};
}

/* For an `a` that holds no multiple of b and does not lie in [0, b). */
static Division divide_reduced(Dim a, Dim b) {
    if (!divisor_is_positive(a, b))
        return with_remainder_atom(a, b, quotient_atom(a, b, false), false);
    if (terms_symbols(a, b)->nesting > MAX_DIVISION_NESTING)
        return with_remainder_atom(a, b, quotient_atom(a, b, true), true);
    if ((a.terms ? a.terms->items[0].coefficient : a.constant) < 0) {
        /* One sign for the dividend, so that -(-T/2) and (T+1)/2 are the same. */
        Division mirror = divide(terms_add(dim_of(-1), a, -1), b);
        return (Division){terms_add(dim_of(-1), mirror.quotient, -1),
                          terms_add(dim_offset(b, -1), mirror.remainder, -1)};
    }
    Division result = {dim_of(0), a};
    if (cancel_common_factor(a, b, &result) || split_modulo(a, b, &result))
        return result;
    return with_remainder_atom(a, b, merged_quotient(a, b), true);
}

static Division divide_symbolic(Dim a, Dim b) {
    if (!b.terms && b.constant < 0) {
        Division opposite = divide(dim_scale(a, -1), dim_scale(b, -1));
        return (Division){opposite.quotient, dim_scale(opposite.remainder, -1)};
    }
    Division division = take_multiples(a, b);
    if (settle(&division, b))
        return division;
    Division rest = divide_reduced(division.remainder, b);
    return (Division){terms_add(division.quotient, rest.quotient, 1), rest.remainder};
}

static Division divide(Dim a, Dim b) {
    Symbols *symbols = terms_symbols(a, b);
    if (!symbols || dim_is(b, 0))
        return (Division){dim_of(atom_apply(DIM_DIVIDE, a.constant, b.constant)),
                          dim_of(atom_apply(DIM_MODULO, a.constant, b.constant))};
    if (dim_is(b, 1))
        return (Division){a, dim_of(0)};
    Dim key[] = {a, b};
    const Division *known = table_get(&symbols->divisions, key, sizeof key);
    if (known)
        return *known;
    symbols->nesting++;
    Division division = divide_symbolic(a, b);
    symbols->nesting--;
    *table_slot(&symbols->divisions, key, sizeof key) =
        ARENA_COPY(symbols->arena, Division, &division, 1);
    return division;
}

Dim dim_floor_divide(Dim a, Dim b) {
    return terms_recombine(divide(a, b).quotient);
}

Dim dim_ceil_divide(Dim a, Dim b) {
    if (!a.terms && !b.terms && b.constant > 0)
        return dim_of(integer_ceil_divide(a.constant, b.constant));
    return dim_scale(dim_floor_divide(dim_scale(a, -1), b), -1);
}

Dim dim_modulo(Dim a, Dim b) {
    return terms_recombine(divide(a, b).remainder);
}

static bool has_factor(Dim dim, const Atom *atom) {
    return !dim_is(terms_collect(dim, atom).quotient, 0);
}

/* m * (x%b) + m*b * (x/b) is m * x. */
static bool join_quotient(Dim *dim, const Atom *low) {
    const Atom *quotient = terms_newest_atom(low->quotient);
    if (quotient && !has_factor(*dim, quotient))
        return false;
    Division parts = terms_collect(*dim, low);
    Dim expansion = terms_add(low->a, dim_multiply(low->b, low->quotient), -1);
    Dim joined = terms_add(parts.remainder, dim_multiply(parts.quotient, expansion), 1);
    if ((quotient && has_factor(joined, quotient)) || dim_is_opaque(joined))
        return false;
    *dim = joined;
    return true;
}

/* m * (x%b) + m*b * ((x/b) % c) is m * (x % (b*c)). */
static bool join_digits(Dim *dim, const Atom *low, const Atom *high) {
    Division low_parts = terms_collect(*dim, low);
    Division high_parts = terms_collect(low_parts.remainder, high);
    if (!dim_equal(high_parts.quotient, dim_multiply(low_parts.quotient, low->b)) ||
        !divisor_is_positive(low->a, low->b) || !divisor_is_positive(high->a, high->b))
        return false;
    Dim whole = terms_recombine(terms_add(dim_multiply(high->a, low->b), low->self, 1));
    Dim modulus = dim_multiply(low->b, high->b);
    if (has_factor(whole, low) || modulus.constant == INT64_MAX)
        return false;
    Dim digits = divide(whole, modulus).remainder;
    *dim = terms_add(high_parts.remainder, dim_multiply(low_parts.quotient, digits), 1);
    return true;
}

static int find_moduli(const Terms *terms, const Atom **moduli) {
    int count = 0;
    for (int i = 0; i < terms->count; i++) {
        for (int j = 0; j < terms->items[i].monomial->degree && count < MAX_TERMS; j++) {
            const Atom *atom = terms->items[i].monomial->atoms[j];
            int seen = 0;
            while (seen < count && moduli[seen] != atom)
                seen++;
            if (atom->kind == DIM_MODULO && seen == count)
                moduli[count++] = atom;
        }
    }
    return count;
}

static bool join_any(Dim *dim) {
    const Atom *moduli[MAX_TERMS];
    int count = find_moduli(dim->terms, moduli);
    for (int i = 0; i < count; i++)
        if (join_quotient(dim, moduli[i]))
            return true;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            if (i != j && join_digits(dim, moduli[i], moduli[j]))
                return true;
    return false;
}

Dim terms_recombine(Dim dim) {
    const Terms *terms = dim.terms;
    if (!terms || !(terms->summary.holds & HOLDS_MODULO) || terms->count < 2 ||
        terms->symbols->nesting > MAX_DIVISION_NESTING)
        return dim;
    Memo *memo = terms->memo;
    if (!memo->has_recombined) {
        Dim joined = {0, terms};
        memo->has_recombined = true;
        memo->recombined = joined;
        terms->symbols->nesting++;
        if (join_any(&joined))
            memo->recombined = terms_recombine(joined);
        terms->symbols->nesting--;
    }
    return dim_offset(memo->recombined, dim.constant);
}
