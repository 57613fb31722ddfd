/* Making Dims, substituting in them and taking them apart. */
#include "base/integer.h"
#include "base/text.h"
#include "index/terms.h"

#include <xxhash.h>

Symbols *symbols_create(Arena *arena) {
    Symbols *symbols = ARENA_NEW(arena, Symbols);
    Table empty = {.arena = arena};
    *symbols = (Symbols){arena, empty, empty, empty, empty, empty, empty, 0, 0};
    return symbols;
}

static Dim create_size(Symbols *symbols, const char *name) {
    Summary summary = {.high = INT64_MAX, .nominal = NOMINAL_SIZE, .holds = HOLDS_SYMBOL};
    return atom_intern(symbols, (Atom){.kind = DIM_SIZE, .name = name, .summary = summary});
}

Dim dim_symbol(Symbols *symbols, const char *name) {
    void **slot = table_name_slot(&symbols->names, name);
    if (!*slot)
        *slot = (void *)create_size(symbols, string_copy(symbols->arena, name)).terms;
    return (Dim){0, *slot};
}

Dim dim_fresh_size(Symbols *symbols) {
    return create_size(symbols, NULL);
}

Dim dim_fresh_integer(Symbols *symbols) {
    Summary summary = {INT64_MIN, INT64_MAX, NOMINAL_SIZE, .holds = HOLDS_SYMBOL | HOLDS_INTEGER};
    return atom_intern(symbols, (Atom){.kind = DIM_INTEGER, .summary = summary});
}

Dim dim_loop(Symbols *symbols, int loop, Dim extent) {
    if (dim_is(extent, 1))
        return dim_of(0);
    int64_t most = dim_highest(extent);
    Summary summary = {.high = most == INT64_MAX ? most : integer_max(most, 1) - 1,
                       .loops = UINT64_C(1) << loop};
    Atom model = {.kind = DIM_LOOP, .a = extent, .loop = loop, .summary = summary};
    return atom_intern(symbols, model);
}

Dim dim_add(Dim a, Dim b) {
    return terms_recombine(terms_add(a, b, 1));
}

Dim dim_subtract(Dim a, Dim b) {
    return terms_recombine(terms_add(a, b, -1));
}

Dim dim_offset(Dim a, int64_t addend) {
    return (Dim){integer_add(a.constant, addend), a.terms};
}

Dim dim_scale(Dim a, int64_t factor) {
    return terms_add(dim_of(0), a, factor);
}

static Dim look_up(const Lookup *lookup, Dim index) {
    int64_t nominal = lookup->entries[integer_clamp(dim_nominal(index), 0, lookup->count - 1)];
    if (!index.terms)
        return dim_of(nominal);
    Summary summary = {.low = lookup->low, .high = lookup->high, .nominal = nominal};
    Atom model = {.kind = DIM_TABLE, .a = index, .lookup = lookup, .summary = summary};
    return atom_intern(index.terms->symbols, model);
}

static const Lookup *intern_lookup(Symbols *symbols, const int64_t *entries, int64_t count) {
    XXH128_hash_t key = XXH3_128bits(entries, (size_t)count * sizeof *entries);
    void **slot = table_slot(&symbols->lookups, &key, sizeof key);
    if (!*slot) {
        Lookup lookup = {ARENA_COPY(symbols->arena, int64_t, entries, (size_t)count), count,
                         entries[0], entries[0]};
        for (int64_t i = 0; i < count; i++) {
            lookup.low = integer_min(lookup.low, entries[i]);
            lookup.high = integer_max(lookup.high, entries[i]);
        }
        *slot = ARENA_COPY(symbols->arena, Lookup, &lookup, 1);
    }
    return *slot;
}

static bool are_modest(const int64_t *entries, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (entries[i] <= INT32_MIN || entries[i] >= INT32_MAX)
            return false;
    return count < INT32_MAX;
}

/* Whether the entries are runs of one length and step that begin evenly apart, as those of a
 * progression, a repeat or a shuffle are. */
static bool as_runs(const int64_t *entries, int64_t count, Dim index, Dim *result) {
    int64_t step = entries[1] - entries[0];
    int64_t length = 2;
    while (length < count && entries[length] == entries[length - 1] + step)
        length++;
    int64_t jump = length < count ? entries[length] - entries[0] : step * length;
    for (int64_t i = length; i < count; i++)
        if (entries[i] != entries[i - length] + jump)
            return false;
    if (count % length)
        return false;
    Dim within = length < count ? dim_modulo(index, dim_of(length)) : index;
    Dim run = length < count ? dim_floor_divide(index, dim_of(length)) : dim_of(0);
    *result = dim_offset(dim_add(dim_scale(within, step), dim_scale(run, jump)), entries[0]);
    return true;
}

Dim dim_table(const int64_t *entries, int64_t count, Dim index) {
    if (count <= 0)
        return dim_of(0);
    if (!index.terms || count == 1)
        return dim_of(entries[integer_clamp(index.constant, 0, count - 1)]);
    Dim result = index;
    if (are_modest(entries, count) && as_runs(entries, count, index, &result))
        return result;
    return look_up(intern_lookup(index.terms->symbols, entries, count), index);
}

typedef struct Substitution {
    DimReplacer replace;
    void *user;
    const Dim *loops; /* if set, only loops change, and `replace` is not asked */
} Substitution;

static Dim substitute(Dim dim, const Substitution *substitution);

static Dim substitute_loop(const Atom *atom, const Substitution *substitution) {
    if (substitution->loops)
        return substitution->loops[atom->loop];
    Dim value = substitution->replace(substitution->user, atom->self);
    if (!dim_equal(value, atom->self))
        return value;
    return dim_loop(atom->self.terms->symbols, atom->loop, substitute(atom->a, substitution));
}

static Dim substitute_atom(const Atom *atom, const Substitution *substitution) {
    if (substitution->loops && !atom->summary.loops)
        return atom->self;
    if (atom->kind == DIM_SIZE || atom->kind == DIM_INTEGER)
        return substitution->replace(substitution->user, atom->self);
    if (atom->kind == DIM_LOOP)
        return substitute_loop(atom, substitution);
    if (atom->kind == DIM_OPAQUE)
        return atom_opaque(atom->self.terms->symbols, atom->summary.loops ? UINT64_MAX : 0);
    Dim a = substitute(atom->a, substitution);
    Dim b = substitute(atom->b, substitution);
    if (dim_equal(a, atom->a) && dim_equal(b, atom->b))
        return atom->self;
    switch (atom->kind) {
    case DIM_TABLE:
        return look_up(atom->lookup, a);
    case DIM_DIVIDE:
        return dim_floor_divide(a, b);
    case DIM_MODULO:
        return dim_modulo(a, b);
    case DIM_MIN:
        return dim_min(a, b);
    case DIM_MAX:
        return dim_max(a, b);
    default:
        return dim_broadcast(a, b);
    }
}

static Dim substitute(Dim dim, const Substitution *substitution) {
    if (!dim.terms || (substitution->loops && !dim_loops(dim)))
        return dim;
    Sum sum;
    sum_start(&sum, dim.terms->symbols);
    sum.constant = dim.constant;
    for (int i = 0; i < dim.terms->count; i++) {
        const Monomial *monomial = dim.terms->items[i].monomial;
        Dim product = dim_of(1);
        for (int j = 0; j < monomial->degree; j++)
            product = dim_multiply(product, substitute_atom(monomial->atoms[j], substitution));
        if (product.terms)
            sum.symbols = product.terms->symbols;
        sum_add(&sum, product, dim.terms->items[i].coefficient);
    }
    return terms_recombine(sum_finish(&sum));
}

Dim dim_substitute(Dim dim, DimReplacer replace, void *user) {
    return substitute(dim, &(Substitution){.replace = replace, .user = user});
}

Dim dim_substitute_loops(Dim dim, const Dim *values) {
    return substitute(dim, &(Substitution){.loops = values});
}

static int64_t evaluate_atom(const Atom *atom, const int64_t *positions) {
    if (atom->kind == DIM_LOOP)
        return positions[atom->loop];
    if (!atom->summary.loops || atom->kind == DIM_OPAQUE)
        return atom->summary.nominal;
    int64_t a = dim_evaluate(atom->a, positions);
    if (atom->kind == DIM_TABLE)
        return atom->lookup->entries[integer_clamp(a, 0, atom->lookup->count - 1)];
    return atom_apply(atom->kind, a, dim_evaluate(atom->b, positions));
}

int64_t dim_evaluate(Dim dim, const int64_t *positions) {
    int64_t sum = dim.constant;
    for (int i = 0; dim.terms && i < dim.terms->count; i++) {
        const Monomial *monomial = dim.terms->items[i].monomial;
        int64_t product = dim.terms->items[i].coefficient;
        for (int j = 0; j < monomial->degree; j++)
            product = integer_multiply(product, evaluate_atom(monomial->atoms[j], positions));
        sum = integer_add(sum, product);
    }
    return sum;
}

DimNode dim_node(Dim dim) {
    if (!dim.terms)
        return (DimNode){.kind = DIM_CONSTANT};
    if (dim.constant)
        return (DimNode){.kind = DIM_ADD, .a = {0, dim.terms}, .b = dim_of(dim.constant)};
    Symbols *symbols = dim.terms->symbols;
    Term last = dim.terms->items[dim.terms->count - 1];
    if (dim.terms->count > 1) {
        Dim addend = term_dim(symbols, last);
        return (DimNode){.kind = DIM_ADD, .a = terms_add(dim, addend, -1), .b = addend};
    }
    const Atom *atom = terms_sole_atom(dim);
    if (!atom) {
        Dim factor =
            last.coefficient == 1 ? terms_newest_atom(dim)->self : dim_of(last.coefficient);
        return (DimNode){
            .kind = DIM_MULTIPLY, .a = terms_divide(dim, factor).quotient, .b = factor};
    }
    const Lookup *lookup = atom->lookup;
    return (DimNode){atom->kind, atom->a, atom->b, lookup ? lookup->entries : NULL,
                     lookup ? lookup->count : 0};
}

const char *dim_name(Dim dim) {
    const Atom *atom = terms_sole_atom(dim);
    return atom && !dim.constant ? atom->name : NULL;
}

int dim_loop_number(Dim dim) {
    const Atom *atom = terms_sole_atom(dim);
    return atom && !dim.constant && atom->kind == DIM_LOOP ? atom->loop : -1;
}

uint64_t dim_loops(Dim dim) {
    return dim.terms ? dim.terms->summary.loops : 0;
}

bool dim_has_symbols(Dim dim) {
    return dim.terms && dim.terms->summary.holds & HOLDS_SYMBOL;
}

bool dim_is_opaque(Dim dim) {
    return dim.terms && dim.terms->summary.holds & HOLDS_LOST_LOOPS;
}

int dim_weight(Dim dim) {
    return dim.terms ? dim.terms->summary.weight : 0;
}

int64_t dim_nominal(Dim dim) {
    return dim.terms ? integer_add(dim.terms->summary.nominal, dim.constant) : dim.constant;
}
