/* Proves inequalities by replacing the outermost atom with a bound on it, again and again, until
 * the ranges of what is left settle the question. */
#include "base/integer.h"
#include "index/terms.h"

enum { PROOF_STEPS = 160, MAX_FACTS = 8 };

/* No sum of sizes comes near this, so a Slice's "to the end" exceeds them all. */
static const int64_t beyond_any_size = INT64_MAX / 2;

typedef struct Proof {
    int steps_left;
    int fact_count;
    Dim facts[MAX_FACTS]; /* positive, though their form does not show it, as with W - 2 */
} Proof;

static bool prove(Proof *proof, Dim dim);

static Dim negated(Dim dim) {
    return dim_scale(dim, -1);
}

static bool has_positive_divisor(const Atom *atom) {
    return (atom->kind == DIM_DIVIDE || atom->kind == DIM_MODULO) &&
           divisor_is_positive(atom->a, atom->b);
}

/* A loop that has a position has a positive extent. */
static void note_fact(Proof *proof, const Atom *atom) {
    if (atom->kind != DIM_LOOP && !has_positive_divisor(atom))
        return;
    Dim fact = atom->kind == DIM_LOOP ? atom->a : atom->b;
    for (int i = 0; i < proof->fact_count; i++)
        if (dim_equal(proof->facts[i], fact))
            return;
    if (fact.terms && proof->fact_count < MAX_FACTS)
        proof->facts[proof->fact_count++] = fact;
}

static void note_facts(Proof *proof, const Terms *terms) {
    for (int i = 0; i < terms->count; i++)
        for (int j = 0; j < terms->items[i].monomial->degree; j++)
            note_fact(proof, terms->items[i].monomial->atoms[j]);
}

static bool follows_from_facts(Proof *proof, Dim dim) {
    for (int i = 0; i < proof->fact_count; i++) {
        Dim fact = proof->facts[i];
        Dim quotient = dim_of(0);
        if (dim.terms == fact.terms && dim.constant >= integer_add(fact.constant, -1))
            return true;
        if (dim_lowest(fact) < 0 && dim_divide_exactly(dim, fact, &quotient) &&
            prove(proof, quotient))
            return true;
    }
    return false;
}

static bool prove_at(Proof *proof, Division parts, Dim value) {
    return prove(proof, terms_add(parts.remainder, dim_multiply(parts.quotient, value), 1));
}

/* b * (a/b) lies in [a - b + 1, a], and an integer is >= 0 once b times it is > -b. */
static bool prove_division(Proof *proof, const Atom *atom, Division parts, bool rising) {
    Dim slack = dim_offset(atom->b, -1);
    parts.remainder = terms_add(dim_multiply(parts.remainder, atom->b), slack, 1);
    return prove_at(proof, parts, rising ? terms_add(atom->a, slack, -1) : atom->a);
}

/* With the atom at its worst: its least if the whole rises with it, else its greatest. */
static bool prove_monotonic(Proof *proof, const Atom *atom, Division parts, bool rising) {
    int64_t bound = rising ? atom->summary.low : atom->summary.high;
    if (atom->kind == DIM_LOOP && !rising)
        return prove_at(proof, parts, dim_offset(atom->a, -1));
    if (bound != INT64_MIN && bound != INT64_MAX && prove_at(proof, parts, dim_of(bound)))
        return true;
    if (atom->kind == (rising ? DIM_MAX : DIM_MIN))
        return prove_at(proof, parts, atom->a) || prove_at(proof, parts, atom->b);
    if (!has_positive_divisor(atom))
        return false;
    if (atom->kind == DIM_DIVIDE)
        return prove_division(proof, atom, parts, rising);
    return !rising && atom->b.terms && prove_at(proof, parts, dim_offset(atom->b, -1));
}

/* A product of two sums can have so large a constant too, but then also a large coefficient. */
static bool exceeds_any_size(Dim dim, Summary summary) {
    if (dim.constant <= beyond_any_size || summary.holds & HOLDS_INTEGER)
        return false;
    for (int i = 0; dim.terms && i < dim.terms->count; i++)
        if (dim.terms->items[i].coefficient >= INT32_MAX ||
            dim.terms->items[i].coefficient <= -INT32_MAX)
            return false;
    return true;
}

/* That dim >= 0. */
static bool prove(Proof *proof, Dim dim) {
    Summary summary = terms_summary(dim);
    if (summary.low >= 0 || exceeds_any_size(dim, summary))
        return true;
    if (summary.high < 0 || proof->steps_left-- <= 0)
        return false;
    note_facts(proof, dim.terms);
    if (follows_from_facts(proof, dim))
        return true;
    const Atom *atom = terms_newest_atom(dim);
    Division parts = terms_collect(dim, atom);
    bool rising = prove(proof, parts.quotient);
    if ((rising || prove(proof, negated(parts.quotient))) &&
        prove_monotonic(proof, atom, parts, rising))
        return true;
    if (atom->kind == DIM_MODULO)
        return prove_at(proof, parts,
                        terms_add(atom->a, dim_multiply(atom->b, atom->quotient), -1));
    bool is_choice = atom->kind == DIM_MIN || atom->kind == DIM_MAX || atom->kind == DIM_BROADCAST;
    return is_choice && prove_at(proof, parts, atom->a) && prove_at(proof, parts, atom->b);
}

static bool is_never_negative(Dim dim) {
    if (!dim.terms)
        return dim.constant >= 0;
    Memo *memo = dim.terms->memo;
    if (memo->has_proven && dim.constant >= memo->proven)
        return true;
    if (memo->has_unproven && dim.constant <= memo->unproven)
        return false;
    Proof proof = {.steps_left = PROOF_STEPS};
    bool holds = prove(&proof, dim);
    *(holds ? &memo->proven : &memo->unproven) = dim.constant;
    *(holds ? &memo->has_proven : &memo->has_unproven) = true;
    return holds;
}

bool divisor_is_positive(Dim dividend, Dim divisor) {
    bool is_size = divisor.terms && !dim_loops(divisor) && dim_loops(dividend);
    return is_size || is_never_negative(divisor);
}

bool dim_at_most(Dim a, Dim b) {
    if (a.terms == b.terms)
        return a.constant <= b.constant;
    return dim_is(b, INT64_MAX) || dim_is(a, INT64_MIN) || is_never_negative(dim_subtract(b, a));
}

Truth dim_compare_less(Dim a, Dim b) {
    if (dim_at_most(b, a))
        return TRUTH_NO;
    return a.terms == b.terms || is_never_negative(dim_offset(dim_subtract(b, a), -1))
               ? TRUTH_YES
               : TRUTH_UNKNOWN;
}

Truth dim_compare_equal(Dim a, Dim b) {
    if (a.terms == b.terms)
        return a.constant == b.constant ? TRUTH_YES : TRUTH_NO;
    Dim difference = dim_subtract(a, b);
    if (!difference.terms)
        return difference.constant ? TRUTH_NO : TRUTH_YES;
    if (difference.constant % terms_content((Dim){0, difference.terms}).coefficient)
        return TRUTH_NO;
    Dim opposite = negated(difference);
    if (is_never_negative(dim_offset(difference, -1)) ||
        is_never_negative(dim_offset(opposite, -1)))
        return TRUTH_NO;
    return is_never_negative(difference) && is_never_negative(opposite) ? TRUTH_YES : TRUTH_UNKNOWN;
}

int64_t dim_lowest(Dim dim) {
    return terms_summary(dim).low;
}

int64_t dim_highest(Dim dim) {
    return terms_summary(dim).high;
}
