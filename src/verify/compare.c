#include "verify/compare.h"

#include "base/bytes.h"
#include "base/decimal.h"
#include "base/integer.h"
#include "graph/numbers.h"
#include "graph/type.h"

#include <inttypes.h>
#include <math.h>

enum { BLOCK = 512 };

/* A magnitude from here up that repeats is a mask's stand-in for infinity, and says nothing of how
 * large the other elements are. */
#define SENTINEL_MAGNITUDE 1e4

/* The scale of a result that is all zeros. */
#define ZERO_SCALE 0.1

typedef struct Allowance {
    double relative, of_scale, jitter;
} Allowance;

static Allowance allowance_of(ElementType element) {
    switch (element) {
    case ELEMENT_DOUBLE:
        return (Allowance){1e-6, 1e-7, 0x1p-50};
    case ELEMENT_FLOAT:
        return (Allowance){1e-4, 3e-5, 0x1p-21};
    case ELEMENT_FLOAT16:
        return (Allowance){1e-2, 1e-2, 0x1p-10};
    case ELEMENT_BFLOAT16:
        return (Allowance){5e-2, 5e-2, 0x1p-7};
    default:
        return (Allowance){0};
    }
}

ElementType precision_coarser(ElementType a, ElementType b) {
    return allowance_of(b).relative > allowance_of(a).relative ? b : a;
}

double precision_jitter(ElementType element) {
    return allowance_of(element).jitter;
}

/* Complex numbers are compared part by part. */
static Tensor as_reals(const Tensor *tensor) {
    Tensor reals = *tensor;
    if (element_is(tensor->element, CLASS_COMPLEX)) {
        reals.element = tensor->element == ELEMENT_COMPLEX64 ? ELEMENT_FLOAT : ELEMENT_DOUBLE;
        reals.dims[0] = 2 * tensor_count(tensor);
        reals.rank = 1;
    }
    return reals;
}

static double scale_below(const Tensor *tensor, double ceiling) {
    double block[BLOCK];
    double scale = 0;
    int64_t repeats = 0;
    int64_t count = tensor_count(tensor);
    for (int64_t start = 0; start < count; start += BLOCK) {
        int64_t length = integer_min(BLOCK, count - start);
        tensor_load_reals(tensor, start, 1, length, block);
        for (int64_t i = 0; i < length; i++) {
            double magnitude = fabs(block[i]);
            if (magnitude >= scale && magnitude < ceiling) {
                repeats = magnitude == scale ? repeats + 1 : 1;
                scale = magnitude;
            }
        }
    }
    if (!isinf(ceiling) || scale < SENTINEL_MAGNITUDE || repeats < 2)
        return scale;
    double rest = scale_below(tensor, scale);
    return rest * 100 < scale ? rest : scale;
}

static double real_error(double expected, double actual) {
    if (expected == actual || (isnan(expected) && isnan(actual)))
        return 0;
    return isfinite(expected) && isfinite(actual) ? fabs(actual - expected) : INFINITY;
}

/* For elements whose doubles are equal, which says too little of strings and large integers. */
static bool differs_exactly(const Tensor *expected, const Tensor *actual, int64_t position) {
    if (expected->element == ELEMENT_STRING)
        return !bytes_equal(((const Bytes *)expected->data)[position],
                            ((const Bytes *)actual->data)[position]);
    return tensor_integer(expected, position) != tensor_integer(actual, position);
}

static const char *element_text(const Tensor *tensor, int64_t position, Arena *arena) {
    Text text = {.arena = arena};
    if (tensor->element == ELEMENT_STRING) {
        Bytes string = ((const Bytes *)tensor->data)[position];
        return string_quote(arena,
                            string.size ? string_from_bytes(arena, string.data, string.size) : "");
    }
    if (element_is(tensor->element, CLASS_REAL))
        decimal_append(&text, tensor_real(tensor, position),
                       tensor->element == ELEMENT_DOUBLE ? PRECISION_DOUBLE : PRECISION_FLOAT);
    else
        text_format(&text, tensor->element == ELEMENT_UINT64 ? "%" PRIu64 : "%" PRId64,
                    tensor_integer(tensor, position));
    return text_string(&text);
}

static const char *describe_fault(const Tensor *expected, const Tensor *actual, int64_t position,
                                  const Difference *difference, Arena *arena) {
    Text text = {.arena = arena};
    text_format(&text, "%" PRId64 " of %" PRId64 " elements differ, such as [", difference->outside,
                difference->count);
    for (int axis = 0; axis < expected->rank; axis++)
        text_format(&text, "%s%" PRId64, axis ? "," : "",
                    position / tensor_product(expected, axis + 1, expected->rank) %
                        expected->dims[axis]);
    text_format(&text, "]: %s became %s", element_text(expected, position, arena),
                element_text(actual, position, arena));
    return text_string(&text);
}

static Tolerance settle(const Tolerance *tolerance, ElementType element, double scale) {
    Allowance allowance = {0};
    if (element_is(element, CLASS_REAL))
        allowance = allowance_of(precision_coarser(element, tolerance->precision));
    if (element == ELEMENT_STRING || element == ELEMENT_BOOL)
        return (Tolerance){0};
    return (Tolerance){
        .absolute = tolerance->absolute >= 0
                        ? tolerance->absolute
                        : allowance.of_scale * (scale > 0 ? scale : ZERO_SCALE),
        .relative = tolerance->relative >= 0 ? tolerance->relative : allowance.relative,
    };
}

static Difference compare_elements(const Tensor *expected, const Tensor *actual,
                                   const Tolerance *tolerance, Arena *arena) {
    bool is_text = expected->element == ELEMENT_STRING;
    bool is_real = element_is(expected->element, CLASS_REAL);
    Difference difference = {.comparable = true, .count = tensor_count(expected)};
    difference.scale = is_text ? 0 : scale_below(expected, INFINITY);
    Tolerance allowed = settle(tolerance, expected->element, difference.scale);
    double wanted[BLOCK] = {0};
    double found[BLOCK] = {0};
    double worst_error = 0;
    int64_t worst = 0;
    for (int64_t start = 0; start < difference.count; start += BLOCK) {
        int64_t length = integer_min(BLOCK, difference.count - start);
        if (!is_text) {
            tensor_load_reals(expected, start, 1, length, wanted);
            tensor_load_reals(actual, start, 1, length, found);
        }
        for (int64_t i = 0; i < length; i++) {
            double error = real_error(wanted[i], found[i]);
            if (!is_real && error == 0)
                error = differs_exactly(expected, actual, start + i);
            difference.not_finite += !isfinite(wanted[i]);
            difference.not_numbers += isnan(wanted[i]) != 0;
            difference.squared_error += error * error;
            if (error > difference.largest_error)
                difference.largest_error = error;
            if (!isinf(error) && !(error > allowed.absolute + allowed.relative * fabs(wanted[i])))
                continue;
            difference.outside++;
            worst = error > worst_error ? start + i : worst;
            worst_error = fmax(error, worst_error);
        }
    }
    if (difference.outside)
        difference.fault = describe_fault(expected, actual, worst, &difference, arena);
    return difference;
}

static Difference compare_items(const Tensor *expected, const Tensor *actual,
                                const Tolerance *tolerance, Arena *arena) {
    Difference all = {.comparable = true};
    int64_t count = expected->container == CONTAINER_MAP ? 2 : expected->dims[0];
    for (int64_t position = 0; position < count; position++) {
        Difference item = tensor_compare(tensor_items(expected)[position],
                                         tensor_items(actual)[position], tolerance, arena);
        if (item.fault && !all.fault)
            all.fault = string_format(arena, "item %" PRId64 ": %s", position, item.fault);
        all.comparable &= item.comparable;
        all.count += item.count;
        all.not_finite += item.not_finite;
        all.not_numbers += item.not_numbers;
        all.outside += item.outside;
        all.squared_error += item.squared_error;
        all.largest_error = fmax(all.largest_error, item.largest_error);
        all.scale = fmax(all.scale, item.scale);
    }
    return all;
}

static bool have_same_form(const Tensor *a, const Tensor *b) {
    if (a->container != b->container)
        return false;
    if (a->container != CONTAINER_TENSOR)
        return a->container != CONTAINER_SEQUENCE || a->dims[0] == b->dims[0];
    return a->element == b->element && a->rank == b->rank &&
           memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

static const char *form_text(const Tensor *tensor, Arena *arena) {
    if (tensor->container == CONTAINER_SEQUENCE)
        return string_format(arena, "a sequence of %" PRId64, tensor->dims[0]);
    Type type = type_of_tensor(tensor, arena);
    return tensor->container == CONTAINER_OPTIONAL ? "nothing" : type_text(&type, arena);
}

Difference tensor_compare(const Tensor *expected, const Tensor *actual, const Tolerance *tolerance,
                          Arena *arena) {
    if (!have_same_form(expected, actual))
        return (Difference){.fault =
                                string_format(arena, "%s became %s", form_text(expected, arena),
                                              form_text(actual, arena))};
    if (expected->container == CONTAINER_OPTIONAL)
        return (Difference){.comparable = true};
    if (expected->container != CONTAINER_TENSOR)
        return compare_items(expected, actual, tolerance, arena);
    Tensor wanted = as_reals(expected);
    Tensor found = as_reals(actual);
    return compare_elements(&wanted, &found, tolerance, arena);
}
