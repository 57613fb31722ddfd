#include "index/image.h"

#include "base/integer.h"
#include "index/terms.h"

#include <stdlib.h>

/* A cell that has this many variables is no longer cut into periods. */
enum { MAX_VARIABLES = 64 };

/* Runs over [0, count) and adds `stride` times itself to its loop. */
typedef struct Variable {
    int loop;
    int64_t stride, count;
} Variable;

/* Its variables all have a count above 1. */
typedef struct Cell {
    int count;
    int64_t origins[MAX_LOOPS];
    Variable variables[MAX_VARIABLES];
} Cell;

typedef struct Affine {
    int64_t constant;
    int64_t factors[MAX_VARIABLES];
} Affine;

/* How to cut a cell: after `length` values of the variable, or into periods of that length. */
typedef struct Cut {
    int variable;
    int64_t length;
    bool is_periodic;
} Cut;

typedef struct Span {
    int64_t low, high;
} Span;

static void affine_set(const Cell *cell, Affine *affine, int64_t constant) {
    affine->constant = constant;
    for (int i = 0; i < cell->count; i++)
        affine->factors[i] = 0;
}

static void affine_add(const Cell *cell, Affine *sum, const Affine *addend, int64_t factor) {
    sum->constant += factor * addend->constant;
    for (int i = 0; i < cell->count; i++)
        sum->factors[i] += factor * addend->factors[i];
}

static void affine_assign(const Cell *cell, Affine *target, const Affine *source, int64_t factor) {
    target->constant = factor * source->constant;
    for (int i = 0; i < cell->count; i++)
        target->factors[i] = factor * source->factors[i];
}

/* With one variable, or none if it is -1, held at 0. */
static Span affine_span(const Cell *cell, const Affine *affine, int held) {
    Span span = {affine->constant, affine->constant};
    for (int i = 0; i < cell->count; i++) {
        int64_t reach = i == held ? 0 : affine->factors[i] * (cell->variables[i].count - 1);
        *(reach < 0 ? &span.low : &span.high) += reach;
    }
    return span;
}

/* The variable with the greatest factor, or -1 for a constant. */
static int leading_variable(const Cell *cell, const Affine *affine) {
    int best = -1;
    for (int i = 0; i < cell->count; i++) {
        int64_t lead = llabs(affine->factors[i]) - (best < 0 ? 0 : llabs(affine->factors[best]));
        if (lead > 0 ||
            (!lead && best >= 0 && cell->variables[i].count > cell->variables[best].count))
            best = i;
    }
    return best;
}

/* Each function that takes a Cut returns false after filling it in. */
static bool is_constant(const Cell *cell, const Affine *affine, Cut *cut) {
    *cut = (Cut){leading_variable(cell, affine), 1, false};
    return cut->variable < 0;
}

/* Whether the value is everywhere below the threshold, or everywhere not. */
static bool is_one_sided(const Cell *cell, const Affine *affine, int64_t threshold, Cut *cut) {
    Span span = affine_span(cell, affine, -1);
    if (span.high < threshold || span.low >= threshold || is_constant(cell, affine, cut))
        return true;
    int64_t factor = affine->factors[cut->variable];
    Span first = affine_span(cell, affine, cut->variable);
    if (first.high < threshold && factor > 0)
        cut->length = integer_ceil_divide(threshold - first.high, factor);
    else if (first.low >= threshold && factor < 0)
        cut->length = (first.low - threshold) / -factor + 1;
    return false;
}

static bool find_period(const Cell *cell, const Affine *affine, int64_t divisor, Cut *cut) {
    for (int i = 0; i < cell->count && cell->count < MAX_VARIABLES; i++) {
        int64_t period = divisor / integer_common_divisor(divisor, llabs(affine->factors[i]));
        if (affine->factors[i] && cell->variables[i].count > period) {
            *cut = (Cut){i, period, true};
            return true;
        }
    }
    return false;
}

/* Leaves the remainder in `value`. The divisor is positive. */
static bool affine_divide(const Cell *cell, Affine *value, int64_t divisor, Affine *quotient,
                          Cut *cut) {
    for (int i = 0; i < cell->count; i++) {
        quotient->factors[i] = value->factors[i] / divisor;
        value->factors[i] %= divisor;
    }
    Span span = affine_span(cell, value, -1);
    quotient->constant = integer_floor_divide(span.low, divisor);
    if (quotient->constant == integer_floor_divide(span.high, divisor)) {
        value->constant -= quotient->constant * divisor;
        return true;
    }
    int lead = leading_variable(cell, value);
    /* A plain range loses its ragged start first, so that whole periods stay one box. */
    bool is_ragged = value->factors[lead] == 1 &&
                     span.high - span.low < cell->variables[lead].count &&
                     span.low != quotient->constant * divisor;
    if (!is_ragged && find_period(cell, value, divisor, cut))
        return false;
    int64_t boundary = value->factors[lead] > 0 ? quotient->constant + 1
                                                : integer_floor_divide(span.high, divisor);
    return is_one_sided(cell, value, boundary * divisor, cut);
}

static bool evaluate(const Cell *cell, Dim dim, Affine *value, Cut *cut);

/* A stretch of the table whose entries lie evenly apart is affine. */
static bool evaluate_table(const Cell *cell, const Lookup *lookup, Affine *value, Cut *cut) {
    int64_t index = value->constant;
    int64_t first = lookup->entries[integer_clamp(index, 0, lookup->count - 1)];
    if (is_constant(cell, value, cut)) {
        value->constant = first;
        return true;
    }
    Span others = affine_span(cell, value, cut->variable);
    if (others.low != others.high)
        return false;
    int64_t factor = value->factors[cut->variable];
    int64_t step = 0;
    for (; cut->length < cell->variables[cut->variable].count; cut->length++) {
        int64_t at = integer_clamp(index + cut->length * factor, 0, lookup->count - 1);
        step = cut->length == 1 ? lookup->entries[at] - first : step;
        if (lookup->entries[at] != first + cut->length * step)
            return false;
    }
    value->constant = first;
    value->factors[cut->variable] = step;
    return true;
}

static bool evaluate_division(const Cell *cell, DimKind kind, Affine *value, int64_t divisor,
                              Cut *cut) {
    if (divisor <= 0) {
        if (!is_constant(cell, value, cut))
            return false;
        value->constant = atom_apply(kind, value->constant, divisor);
        return true;
    }
    Affine quotient;
    if (!affine_divide(cell, value, divisor, &quotient, cut))
        return false;
    if (kind == DIM_DIVIDE)
        affine_assign(cell, value, &quotient, 1);
    return true;
}

static bool evaluate_atom(const Cell *cell, const Atom *atom, Affine *value, Cut *cut) {
    if (atom->kind == DIM_LOOP) {
        value->constant = cell->origins[atom->loop];
        for (int i = 0; i < cell->count; i++)
            value->factors[i] =
                cell->variables[i].loop == atom->loop ? cell->variables[i].stride : 0;
        return true;
    }
    Affine other;
    if (!evaluate(cell, atom->a, value, cut) || !evaluate(cell, atom->b, &other, cut))
        return false;
    if (atom->kind == DIM_TABLE)
        return evaluate_table(cell, atom->lookup, value, cut);
    if (atom->kind == DIM_DIVIDE || atom->kind == DIM_MODULO)
        return is_constant(cell, &other, cut) &&
               evaluate_division(cell, atom->kind, value, other.constant, cut);
    bool takes_other = value->constant == 1;
    affine_add(cell, &other, value, -1);
    if (atom->kind == DIM_BROADCAST ? !is_constant(cell, value, cut)
                                    : !is_one_sided(cell, &other, 0, cut))
        return false;
    if (atom->kind != DIM_BROADCAST)
        takes_other = (other.constant < 0) == (atom->kind == DIM_MIN);
    affine_add(cell, value, &other, takes_other);
    return true;
}

static bool evaluate_product(const Cell *cell, const Monomial *monomial, Affine *value, Cut *cut) {
    if (!evaluate_atom(cell, monomial->atoms[0], value, cut))
        return false;
    for (int i = 1; i < monomial->degree; i++) {
        Affine factor;
        if (!evaluate_atom(cell, monomial->atoms[i], &factor, cut))
            return false;
        if (is_constant(cell, &factor, cut))
            affine_assign(cell, value, value, factor.constant);
        else if (is_constant(cell, value, cut))
            affine_assign(cell, value, &factor, value->constant);
        else
            return false;
    }
    return true;
}

static bool evaluate(const Cell *cell, Dim dim, Affine *value, Cut *cut) {
    affine_set(cell, value, dim.constant);
    for (int i = 0; dim.terms && i < dim.terms->count; i++) {
        Affine product;
        if (!evaluate_product(cell, dim.terms->items[i].monomial, &product, cut))
            return false;
        affine_add(cell, value, &product, dim.terms->items[i].coefficient);
    }
    return true;
}

static bool decide(const Cell *cell, Condition condition, bool *holds, Cut *cut) {
    Affine value;
    if (!evaluate(cell, condition.value, &value, cut))
        return false;
    Range range = condition.range;
    Span span = affine_span(cell, &value, -1);
    *holds = range.count && span.high >= range.begin && span.low <= range_last(range);
    if (!*holds)
        return true;
    if (!is_one_sided(cell, &value, range.begin, cut) ||
        !is_one_sided(cell, &value, range_last(range) + 1, cut))
        return false;
    Affine quotient;
    value.constant -= range.begin;
    if (!affine_divide(cell, &value, range.step, &quotient, cut) ||
        !is_one_sided(cell, &value, 1, cut))
        return false;
    *holds = value.constant == 0;
    return true;
}

/* From the smallest factor up, each variable must land within reach of those before. */
static bool affine_as_range(const Cell *cell, Affine *value, Range *range, Cut *cut) {
    *range = (Range){affine_span(cell, value, -1).low, 1, 1};
    for (int finest = -1;;) {
        int next = -1;
        for (int i = 0; i < cell->count; i++)
            if (value->factors[i] &&
                (next < 0 || llabs(value->factors[i]) < llabs(value->factors[next])))
                next = i;
        if (next < 0)
            return true;
        int64_t factor = llabs(value->factors[next]);
        int64_t count = cell->variables[next].count;
        if (finest < 0) {
            finest = next;
            range->step = factor;
        }
        if (factor % range->step || factor / range->step > range->count) {
            *cut = (Cut){count <= range->count ? next : finest, 1, false};
            return false;
        }
        range->count += (count - 1) * (factor / range->step);
        value->factors[next] = 0;
    }
}

/* Pushes the cell's image if that is one box or nothing. */
static bool push_box(const Projection *projection, const Cell *cell, Region *image, Arena *arena,
                     Cut *cut) {
    for (int i = 0; i < projection->condition_count; i++) {
        bool holds = false;
        if (!decide(cell, projection->conditions[i], &holds, cut))
            return false;
        if (!holds)
            return true;
    }
    Box box;
    uint64_t used = 0;
    for (int axis = 0; axis < projection->rank; axis++) {
        Affine value;
        if (!evaluate(cell, projection->indices[axis], &value, cut))
            return false;
        for (int i = 0; i < cell->count; i++) {
            *cut = (Cut){i, 1, false};
            if (value.factors[i] && (used >> i & 1))
                return false;
            used |= (uint64_t)(value.factors[i] != 0) << i;
        }
        if (!affine_as_range(cell, &value, &box.ranges[axis], cut))
            return false;
        box.ranges[axis] = range_intersect(box.ranges[axis], projection->clips[axis]);
    }
    if (box_count(&box, projection->rank))
        region_push(image, &box, arena);
    return true;
}

static void set_count(Cell *cell, int variable, int64_t count) {
    cell->variables[variable].count = count;
    if (count == 1)
        cell->variables[variable] = cell->variables[--cell->count];
}

/* A whole Cell is 2 KB, of which little is in use. */
static void cell_copy(Cell *copy, const Cell *cell, uint64_t loops) {
    copy->count = cell->count;
    for (int i = 0; i < cell->count; i++)
        copy->variables[i] = cell->variables[i];
    for (; loops; loops &= loops - 1)
        copy->origins[__builtin_ctzll(loops)] = cell->origins[__builtin_ctzll(loops)];
}

static void push_cell(const Projection *projection, Cell *cell, Region *image, Arena *arena) {
    Cut cut = {0};
    while (!push_box(projection, cell, image, arena, &cut)) {
        Variable variable = cell->variables[cut.variable];
        int64_t periods = cut.is_periodic ? variable.count / cut.length : 1;
        Cell head;
        cell_copy(&head, cell, projection->loops);
        if (periods > 1)
            head.variables[head.count++] =
                (Variable){variable.loop, variable.stride * cut.length, periods};
        set_count(&head, cut.variable, cut.length);
        push_cell(projection, &head, image, arena);
        if (periods * cut.length == variable.count)
            return;
        cell->origins[variable.loop] += periods * cut.length * variable.stride;
        set_count(cell, cut.variable, variable.count - periods * cut.length);
    }
}

static void cell_start(Cell *cell, uint64_t loops, const Range *ranges) {
    cell->count = 0;
    for (; loops; loops &= loops - 1) {
        int loop = __builtin_ctzll(loops);
        cell->origins[loop] = ranges[loop].begin;
        if (ranges[loop].count > 1)
            cell->variables[cell->count++] =
                (Variable){loop, ranges[loop].step, ranges[loop].count};
    }
}

void image_push(const Projection *projection, const Range *ranges, Region *image, Arena *arena) {
    Cell cell;
    cell_start(&cell, projection->loops, ranges);
    push_cell(projection, &cell, image, arena);
}

bool image_as_range(Dim index, const Range *ranges, Range *image) {
    Cell cell;
    cell_start(&cell, dim_loops(index), ranges);
    Affine value;
    Cut cut;
    return evaluate(&cell, index, &value, &cut) && affine_as_range(&cell, &value, image, &cut);
}
