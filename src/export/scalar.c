#include "export/scalar.h"

#include "graph/numbers.h"

#include <math.h>
#include <string.h>

static bool is_real(ElementType element) {
    return element_is(element, CLASS_REAL);
}

static bool gives_truth(FormulaOpcode opcode) {
    return opcode >= FORMULA_EQUAL && opcode <= FORMULA_NOT;
}

ElementType element_promoted(ElementType element) {
    return element_bits(element) < 32 ? ELEMENT_INT32 : element;
}

bool scalar_fits(const Scalar *scalar, ElementType element) {
    double low = 0, high = 0;
    element_range(element, &low, &high);
    return scalar->low >= low && scalar->high <= high;
}

/* These opcodes have their extremes where their operands do. */
static void bound_corners(Scalar *scalar, FormulaOpcode opcode, const Scalar *a, const Scalar *b) {
    if (opcode != FORMULA_ADD && opcode != FORMULA_SUBTRACT && opcode != FORMULA_MULTIPLY &&
        opcode != FORMULA_MIN && opcode != FORMULA_MAX)
        return;
    for (int corner = 0; corner < 4; corner++) {
        double value =
            formula_apply(opcode, corner & 1 ? a->low : a->high, corner & 2 ? b->low : b->high, 0);
        scalar->low = corner ? fmin(scalar->low, value) : value;
        scalar->high = corner ? fmax(scalar->high, value) : value;
    }
}

static void bound_total(Scalar *scalar) {
    double count = 1;
    for (int i = 0; i < scalar->dim_count; i++)
        count *= (double)scalar->dims[i].constant;
    if (scalar->opcode == FORMULA_ADD) {
        scalar->low = fmin(scalar->operands[0]->low * count, 0);
        scalar->high = fmax(scalar->operands[0]->high * count, 0);
    } else if (scalar->opcode != FORMULA_MULTIPLY) {
        scalar->low = scalar->operands[0]->low;
        scalar->high = scalar->operands[0]->high;
    }
}

/* Only integers are bounded. False for one that may be any of its type. */
static bool find_range(Scalar *scalar) {
    const Scalar *first = scalar->operands[0];
    scalar->low = -INFINITY;
    scalar->high = INFINITY;
    if (scalar->kind == SCALAR_CONSTANT) {
        scalar->low = scalar->high = scalar->real;
    } else if (is_real(scalar->element)) {
        return true;
    } else if (scalar->kind == SCALAR_LOAD) {
        scalar->low = scalar->array->low;
        scalar->high = scalar->array->high;
    } else if (scalar->kind == SCALAR_CONVERT || scalar->kind == SCALAR_RESCALE) {
        scalar->low = floor(ldexp(first->low, -(int)scalar->dims[0].constant));
        scalar->high = ceil(ldexp(first->high, -(int)scalar->dims[0].constant));
    } else if (scalar->kind == SCALAR_REDUCE) {
        bound_total(scalar);
    } else if (scalar->kind == SCALAR_APPLY) {
        bound_corners(scalar, scalar->opcode, first, scalar->operands[1]);
    }
    if (scalar_fits(scalar, scalar->element))
        return true;
    element_range(scalar->element, &scalar->low, &scalar->high);
    return false;
}

static void summarize(Scalar *scalar) {
    scalar->loops = 0;
    scalar->reduction = scalar->kind == SCALAR_REDUCE ? scalar : NULL;
    scalar->is_known =
        !scalar->reduction && (!scalar->array || scalar->array->role == ARRAY_CONSTANT);
    for (int i = 0; i < scalar->dim_count; i++) {
        scalar->loops |= dim_loops(scalar->dims[i]);
        scalar->is_known &= !dim_has_symbols(scalar->dims[i]);
    }
    for (int i = 0; i < 3 && scalar->operands[i]; i++) {
        const Scalar *operand = scalar->operands[i];
        scalar->loops |= operand->loops;
        scalar->is_known &= operand->is_known;
        scalar->reduction = scalar->reduction ? scalar->reduction : operand->reduction;
    }
    if (scalar->kind == SCALAR_REDUCE)
        scalar->loops &= (UINT64_C(1) << FIRST_REDUCING) - 1;
    bool may_wrap = !find_range(scalar);
    /* What is known is worked out in doubles, which neither wrap around nor divide as integers. */
    if (element_is(scalar->element, CLASS_INTEGER) && scalar->operands[0])
        scalar->is_known &= !may_wrap && scalar->kind != SCALAR_RESCALE;
}

static const Scalar *intern(Pool *pool, const Scalar *model) {
    size_t start = offsetof(Scalar, kind);
    size_t end = offsetof(Scalar, dims) + (size_t)model->dim_count * sizeof(Dim);
    void **slot = table_slot(&pool->scalars, (const char *)model + start, end - start);
    if (!*slot) {
        *slot = ARENA_COPY(pool->arena, Scalar, model, 1);
        summarize(*slot);
    }
    return *slot;
}

const Scalar *scalar_integer(Pool *pool, ElementType element, int64_t integer) {
    if (is_real(element))
        return scalar_number(pool, element, (double)integer);
    uint64_t bits = 0;
    Tensor stored = {.element = element, .data = &bits};
    tensor_set_integer(&stored, 0, integer);
    return intern(pool, &(Scalar){.element = element,
                                  .real = tensor_real(&stored, 0),
                                  .integer = tensor_integer(&stored, 0)});
}

const Scalar *scalar_number(Pool *pool, ElementType element, double number) {
    uint64_t bits = 0;
    Tensor stored = {.element = element, .data = &bits};
    tensor_set_real(&stored, 0, number);
    if (!is_real(element))
        return scalar_integer(pool, element, tensor_integer(&stored, 0));
    return intern(pool, &(Scalar){.element = element, .real = tensor_real(&stored, 0)});
}

Dim scalar_position(const Scalar *load) {
    return load->dim_count == 1 ? load->dims[0] : array_position(load->array, load->dims);
}

static const Scalar *simplify_load(Pool *pool, const Scalar *load) {
    const Tensor *tensor = load->array->contents;
    if (load->array->role != ARRAY_CONSTANT)
        return NULL;
    Dim position = scalar_position(load);
    if (!is_real(load->element) && load->array->low == load->array->high &&
        fabs(load->array->low) < 0x1p53)
        position = dim_of(0);
    if (!dim_is_constant(position))
        return NULL;
    if (position.constant < 0 || position.constant >= tensor_count(tensor))
        return scalar_number(pool, load->element, 0); /* behind a guard that never holds */
    return is_real(load->element)
               ? scalar_number(pool, load->element, tensor_real(tensor, position.constant))
               : scalar_integer(pool, load->element, tensor_integer(tensor, position.constant));
}

static const Scalar *simplify_apply(Pool *pool, const Scalar *model) {
    const Scalar *a = model->operands[0], *b = model->operands[1];
    FormulaOpcode opcode = model->opcode;
    bool is_constant = a->kind == SCALAR_CONSTANT && (!b || b->kind == SCALAR_CONSTANT);
    if (opcode == FORMULA_SELECT)
        return a->kind != SCALAR_CONSTANT ? NULL : model->operands[a->integer ? 1 : 2];
    if (is_constant && is_real(a->element))
        return scalar_number(pool, model->element,
                             formula_apply(opcode, a->real, b ? b->real : 0, 0));
    if (!b)
        return NULL;
    int unit = opcode == FORMULA_ADD || opcode == FORMULA_SUBTRACT ? 0 : 1;
    bool commutes = opcode == FORMULA_ADD || opcode == FORMULA_MULTIPLY || opcode == FORMULA_AND;
    if ((commutes || opcode == FORMULA_SUBTRACT || opcode == FORMULA_DIVIDE) && scalar_is(b, unit))
        return a;
    if (commutes && scalar_is(a, unit))
        return b;
    if (opcode == FORMULA_POWER && scalar_is(b, 2))
        return scalar_binary(pool, FORMULA_MULTIPLY, a, a);
    if (unit == 0 && b->kind == SCALAR_CONSTANT && b->real < 0 && b->real > -0x1p31)
        return scalar_binary(pool, opcode == FORMULA_ADD ? FORMULA_SUBTRACT : FORMULA_ADD, a,
                             scalar_number(pool, b->element, -b->real));
    bool is_exact = !is_real(a->element) && fabs(b->low) < 0x1p53 && fabs(b->high) < 0x1p53;
    if (is_exact && ((opcode == FORMULA_MIN && a->high <= b->low) ||
                     (opcode == FORMULA_MAX && a->low >= b->high)))
        return a;
    return NULL;
}

static const Scalar *simplify_convert(Pool *pool, const Scalar *model) {
    const Scalar *operand = model->operands[0];
    if (operand->element == model->element)
        return operand;
    if (operand->kind == SCALAR_CONSTANT)
        return is_real(operand->element) || is_real(model->element)
                   ? scalar_number(pool, model->element, operand->real)
                   : scalar_integer(pool, model->element, operand->integer);
    const Scalar *inner = operand->kind == SCALAR_CONVERT ? operand->operands[0] : NULL;
    bool widens = inner && !is_real(inner->element) && !is_real(operand->element) &&
                  element_bits(inner->element) <= element_bits(operand->element) &&
                  scalar_fits(inner, operand->element);
    return widens ? scalar_convert(pool, inner, model->element) : NULL;
}

static const Scalar *simplify(Pool *pool, const Scalar *model) {
    const Scalar *first = model->operands[0];
    const Dim *dims = model->dims;
    switch (model->kind) {
    case SCALAR_LOAD:
        return simplify_load(pool, model);
    case SCALAR_APPLY:
        return simplify_apply(pool, model);
    case SCALAR_CONVERT:
        return simplify_convert(pool, model);
    case SCALAR_GUARD:
        return first->kind != SCALAR_CONSTANT ? NULL : model->operands[first->integer ? 1 : 2];
    case SCALAR_INSIDE:
        if (dim_highest(dims[0]) < 0 || dim_lowest(dims[0]) >= dims[1].constant)
            return scalar_integer(pool, ELEMENT_BOOL, 0);
        return dim_lowest(dims[0]) >= 0 && dim_highest(dims[0]) < dims[1].constant
                   ? scalar_integer(pool, ELEMENT_BOOL, 1)
                   : NULL;
    default:
        return NULL;
    }
}

const Scalar *scalar_make(Pool *pool, const Scalar *model) {
    const Scalar *simpler = simplify(pool, model);
    return simpler ? simpler : intern(pool, model);
}

static const Scalar *make_load(Pool *pool, Array *array, const Dim *dims, int count) {
    Scalar load = {.kind = SCALAR_LOAD, array->element, .dim_count = count, .array = array};
    memcpy(load.dims, dims, (size_t)count * sizeof(Dim));
    return scalar_make(pool, &load);
}

const Scalar *scalar_load(Pool *pool, Array *array, const Dim *index) {
    return make_load(pool, array, index, array->shape.rank);
}

const Scalar *scalar_load_position(Pool *pool, Array *array, Dim position) {
    return make_load(pool, array, &position, 1);
}

const Scalar *scalar_convert(Pool *pool, const Scalar *scalar, ElementType element) {
    return scalar_make(pool, &(Scalar){.kind = SCALAR_CONVERT, element, .operands = {scalar}});
}

const Scalar *scalar_domain(Pool *pool, const Access *access) {
    const Scalar *domain = scalar_integer(pool, ELEMENT_BOOL, 1);
    LIST_EACH (bound, &access->domain) {
        Scalar inside = {.kind = SCALAR_INSIDE,
                         ELEMENT_BOOL,
                         .dim_count = 2,
                         .dims = {bound->value, bound->limit}};
        domain = scalar_binary(pool, FORMULA_AND, domain, scalar_make(pool, &inside));
    }
    return domain;
}

const Scalar *scalar_apply(Pool *pool, FormulaOpcode opcode, ElementType element,
                           const Scalar *const *operands) {
    Scalar model = {.kind = SCALAR_APPLY, gives_truth(opcode) ? ELEMENT_BOOL : element, opcode};
    for (int i = 0; i < formula_operand_count(opcode); i++) {
        bool is_truth = (opcode >= FORMULA_AND && opcode <= FORMULA_NOT) ||
                        (opcode == FORMULA_SELECT && i == 0);
        model.operands[i] = scalar_convert(pool, operands[i], is_truth ? ELEMENT_BOOL : element);
    }
    return scalar_make(pool, &model);
}

const Scalar *scalar_binary(Pool *pool, FormulaOpcode opcode, const Scalar *a, const Scalar *b) {
    return scalar_apply(pool, opcode, a->element, (const Scalar *[]){a, b, NULL});
}

const Scalar *scalar_of_formula(Pool *pool, const Formula *formula, ElementType element,
                                const Scalar *const *inputs) {
    const Scalar **values = ARENA_ARRAY(pool->arena, const Scalar *, formula->steps.count);
    for (int number = 0; number < formula->steps.count; number++) {
        const FormulaStep *step = &formula->steps.items[number];
        const Scalar *operands[3] = {0};
        for (int i = 0; i < formula_operand_count(step->opcode); i++)
            operands[i] = values[step->operands[i]];
        if (step->opcode == FORMULA_INPUT)
            values[number] = inputs[step->input];
        else if (step->opcode == FORMULA_CONSTANT)
            values[number] = scalar_number(pool, element, step->constant);
        else
            values[number] = scalar_apply(pool, step->opcode, element, operands);
    }
    return values[formula->result];
}

const Scalar *scalar_identity(Pool *pool, FormulaOpcode reducer, ElementType element) {
    if (reducer == FORMULA_ADD || reducer == FORMULA_MULTIPLY)
        return scalar_integer(pool, element, reducer == FORMULA_MULTIPLY);
    if (is_real(element))
        return scalar_number(pool, element, reducer == FORMULA_MAX ? -INFINITY : INFINITY);
    if (reducer == FORMULA_MAX)
        return scalar_integer(pool, element, element_lowest(element));
    return scalar_integer(pool, element, element == ELEMENT_UINT64 ? -1 : element_highest(element));
}

const Scalar *scalar_reduce(Pool *pool, FormulaOpcode reducer, const Scalar *term,
                            const Scalar *domain, const Shape *extents) {
    Scalar model = {.kind = SCALAR_REDUCE, term->element, reducer, extents->rank, {term, domain}};
    memcpy(model.dims, extents->dims, (size_t)extents->rank * sizeof(Dim));
    return scalar_make(pool, &model);
}

void pool_variables(Pool *pool, const Shape *shape, Dim *variables) {
    for (int axis = 0; axis < shape->rank; axis++)
        variables[axis] = dim_loop(pool->symbols, axis, shape->dims[axis]);
}
