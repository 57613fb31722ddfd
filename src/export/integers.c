#include "export/integers.h"

#include "export/tabulate.h"
#include "graph/numbers.h"

#include <math.h>

enum { MOST_PARTS = 4, MULTIPLIER_BITS = 30, SUM_BITS = 61, MOST_DEPTH = 12, BYTE_VALUES = 256 };

/* A multiplier that does not end in so many zeros almost never gives a half. */
enum { ROUND_MULTIPLIER_ZEROS = 12 };

/* A table of multipliers may be as long as the channels, not as a whole activation. */
enum { MOST_MULTIPLIERS = 1 << 16 };

/* The sum of offset and of scales[i] * integers[i]. Scales and offset are known doubles. */
typedef struct Affine {
    int count;
    const Scalar *scales[MOST_PARTS], *integers[MOST_PARTS];
    const Scalar *offset;
} Affine;

static double magnitude(const Scalar *integer) {
    return fmax(fabs(integer->low), fabs(integer->high));
}

static const Scalar *as_double(Pool *pool, const Scalar *scalar) {
    return scalar_convert(pool, scalar, ELEMENT_DOUBLE);
}

static const Scalar *widened_for(Pool *pool, const Scalar *integer, double largest) {
    return scalar_convert(pool, integer, largest < 0x1p31 ? ELEMENT_INT32 : ELEMENT_INT64);
}

static void affine_scale(Pool *pool, Affine *form, FormulaOpcode opcode, const Scalar *factor) {
    for (int i = 0; i < form->count; i++)
        form->scales[i] = scalar_binary(pool, opcode, form->scales[i], factor);
    if (!scalar_is(form->offset, 0))
        form->offset = scalar_binary(pool, opcode, form->offset, factor);
}

static bool affine_add(Pool *pool, Affine *sum, const Affine *other) {
    if (sum->count + other->count > MOST_PARTS)
        return false;
    for (int i = 0; i < other->count; i++, sum->count++) {
        sum->scales[sum->count] = other->scales[i];
        sum->integers[sum->count] = other->integers[i];
    }
    sum->offset = scalar_binary(pool, FORMULA_ADD, sum->offset, other->offset);
    return true;
}

static bool is_scaled_integer(const Affine *form) {
    return form->count == 1 && scalar_is(form->offset, 0);
}

static bool affine_multiply(Pool *pool, Affine *product, Affine *other) {
    if (!other->count) {
        affine_scale(pool, product, FORMULA_MULTIPLY, other->offset);
        return true;
    }
    if (!product->count) {
        affine_scale(pool, other, FORMULA_MULTIPLY, product->offset);
        *product = *other;
        return true;
    }
    double largest = magnitude(product->integers[0]) * magnitude(other->integers[0]);
    if (!is_scaled_integer(product) || !is_scaled_integer(other) || largest > 0x1p34)
        return false;
    affine_scale(pool, product, FORMULA_MULTIPLY, other->scales[0]);
    product->integers[0] =
        scalar_binary(pool, FORMULA_MULTIPLY, widened_for(pool, product->integers[0], largest),
                      other->integers[0]);
    return true;
}

static bool find_affine(Pool *pool, const Scalar *real, int depth, Affine *form) {
    *form = (Affine){.offset = scalar_number(pool, ELEMENT_DOUBLE, 0)};
    if (real->is_known && !(real->loops >> FIRST_REDUCING)) {
        form->offset = as_double(pool, real);
        return true;
    }
    const Scalar *first = real->operands[0];
    if (real->kind == SCALAR_CONVERT && !element_is(first->element, CLASS_REAL)) {
        form->scales[0] = scalar_number(pool, ELEMENT_DOUBLE, 1);
        form->integers[form->count++] = first;
        return magnitude(first) < 0x1p48;
    }
    Affine other;
    if (real->kind != SCALAR_APPLY || real->opcode > FORMULA_DIVIDE || depth > MOST_DEPTH ||
        !find_affine(pool, first, depth + 1, form) ||
        !find_affine(pool, real->operands[1], depth + 1, &other))
        return false;
    if (real->opcode == FORMULA_MULTIPLY)
        return affine_multiply(pool, form, &other);
    if (real->opcode == FORMULA_DIVIDE) {
        affine_scale(pool, form, FORMULA_DIVIDE, other.offset);
        return !other.count;
    }
    if (real->opcode == FORMULA_SUBTRACT)
        affine_scale(pool, &other, FORMULA_MULTIPLY, scalar_number(pool, ELEMENT_DOUBLE, -1));
    return affine_add(pool, form, &other);
}

const Scalar *integers_reduce(Pool *pool, FormulaOpcode reducer, const Scalar *term,
                              const Scalar *domain, const Shape *extents) {
    Affine form;
    if (!element_is(term->element, CLASS_REAL) || reducer == FORMULA_MULTIPLY ||
        !find_affine(pool, term, 0, &form) || !is_scaled_integer(&form) ||
        scalar_point_count(pool, form.scales[0]) > MOST_MULTIPLIERS)
        return scalar_reduce(pool, reducer, term, domain, extents);
    double largest = magnitude(form.integers[0]), least_scale = 0, greatest_scale = 0;
    scalar_extremes(pool, form.scales[0], &least_scale, &greatest_scale);
    if (reducer == FORMULA_ADD)
        largest *= (double)shape_count(extents).constant;
    if (largest > 0x1p62 || !isfinite(greatest_scale - least_scale) ||
        (reducer != FORMULA_ADD && least_scale <= 0))
        return scalar_reduce(pool, reducer, term, domain, extents);
    const Scalar *total =
        scalar_reduce(pool, reducer, widened_for(pool, form.integers[0], largest), domain, extents);
    return scalar_binary(
        pool, FORMULA_MULTIPLY, scalar_convert(pool, total, term->element),
        scalar_tabulate(pool, scalar_convert(pool, form.scales[0], term->element)));
}

const Scalar *integers_dequantize(Pool *pool, const Scalar *code, const Scalar *scale,
                                  const Scalar *zero_point) {
    if (!element_is(code->element, CLASS_REAL) && !scalar_is(zero_point, 0))
        code = widened_for(pool, code, magnitude(code) + magnitude(zero_point));
    code = scalar_binary(pool, FORMULA_SUBTRACT, code, zero_point);
    return scalar_binary(pool, FORMULA_MULTIPLY, scalar_convert(pool, code, scale->element), scale);
}

static const Scalar *clamp(Pool *pool, const Scalar *scalar, double low, double high) {
    scalar = scalar_binary(pool, FORMULA_MAX, scalar, scalar_number(pool, scalar->element, low));
    return scalar_binary(pool, FORMULA_MIN, scalar, scalar_number(pool, scalar->element, high));
}

/* The largest size that a known real takes; infinite if that is not worth knowing. */
static double largest_of(Pool *pool, const Scalar *known) {
    double least = 0, greatest = 0;
    if (scalar_point_count(pool, known) > MOST_MULTIPLIERS)
        return INFINITY;
    scalar_extremes(pool, known, &least, &greatest);
    return isnan(least) ? INFINITY : fmax(-least, greatest);
}

static const Scalar *fixed_point(Pool *pool, const Scalar *known, int shift) {
    const Scalar *scaled = scalar_binary(pool, FORMULA_MULTIPLY, known,
                                         scalar_number(pool, ELEMENT_DOUBLE, ldexp(1, shift)));
    scaled = scalar_apply(pool, FORMULA_ROUND, ELEMENT_DOUBLE, &scaled);
    return scalar_tabulate(pool, scalar_convert(pool, scaled, ELEMENT_INT64));
}

static bool may_give_halves(Pool *pool, const Affine *form, int shift) {
    const Scalar *unit =
        scalar_number(pool, ELEMENT_DOUBLE, ldexp(1, ROUND_MULTIPLIER_ZEROS - shift));
    double least = 1, greatest = 0;
    for (int i = 0; i < form->count && least > 0; i++) {
        const Scalar *rest = scalar_binary(pool, FORMULA_REMAINDER, form->scales[i], unit);
        scalar_extremes(pool, scalar_apply(pool, FORMULA_ABS, ELEMENT_DOUBLE, &rest), &least,
                        &greatest);
    }
    return least == 0;
}

static const Scalar *add_zero_point(Pool *pool, const Scalar *integer, const Scalar *zero_point) {
    return scalar_binary(pool, FORMULA_ADD,
                         widened_for(pool, integer, magnitude(integer) + magnitude(zero_point)),
                         zero_point);
}

/* The form rounded to an integer, plus the zero point; NULL if 64 bits would not hold it. Where no
 * halves arise, the offset takes in both the rounding and a constant zero point. */
static const Scalar *round_affine(Pool *pool, const Affine *form, const Scalar *zero_point) {
    if (is_scaled_integer(form) && scalar_is(form->scales[0], 1))
        return add_zero_point(pool, form->integers[0], zero_point);
    double largest_scale = 0x1p-24,
           largest_sum = 1 + largest_of(pool, form->offset) + magnitude(zero_point);
    for (int i = 0; i < form->count; i++) {
        double scale = largest_of(pool, form->scales[i]);
        largest_scale = fmax(largest_scale, scale);
        largest_sum += scale * (1 + magnitude(form->integers[i]));
    }
    if (largest_sum > 0x1p30)
        return NULL;
    int shift =
        (int)fmin(MULTIPLIER_BITS - ilogb(largest_scale) - 1, SUM_BITS - ilogb(largest_sum) - 1);
    if (shift <= 0)
        return NULL;
    const Scalar *sum = scalar_integer(pool, ELEMENT_INT64, 0);
    for (int i = 0; i < form->count; i++) {
        const Scalar *integer = scalar_convert(pool, form->integers[i], ELEMENT_INT64);
        const Scalar *multiplier = fixed_point(pool, form->scales[i], shift);
        sum = scalar_binary(pool, FORMULA_ADD, sum,
                            scalar_binary(pool, FORMULA_MULTIPLY, integer, multiplier));
    }
    bool floors = zero_point->kind == SCALAR_CONSTANT && !may_give_halves(pool, form, shift);
    const Scalar *offset =
        scalar_binary(pool, FORMULA_ADD, form->offset,
                      scalar_number(pool, ELEMENT_DOUBLE, floors ? zero_point->real + 0.5 : 0));
    sum = scalar_binary(pool, FORMULA_ADD, sum, fixed_point(pool, offset, shift));
    Scalar rescale = {.kind = SCALAR_RESCALE,
                      ELEMENT_INT32,
                      floors ? FORMULA_FLOOR : FORMULA_ROUND,
                      .dim_count = 1,
                      .operands = {sum},
                      .dims = {dim_of(shift)}};
    const Scalar *rounded = scalar_make(pool, &rescale);
    return floors ? rounded : add_zero_point(pool, rounded, zero_point);
}

/* Quantising keeps the order, so a Relu or Clip ahead of it only narrows the range of the codes. */
static const Scalar *quantize_fixed(Pool *pool, const Scalar *real, const Scalar *scale,
                                    const Scalar *zero_point) {
    double low = 0, high = 0;
    element_range(zero_point->element, &low, &high);
    bool is_uniform =
        scale->kind == SCALAR_CONSTANT && scale->real > 0 && zero_point->kind == SCALAR_CONSTANT;
    while (is_uniform && (scalar_applies(real, FORMULA_MIN) || scalar_applies(real, FORMULA_MAX)) &&
           real->operands[1]->kind == SCALAR_CONSTANT) {
        double code = rintf((float)(real->operands[1]->real / scale->real)) + zero_point->real;
        *(real->opcode == FORMULA_MAX ? &low : &high) = fmin(fmax(code, low), high);
        real = real->operands[0];
    }
    Affine form;
    if (!scale->is_known || !find_affine(pool, real, 0, &form) || !form.count)
        return NULL;
    affine_scale(pool, &form, FORMULA_DIVIDE, scale);
    const Scalar *code = round_affine(pool, &form, zero_point);
    return code ? clamp(pool, code, low, high) : NULL;
}

/* Finds the one byte that the scalar is a function of; false if anything else goes into it. */
static bool find_sole_byte(const Scalar *scalar, const Scalar **byte, int *budget) {
    if (scalar->kind == SCALAR_CONSTANT || scalar == *byte)
        return true;
    if (element_bits(scalar->element) == 8 && scalar->element != ELEMENT_BOOL && !*byte) {
        *byte = scalar;
        return true;
    }
    bool is_real = element_is(scalar->element, CLASS_REAL) || scalar->element == ELEMENT_BOOL;
    bool is_plain =
        scalar->kind == SCALAR_CONVERT
            ? is_real || scalar_fits(scalar->operands[0], scalar->element)
            : scalar->kind == SCALAR_APPLY && (is_real || scalar->opcode <= FORMULA_SUBTRACT);
    for (int i = 0; is_plain && i < 3 && scalar->operands[i]; i++)
        is_plain = --*budget > 0 && find_sole_byte(scalar->operands[i], byte, budget);
    return is_plain;
}

static const Scalar *replace_byte(Pool *pool, Scalar *part, void *user) {
    const Scalar *const *pair = user, *made = scalar_make(pool, part);
    return made == pair[0] ? pair[1] : made;
}

/* A look-up in the 256 values that `code` can take, or NULL if it is no function of one byte. */
static const Scalar *quantize_by_table(Pool *pool, const Scalar *code, ElementType element) {
    const Scalar *byte = NULL;
    int budget = BYTE_VALUES;
    if (!find_sole_byte(code, &byte, &budget) || !byte)
        return NULL;
    int64_t lowest = element_lowest(byte->element);
    Dim entry = dim_loop(pool->symbols, 0, dim_of(BYTE_VALUES));
    Scalar each = {
        .kind = SCALAR_INDEX, byte->element, .dim_count = 1, .dims = {dim_offset(entry, lowest)}};
    const Scalar *pair[] = {byte, scalar_make(pool, &each)};
    code = scalar_convert(pool, scalar_rewrite(pool, code, replace_byte, pair), element);
    Dim symbol = dim_fresh_size(pool->symbols);
    const Scalar *position =
        scalar_binary(pool, FORMULA_SUBTRACT, scalar_convert(pool, byte, ELEMENT_INT32),
                      scalar_integer(pool, ELEMENT_INT32, lowest));
    const Scalar *found = scalar_substitute(pool, scalar_tabulate(pool, code), &symbol, 1);
    return scalar_make(pool, &(Scalar){.kind = SCALAR_PICK,
                                       element,
                                       .dim_count = 2,
                                       .operands = {position, found},
                                       .dims = {symbol, dim_of(BYTE_VALUES)}});
}

const Scalar *integers_quantize(Pool *pool, const Scalar *real, const Scalar *scale,
                                const Scalar *zero_point) {
    ElementType element = zero_point->element;
    real = scalar_convert(pool, real, ELEMENT_FLOAT);
    const Scalar *code = quantize_fixed(pool, real, scale, zero_point);
    if (code)
        return scalar_convert(pool, code, element);
    double low = 0, high = 0;
    element_range(element, &low, &high);
    code = scalar_binary(pool, FORMULA_DIVIDE, real, scale);
    code = scalar_apply(pool, FORMULA_ROUND, ELEMENT_FLOAT, &code);
    code = scalar_convert(pool, code, element_bits(element) > 16 ? ELEMENT_DOUBLE : ELEMENT_FLOAT);
    code = clamp(pool, scalar_binary(pool, FORMULA_ADD, code, zero_point), low, high);
    const Scalar *looked_up = quantize_by_table(pool, code, element);
    return looked_up ? looked_up : scalar_convert(pool, code, element);
}
