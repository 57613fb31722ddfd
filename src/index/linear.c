#include "index/linear.h"

#include "base/integer.h"
#include "index/terms.h"

#include <stdlib.h>
#include <string.h>

/* The loop variable that is the term's only factor with loops, or NULL. */
static const Atom *linear_factor(Term term) {
    const Atom *found = NULL;
    for (int i = 0; i < term.monomial->degree; i++) {
        const Atom *atom = term.monomial->atoms[i];
        if (atom->summary.loops && (found || atom->kind != DIM_LOOP))
            return NULL;
        found = atom->summary.loops ? atom : found;
    }
    return found;
}

bool index_linear_form(Dim index, Linear *linear) {
    *linear = (Linear){.offset = dim_of(index.constant)};
    for (int i = 0; index.terms && i < index.terms->count; i++) {
        Term term = index.terms->items[i];
        const Atom *loop = linear_factor(term);
        if (loop && term.monomial->degree == 1) {
            linear->steps[loop->loop] = dim_offset(linear->steps[loop->loop], term.coefficient);
            continue;
        }
        Dim part = term_dim(index.terms->symbols, term);
        Dim *sum = term.monomial->summary.loops ? &linear->rest : &linear->offset;
        if (loop) {
            sum = &linear->steps[loop->loop];
            part = terms_collect(part, loop).quotient;
        }
        *sum = terms_add(*sum, part, 1);
    }
    return dim_is(linear->rest, 0);
}

/* A digit of extent high * low becomes two. */
typedef struct Cut {
    int digit;
    Dim high, low;
} Cut;

/* The low digit takes the part of the loop that `step` does not carry past the divisor. */
static bool cut_at_divisor(Dim extent, Dim step, Dim divisor, Cut *cut) {
    Symbols *symbols = terms_symbols(extent, step.terms ? step : divisor);
    if (!symbols && divisor.constant > 0) {
        int64_t period =
            divisor.constant / integer_common_divisor(divisor.constant, llabs(step.constant));
        cut->low = dim_of(integer_common_divisor(extent.constant, period));
        cut->high = dim_of(extent.constant / cut->low.constant);
        return cut->low.constant > 1 && cut->high.constant > 1;
    }
    if (!dim_divide_exactly(
            divisor, dim_lowest(step) < 0 && !step.terms ? dim_scale(step, -1) : step, &cut->low)) {
        Term common = term_common_factor(symbols, terms_content(divisor), terms_content(step));
        cut->low = terms_divide(divisor, term_dim(symbols, common)).quotient;
    }
    if (!dim_divide_exactly(extent, cut->low, &cut->high)) {
        Term common = term_common_factor(symbols, terms_content(extent), terms_content(cut->low));
        cut->low = term_dim(symbols, common);
        cut->high = terms_divide(extent, cut->low).quotient;
    }
    return !dim_is(cut->low, 1) && !dim_is(cut->high, 1) && dim_highest(cut->low) > 0;
}

static bool find_cut(const Digits *digits, Dim index, Cut *cut);

static bool find_cut_in_atom(const Digits *digits, const Atom *atom, Cut *cut) {
    if ((atom->kind != DIM_DIVIDE && atom->kind != DIM_MODULO) || dim_loops(atom->b))
        return false;
    Linear dividend;
    index_linear_form(atom->a, &dividend);
    for (cut->digit = 0; cut->digit < digits->count; cut->digit++) {
        Dim extent = digits->extents[cut->digit];
        Dim step = dividend.steps[cut->digit];
        if (!dim_is(step, 0) && !dim_is(extent, 0) && cut_at_divisor(extent, step, atom->b, cut))
            return true;
    }
    return find_cut(digits, dividend.rest, cut);
}

static bool find_cut(const Digits *digits, Dim index, Cut *cut) {
    for (int i = 0; dim_loops(index) && i < index.terms->count; i++) {
        const Monomial *monomial = index.terms->items[i].monomial;
        for (int j = 0; j < monomial->degree; j++)
            if (find_cut_in_atom(digits, monomial->atoms[j], cut))
                return true;
    }
    return false;
}

static void substitute_each(Dim *dims, int count, const Dim *values) {
    for (int i = 0; i < count; i++)
        dims[i] = dim_substitute_loops(dims[i], values);
}

/* Stores what each of the former digits is in terms of the new ones. */
static void apply_cut(Symbols *symbols, Digits *digits, Cut cut, Dim *values) {
    size_t moved = (size_t)(digits->count++ - cut.digit);
    memmove(&digits->extents[cut.digit + 1], &digits->extents[cut.digit], moved * sizeof(Dim));
    memmove(&digits->loops[cut.digit + 1], &digits->loops[cut.digit], moved * sizeof(int));
    digits->extents[cut.digit] = cut.high;
    digits->extents[cut.digit + 1] = cut.low;
    for (int digit = 0; digit < digits->count; digit++) {
        Dim variable = dim_loop(symbols, digit, digits->extents[digit]);
        if (digit == cut.digit + 1)
            variable = dim_add(dim_multiply(values[cut.digit], cut.low), variable);
        values[digit - (digit > cut.digit)] = variable;
    }
}

void index_map_split_loops(const IndexMap *map, const int *order, Dim *indices, int index_count,
                           Digits *digits) {
    *digits = (Digits){0};
    for (int i = 0; i < map->loops.count; i++) {
        int loop = order ? order[i] : i;
        Dim extent = map->loops.items[loop].extent;
        if (dim_is(extent, 1))
            continue;
        digits->values[loop] = dim_loop(map->symbols, digits->count, extent);
        digits->loops[digits->count] = loop;
        digits->extents[digits->count++] = extent;
    }
    substitute_each(indices, index_count, digits->values);
    for (int i = 0; i < index_count && digits->count < MAX_LOOPS;) {
        Cut cut;
        if (!find_cut(digits, indices[i], &cut)) {
            i++;
            continue;
        }
        Dim values[MAX_LOOPS];
        apply_cut(map->symbols, digits, cut, values);
        substitute_each(indices, index_count, values);
        substitute_each(digits->values, map->loops.count, values);
    }
}
