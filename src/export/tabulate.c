#include "export/tabulate.h"

#include "base/integer.h"
#include "graph/numbers.h"

#include <math.h>
#include <string.h>

/* The loops that a scalar depends on, and a point among them. */
typedef struct Points {
    Dim variables[MAX_LOOPS];
    int64_t extents[MAX_LOOPS], at[MAX_LOOPS];
    int loops[MAX_LOOPS], loop_count;
    int64_t count;
} Points;

static Dim note_loop(void *user, Dim variable) {
    Points *points = user;
    int loop = dim_loop_number(variable);
    if (loop >= 0) {
        points->variables[loop] = variable;
        points->extents[loop] = dim_node(variable).a.constant;
    }
    return variable;
}

static Points points_of(Pool *pool, const Scalar *scalar) {
    Points points = {.count = 1};
    Scalars parts = scalar_parts(scalar, pool->arena);
    LIST_EACH (part, &parts)
        for (int i = 0; i < (*part)->dim_count; i++)
            dim_substitute((*part)->dims[i], note_loop, &points);
    for (int loop = 0; loop < MAX_LOOPS; loop++) {
        if (!(scalar->loops >> loop & 1))
            continue;
        points.loops[points.loop_count++] = loop;
        points.count = integer_multiply(points.count, points.extents[loop]);
    }
    return points;
}

static void points_advance(Points *points) {
    for (int i = points->loop_count - 1; i >= 0; i--) {
        int loop = points->loops[i];
        if (++points->at[loop] < points->extents[loop])
            return;
        points->at[loop] = 0;
    }
}

int64_t scalar_point_count(Pool *pool, const Scalar *scalar) {
    return points_of(pool, scalar).count;
}

/* A position outside the array lies behind a guard, so any element serves. */
static int64_t position_at(const Array *array, Dim position, const int64_t *at) {
    return integer_clamp(dim_evaluate(position, at), 0, tensor_count(array->contents) - 1);
}

static double evaluate(const Scalar *scalar, int64_t *at);

/* A sum over one loop, which is all that counts need. */
static double evaluate_sum(const Scalar *sum, int64_t *at) {
    int64_t *position = &at[FIRST_REDUCING + sum->dim_count - 1];
    double total = 0;
    for (*position = 0; *position < sum->dims[sum->dim_count - 1].constant; ++*position)
        total += evaluate(sum->operands[1], at);
    return total;
}

static double evaluate(const Scalar *scalar, int64_t *at) {
    if (scalar->kind == SCALAR_REDUCE)
        return evaluate_sum(scalar, at);
    double operands[3] = {0}, value = scalar->real;
    for (int i = 0; i < 3 && scalar->operands[i]; i++)
        operands[i] = evaluate(scalar->operands[i], at);
    int64_t index = scalar->dim_count ? dim_evaluate(scalar->dims[0], at) : 0;
    if (scalar->kind == SCALAR_LOAD)
        value =
            tensor_real(scalar->array->contents, position_at(scalar->array, scalar->dims[0], at));
    else if (scalar->kind == SCALAR_INDEX)
        value = (double)index;
    else if (scalar->kind == SCALAR_INSIDE)
        value = index >= 0 && index < scalar->dims[1].constant;
    else if (scalar->kind == SCALAR_GUARD)
        value = operands[operands[0] != 0 ? 1 : 2];
    else if (scalar->kind == SCALAR_APPLY)
        value = formula_apply(scalar->opcode, operands[0], operands[1], operands[2]);
    else if (scalar->kind == SCALAR_CONVERT)
        value = scalar->element == ELEMENT_BOOL ? operands[0] != 0 : operands[0];
    if (element_is(scalar->element, CLASS_INTEGER))
        return trunc(value);
    return scalar->element == ELEMENT_FLOAT ? (float)value : value;
}

/* A load is copied bit for bit, as a double cannot hold every int64. */
static Tensor *evaluate_all(Pool *pool, const Scalar *scalar, Points *points) {
    scalar = scalar_by_positions(pool, scalar);
    Tensor *table = tensor_reserve(pool->arena, scalar->element, &points->count, 1);
    for (int64_t i = 0; i < points->count; i++, points_advance(points)) {
        if (scalar->kind == SCALAR_LOAD)
            tensor_move(table, i, scalar->array->contents,
                        position_at(scalar->array, scalar->dims[0], points->at), 1);
        else
            tensor_set_real(table, i, evaluate(scalar, points->at));
    }
    return table;
}

static Array *narrowed(Array *array, Arena *arena) {
    static const ElementType elements[] = {ELEMENT_INT8, ELEMENT_UINT8, ELEMENT_INT16,
                                           ELEMENT_INT32};
    for (int i = 0; i < COUNT_OF(elements) && element_is(array->element, CLASS_INTEGER); i++) {
        if (element_bits(elements[i]) < element_bits(array->element) &&
            array->low >= (double)element_lowest(elements[i]) &&
            array->high <= (double)element_highest(elements[i]))
            return array_of_constant(array->name,
                                     tensor_convert(arena, array->contents, elements[i]), arena);
    }
    return array;
}

static bool is_uniform(const Tensor *table) {
    size_t size = element_storage(table->element, 1);
    return !memcmp(table->data, (const char *)table->data + size, tensor_size(table) - size);
}

const Scalar *scalar_tabulate(Pool *pool, const Scalar *scalar) {
    Points points = points_of(pool, scalar);
    const Tensor *table = evaluate_all(pool, scalar, &points);
    const char *name = scalar->array ? scalar->array->name : NULL;
    Array *array = narrowed(array_of_constant(name, table, pool->arena), pool->arena);
    Dim position = dim_of(0);
    for (int i = is_uniform(table) ? points.loop_count : 0; i < points.loop_count; i++) {
        int loop = points.loops[i];
        position = dim_add(dim_scale(position, points.extents[loop]), points.variables[loop]);
    }
    return scalar_convert(pool, scalar_load_position(pool, array, position), scalar->element);
}

void scalar_extremes(Pool *pool, const Scalar *scalar, double *least, double *greatest) {
    Points points = points_of(pool, scalar);
    const Tensor *table = evaluate_all(pool, scalar, &points);
    *least = *greatest = tensor_real(table, 0);
    for (int64_t i = 1; i < points.count; i++) {
        *least = formula_apply(FORMULA_MIN, *least, tensor_real(table, i), 0);
        *greatest = formula_apply(FORMULA_MAX, *greatest, tensor_real(table, i), 0);
    }
}

void scalar_conditions(const Scalar *domain, Scalars *conditions, Arena *arena) {
    if (scalar_applies(domain, FORMULA_AND)) {
        scalar_conditions(domain->operands[0], conditions, arena);
        scalar_conditions(domain->operands[1], conditions, arena);
    } else if (!scalar_is(domain, 1)) {
        LIST_PUSH(arena, conditions, domain);
    }
}

/* A product with a factor for each loop, so that the tables are as long as one axis. */
const Scalar *scalar_count(Pool *pool, const Scalar *domain, const Shape *extents,
                           ElementType element) {
    Scalars conditions = {0};
    scalar_conditions(domain, &conditions, pool->arena);
    const Scalar *count = scalar_number(pool, element, 1);
    Shape summed = *extents;
    for (summed.rank = 1; summed.rank <= extents->rank; summed.rank++) {
        const Scalar *own = scalar_integer(pool, ELEMENT_BOOL, 1);
        LIST_EACH (condition, &conditions)
            if ((*condition)->loops >> (FIRST_REDUCING + summed.rank - 1) & 1)
                own = scalar_binary(pool, FORMULA_AND, own, *condition);
        const Scalar *factor =
            scalar_integer(pool, element, extents->dims[summed.rank - 1].constant);
        if (!scalar_is(own, 1)) {
            const Scalar *term = scalar_integer(pool, ELEMENT_INT32, 1);
            factor = scalar_tabulate(pool, scalar_reduce(pool, FORMULA_ADD, term, own, &summed));
        }
        count = scalar_binary(pool, FORMULA_MULTIPLY, count, factor);
    }
    return count;
}
