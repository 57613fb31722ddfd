#include "index/terms.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ATOM_WEIGHT = 600, MAX_TERMS_WEIGHT = 2400 };

static const Summary summary_of_one = {.low = 1, .high = 1, .nominal = 1};

static bool is_unbounded(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t bound_multiply(int64_t a, int64_t b) {
    if (a && b && (is_unbounded(a) || is_unbounded(b)))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return integer_multiply(a, b);
}

static int64_t bound_add(int64_t a, int64_t b, int64_t none) {
    return a == none || b == none ? none : integer_add(a, b);
}

static Summary summary_join(Summary a, Summary b) {
    a.loops |= b.loops;
    a.weight += b.weight;
    a.holds |= b.holds;
    return a;
}

static Summary summary_multiply(Summary a, Summary b) {
    int64_t corners[] = {bound_multiply(a.low, b.low), bound_multiply(a.low, b.high),
                         bound_multiply(a.high, b.low), bound_multiply(a.high, b.high)};
    a.low = integer_min(integer_min(corners[0], corners[1]), integer_min(corners[2], corners[3]));
    a.high = integer_max(integer_max(corners[0], corners[1]), integer_max(corners[2], corners[3]));
    a.nominal = integer_multiply(a.nominal, b.nominal);
    return summary_join(a, b);
}

static Summary summary_add(Summary a, Summary b) {
    a.low = bound_add(a.low, b.low, INT64_MIN);
    a.high = bound_add(a.high, b.high, INT64_MAX);
    a.nominal = integer_add(a.nominal, b.nominal);
    return summary_join(a, b);
}

static Summary summary_of(int64_t constant) {
    return (Summary){.low = constant, .high = constant, .nominal = constant};
}

Summary terms_summary(Dim dim) {
    Summary constant = summary_of(dim.constant);
    return dim.terms ? summary_add(dim.terms->summary, constant) : constant;
}

Symbols *terms_symbols(Dim a, Dim b) {
    const Terms *terms = a.terms ? a.terms : b.terms;
    return terms ? terms->symbols : NULL;
}

static const Monomial *monomial_intern(Symbols *symbols, const Atom *const *atoms, int degree) {
    if (!degree)
        return NULL;
    size_t size = (size_t)degree * sizeof(const Atom *);
    void **slot = table_slot(&symbols->monomials, (const void *)atoms, size);
    if (!*slot) {
        Monomial *monomial = arena_allocate(symbols->arena, 1, sizeof(Monomial) + size);
        *monomial = (Monomial){symbols->next_id++, degree, summary_of_one};
        for (int i = 0; i < degree; i++) {
            monomial->atoms[i] = atoms[i];
            monomial->summary = summary_multiply(monomial->summary, atoms[i]->summary);
        }
        *slot = monomial;
    }
    return *slot;
}

static int degree_of(const Monomial *monomial) {
    return monomial ? monomial->degree : 0;
}

typedef enum Merge { MERGE_PRODUCT, MERGE_COMMON, MERGE_QUOTIENT } Merge;

/* Treats monomials as multisets of atoms: their sum, intersection or difference. */
static const Monomial *monomial_merge(Symbols *symbols, const Monomial *a, const Monomial *b,
                                      Merge merge) {
    if (!a || !b)
        return merge == MERGE_COMMON ? NULL : a || merge == MERGE_QUOTIENT ? a : b;
    const Atom *atoms[2 * MAX_DEGREE];
    int degree = 0;
    for (int i = 0, j = 0; i < a->degree || j < b->degree;) {
        uint32_t left = i < a->degree ? a->atoms[i]->id : UINT32_MAX;
        uint32_t right = j < b->degree ? b->atoms[j]->id : UINT32_MAX;
        if (left == right && merge != MERGE_PRODUCT) {
            atoms[degree] = a->atoms[i++];
            degree += merge == MERGE_COMMON;
            j++;
        } else if (left <= right) {
            atoms[degree] = a->atoms[i++];
            degree += merge != MERGE_COMMON;
        } else {
            atoms[degree] = b->atoms[j++];
            degree += merge == MERGE_PRODUCT;
        }
    }
    return monomial_intern(symbols, atoms, degree);
}

static bool monomial_divides(const Monomial *divisor, const Monomial *monomial) {
    int found = 0;
    for (int i = 0; i < degree_of(monomial) && found < degree_of(divisor); i++)
        found += monomial->atoms[i] == divisor->atoms[found];
    return found == degree_of(divisor);
}

void sum_add_term(Sum *sum, Term term) {
    if (!term.monomial) {
        sum->constant = integer_add(sum->constant, term.coefficient);
        return;
    }
    sum->loops |= term.monomial->summary.loops;
    int at = sum->count;
    while (at > 0 && sum->items[at - 1].monomial->id >= term.monomial->id)
        at--;
    Term *item = &sum->items[at];
    sum->overflowed |= is_unbounded(term.coefficient);
    if (at < sum->count && item->monomial == term.monomial) {
        item->coefficient = integer_add(item->coefficient, term.coefficient);
        sum->overflowed |= is_unbounded(item->coefficient);
        if (!item->coefficient)
            memmove(item, item + 1, (size_t)(--sum->count - at) * sizeof *item);
    } else if (sum->count == MAX_TERMS) {
        sum->overflowed = true;
    } else if (term.coefficient) {
        memmove(item + 1, item, (size_t)(sum->count++ - at) * sizeof *item);
        *item = term;
    }
}

/* Terms are numbered with the constant last, so that loops can treat it like the others. */
static int term_count(Dim dim) {
    return (dim.terms ? dim.terms->count : 0) + (dim.constant != 0);
}

static Term term_at(Dim dim, int index) {
    return dim.terms && index < dim.terms->count ? dim.terms->items[index]
                                                 : (Term){dim.constant, NULL};
}

/* An unbounded constant stands for "to the end", but one that a product runs into is just wrong. */
static bool product_saturates(int64_t a, int64_t b) {
    int64_t product = 0;
    return !is_unbounded(a) && !is_unbounded(b) && __builtin_mul_overflow(a, b, &product);
}

static void sum_add_product(Sum *sum, Dim dim, Term factor) {
    for (int i = 0; i < term_count(dim); i++) {
        Term term = term_at(dim, i);
        if (degree_of(term.monomial) + degree_of(factor.monomial) > MAX_DEGREE) {
            sum->overflowed = true;
            sum->loops |= terms_summary(dim).loops;
            sum_add_term(sum, factor);
            return;
        }
        sum->overflowed |= product_saturates(term.coefficient, factor.coefficient);
        term.coefficient = integer_multiply(term.coefficient, factor.coefficient);
        term.monomial = monomial_merge(sum->symbols, term.monomial, factor.monomial, MERGE_PRODUCT);
        sum_add_term(sum, term);
    }
}

void sum_add(Sum *sum, Dim dim, int64_t factor) {
    sum_add_product(sum, dim, (Term){factor, NULL});
}

static Terms *terms_create(Symbols *symbols, const Term *items, int count) {
    size_t size = (size_t)count * sizeof *items;
    Terms *terms = arena_allocate(symbols->arena, 1, sizeof(Terms) + size);
    *terms = (Terms){symbols, symbols->next_id++, count, {0}, ARENA_NEW(symbols->arena, Memo)};
    memcpy(terms->items, items, size);
    for (int i = 0; i < count; i++) {
        Summary term =
            summary_multiply(items[i].monomial->summary, summary_of(items[i].coefficient));
        terms->summary = summary_add(terms->summary, term);
    }
    return terms;
}

Dim sum_finish(const Sum *sum) {
    if (sum->overflowed)
        return atom_opaque(sum->symbols, sum->loops);
    if (!sum->count)
        return dim_of(sum->constant);
    void **slot = table_slot(&sum->symbols->terms, sum->items, (size_t)sum->count * sizeof(Term));
    if (!*slot)
        *slot = terms_create(sum->symbols, sum->items, sum->count);
    const Terms *terms = *slot;
    if (terms->summary.weight > MAX_TERMS_WEIGHT)
        return atom_opaque(sum->symbols, sum->loops);
    return (Dim){sum->constant, terms};
}

Dim terms_add(Dim a, Dim b, int64_t factor) {
    int64_t constant = integer_add(a.constant, integer_multiply(b.constant, factor));
    if (!b.terms || !factor)
        return (Dim){constant, a.terms};
    if (!a.terms && factor == 1)
        return (Dim){constant, b.terms};
    Sum sum;
    sum_start(&sum, b.terms->symbols);
    sum_add(&sum, a, 1);
    sum_add(&sum, b, factor);
    return sum_finish(&sum);
}

Dim dim_multiply(Dim a, Dim b) {
    if (!a.terms || !b.terms)
        return a.terms ? terms_add(dim_of(0), a, b.constant) : terms_add(dim_of(0), b, a.constant);
    Sum sum;
    sum_start(&sum, a.terms->symbols);
    sum.loops = dim_loops(a) | dim_loops(b);
    for (int i = 0; i < term_count(b) && !sum.overflowed; i++)
        sum_add_product(&sum, a, term_at(b, i));
    return sum_finish(&sum);
}

Dim term_dim(Symbols *symbols, Term term) {
    if (!term.monomial)
        return dim_of(term.coefficient);
    Sum sum;
    sum_start(&sum, symbols);
    sum_add_term(&sum, term);
    return sum_finish(&sum);
}

static int64_t magnitude(int64_t value) {
    return llabs(integer_max(value, -INT64_MAX));
}

Term term_common_factor(Symbols *symbols, Term a, Term b) {
    return (Term){integer_common_divisor(magnitude(a.coefficient), magnitude(b.coefficient)),
                  monomial_merge(symbols, a.monomial, b.monomial, MERGE_COMMON)};
}

Term terms_content(Dim dim) {
    Term content = term_at(dim, 0);
    for (int i = 0; i < term_count(dim); i++)
        content = term_common_factor(terms_symbols(dim, dim), content, term_at(dim, i));
    return content;
}

/* By degree and then by atoms, an order that multiplication keeps. */
static bool monomial_precedes(const Monomial *a, const Monomial *b) {
    if (degree_of(a) != degree_of(b))
        return degree_of(a) < degree_of(b);
    for (int i = degree_of(a) - 1; i >= 0; i--)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i]->id < b->atoms[i]->id;
    return false;
}

static bool term_divides(Term divisor, Term term) {
    return term.coefficient != INT64_MIN && term.coefficient % divisor.coefficient == 0 &&
           monomial_divides(divisor.monomial, term.monomial);
}

static Term term_quotient(Symbols *symbols, Term term, Term divisor) {
    return (Term){term.coefficient / divisor.coefficient,
                  monomial_merge(symbols, term.monomial, divisor.monomial, MERGE_QUOTIENT)};
}

/* The greatest term that the divisor divides; its coefficient is 0 if there is none. */
static Term leading_multiple(Dim dim, Term divisor) {
    Term leading = {0, NULL};
    for (int i = 0; i < term_count(dim); i++) {
        Term term = term_at(dim, i);
        if (term_divides(divisor, term) &&
            (!leading.coefficient || monomial_precedes(leading.monomial, term.monomial)))
            leading = term;
    }
    return leading;
}

static Division divide_by_term(Dim a, Term divisor, Symbols *symbols) {
    Sum quotient;
    sum_start(&quotient, symbols);
    Sum remainder;
    sum_start(&remainder, symbols);
    for (int i = 0; i < term_count(a); i++) {
        Term term = term_at(a, i);
        if (term_divides(divisor, term))
            sum_add_term(&quotient, term_quotient(symbols, term, divisor));
        else
            sum_add_term(&remainder, term);
    }
    return (Division){sum_finish(&quotient), sum_finish(&remainder)};
}

Division terms_divide(Dim a, Dim b) {
    Symbols *symbols = terms_symbols(a, b);
    if (term_count(b) == 1)
        return divide_by_term(a, term_at(b, 0), symbols);
    Term leading = leading_multiple(b, (Term){1, NULL});
    Division best = {dim_of(0), a};
    Division division = best;
    for (int step = 0; leading.coefficient && step < MAX_TERMS; step++) {
        Term multiple = leading_multiple(division.remainder, leading);
        if (!multiple.coefficient)
            break;
        Dim factor = term_dim(symbols, term_quotient(symbols, multiple, leading));
        division.quotient = terms_add(division.quotient, factor, 1);
        division.remainder = terms_add(division.remainder, dim_multiply(factor, b), -1);
        if (term_count(division.remainder) < term_count(best.remainder))
            best = division;
    }
    return best;
}

Division terms_collect(Dim dim, const Atom *atom) {
    return divide_by_term(dim, atom->self.terms->items[0], atom->self.terms->symbols);
}

const Atom *term_atom(Term term) {
    return degree_of(term.monomial) == 1 ? term.monomial->atoms[0] : NULL;
}

const Atom *terms_sole_atom(Dim dim) {
    const Terms *terms = dim.terms;
    return terms && terms->count == 1 && terms->items[0].coefficient == 1
               ? term_atom(terms->items[0])
               : NULL;
}

const Atom *terms_newest_atom(Dim dim) {
    const Atom *newest = NULL;
    for (int i = 0; dim.terms && i < dim.terms->count; i++) {
        const Monomial *monomial = dim.terms->items[i].monomial;
        const Atom *last = monomial->atoms[monomial->degree - 1];
        if (!newest || last->id > newest->id)
            newest = last;
    }
    return newest;
}

static Atom *atom_create(Symbols *symbols, Atom model) {
    Atom *atom = ARENA_COPY(symbols->arena, Atom, &model, 1);
    Summary *summary = &atom->summary;
    *summary = summary_join(summary_join(*summary, terms_summary(atom->a)), terms_summary(atom->b));
    if (++summary->weight > MAX_ATOM_WEIGHT && atom->kind != DIM_LOOP)
        atom->kind = DIM_OPAQUE;
    if (atom->kind == DIM_OPAQUE) {
        summary->weight = 1;
        summary->holds |= HOLDS_SYMBOL | (summary->loops ? HOLDS_LOST_LOOPS : 0);
    }
    atom->id = symbols->next_id++;
    const Atom *factor = atom;
    atom->self = term_dim(symbols, (Term){1, monomial_intern(symbols, &factor, 1)});
    return atom;
}

Dim atom_intern(Symbols *symbols, Atom model) {
    if (model.kind == DIM_SIZE || model.kind == DIM_INTEGER || model.kind == DIM_OPAQUE)
        return atom_create(symbols, model)->self;
    if (model.kind != DIM_LOOP && model.summary.low == model.summary.high)
        return dim_of(model.summary.low);
    struct {
        int64_t kind, loop;
        Dim a, b;
        const Lookup *lookup;
    } key = {model.kind, model.loop, model.a, model.b, model.lookup};
    const Atom *atom = table_get(&symbols->atoms, &key, sizeof key);
    if (!atom) {
        Atom *created = atom_create(symbols, model);
        atom = *table_slot(&symbols->atoms, &key, sizeof key) = created;
    }
    return atom->self;
}

Dim atom_opaque(Symbols *symbols, uint64_t loops) {
    Summary summary = {INT64_MIN, INT64_MAX, NOMINAL_SIZE, loops, 0, HOLDS_INTEGER};
    return atom_intern(symbols, (Atom){.kind = DIM_OPAQUE, .summary = summary});
}

int64_t atom_apply(DimKind kind, int64_t a, int64_t b) {
    switch (kind) {
    case DIM_DIVIDE:
        if (b == 0 || b == -1)
            return integer_multiply(a, b);
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case DIM_MODULO:
        if (b == 0 || b == -1)
            return 0;
        return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
    case DIM_MIN:
        return integer_min(a, b);
    case DIM_MAX:
        return integer_max(a, b);
    default:
        return a == 1 ? b : a;
    }
}
