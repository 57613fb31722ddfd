#include "graph/numbers.h"

#include "base/integer.h"
#include "graph/small_float.h"

#include <math.h>

/* Conversions that pass through another type do so this many elements at a time. */
enum { CHUNK = 256 };

typedef float LooseFloat __attribute__((aligned(1), may_alias));
typedef double LooseDouble __attribute__((aligned(1), may_alias));
typedef uint16_t Loose16 __attribute__((aligned(1), may_alias));
typedef uint32_t Loose32 __attribute__((aligned(1), may_alias));
typedef int64_t Loose64 __attribute__((aligned(1), may_alias));

/* An element narrower than a byte starts at the low bits, and may straddle two bytes. */
static unsigned packed_get(const uint8_t *data, int64_t position, int width) {
    int64_t bit = position * width;
    unsigned window = data[bit / 8];
    if (bit % 8 + width > 8)
        window |= (unsigned)data[bit / 8 + 1] << 8;
    return window >> bit % 8 & ((1U << width) - 1);
}

static void packed_set(uint8_t *data, int64_t position, int width, unsigned pattern) {
    int64_t bit = position * width;
    unsigned mask = ((1U << width) - 1) << bit % 8, window = pattern << bit % 8 & mask;
    data[bit / 8] = (uint8_t)((data[bit / 8] & ~mask) | window);
    if (bit % 8 + width > 8)
        data[bit / 8 + 1] = (uint8_t)((data[bit / 8 + 1] & ~(mask >> 8)) | window >> 8);
}

/* The elements' bits, extended with zeros. */
static void load_patterns(const Tensor *tensor, int64_t start, int64_t step, int64_t count,
                          int64_t *patterns) {
    const void *data = tensor->data;
    int width = element_bits(tensor->element);
    if (width == 64)
        for (int64_t i = 0; i < count; i++)
            patterns[i] = ((const Loose64 *)data)[start + i * step];
    else if (width == 32)
        for (int64_t i = 0; i < count; i++)
            patterns[i] = ((const Loose32 *)data)[start + i * step];
    else if (width == 16)
        for (int64_t i = 0; i < count; i++)
            patterns[i] = ((const Loose16 *)data)[start + i * step];
    else if (width == 8)
        for (int64_t i = 0; i < count; i++)
            patterns[i] = ((const uint8_t *)data)[start + i * step];
    else
        for (int64_t i = 0; i < count; i++)
            patterns[i] = packed_get(data, start + i * step, width);
}

static void store_patterns(Tensor *tensor, int64_t start, int64_t count, const int64_t *patterns) {
    void *data = tensor->data;
    int width = element_bits(tensor->element);
    if (width == 64)
        for (int64_t i = 0; i < count; i++)
            ((Loose64 *)data)[start + i] = patterns[i];
    else if (width == 32)
        for (int64_t i = 0; i < count; i++)
            ((Loose32 *)data)[start + i] = (uint32_t)patterns[i];
    else if (width == 16)
        for (int64_t i = 0; i < count; i++)
            ((Loose16 *)data)[start + i] = (uint16_t)patterns[i];
    else if (width == 8)
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)data)[start + i] = (uint8_t)patterns[i];
    else
        for (int64_t i = 0; i < count; i++)
            packed_set(data, start + i, width, (unsigned)patterns[i]);
}

static int64_t truncate_real(double real, ElementType element) {
    if (element == ELEMENT_BOOL)
        return real != 0;
    /* The standard leaves a real outside the range open. For the packed types its tests expect 0.
     */
    if (element_bits(element) < 8 && !(real > (double)element_lowest(element) - 1 &&
                                       real < (double)element_highest(element) + 1))
        return 0;
    if (fabs(real) < 0x1p63)
        return (int64_t)real;
    if (isnan(real))
        return 0;
    if (real > 0 && element == ELEMENT_UINT64)
        return (int64_t)(real < 0x1p64 ? (uint64_t)real : UINT64_MAX);
    return real > 0 ? element_highest(element) : element_lowest(element);
}

static void load_narrow_reals(const Tensor *tensor, int64_t start, int64_t step, int64_t count,
                              double *reals) {
    int64_t integers[CHUNK];
    if (element_is(tensor->element, CLASS_REAL)) {
        load_patterns(tensor, start, step, count, integers);
        for (int64_t i = 0; i < count; i++)
            reals[i] = small_float_decode(tensor->element, (unsigned)integers[i]);
        return;
    }
    tensor_load_integers(tensor, start, step, count, integers);
    bool is_unsigned = tensor->element == ELEMENT_UINT64;
    for (int64_t i = 0; i < count; i++)
        reals[i] = is_unsigned ? (double)(uint64_t)integers[i] : (double)integers[i];
}

void tensor_load_reals(const Tensor *tensor, int64_t start, int64_t step, int64_t count,
                       double *reals) {
    const void *data = tensor->data;
    if (step == 0 && count > 1) {
        double real = tensor_real(tensor, start);
        for (int64_t i = 0; i < count; i++)
            reals[i] = real;
    } else if (tensor->element == ELEMENT_FLOAT)
        for (int64_t i = 0; i < count; i++)
            reals[i] = ((const LooseFloat *)data)[start + i * step];
    else if (tensor->element == ELEMENT_DOUBLE)
        for (int64_t i = 0; i < count; i++)
            reals[i] = ((const LooseDouble *)data)[start + i * step];
    else
        for (int64_t done = 0; done < count; done += CHUNK)
            load_narrow_reals(tensor, start + done * step, step, integer_min(CHUNK, count - done),
                              reals + done);
}

void tensor_load_integers(const Tensor *tensor, int64_t start, int64_t step, int64_t count,
                          int64_t *integers) {
    ElementType element = tensor->element;
    if (element_is(element, CLASS_REAL)) {
        for (int64_t i = 0; i < count; i++)
            integers[i] = truncate_real(tensor_real(tensor, start + i * step), ELEMENT_INT64);
        return;
    }
    load_patterns(tensor, start, step, count, integers);
    if (element == ELEMENT_BOOL) {
        for (int64_t i = 0; i < count; i++)
            integers[i] = integers[i] != 0;
    } else if (element != ELEMENT_INT64 && element_is(element, CLASS_SIGNED)) {
        int64_t sign = -element_lowest(element);
        for (int64_t i = 0; i < count; i++)
            integers[i] = (integers[i] ^ sign) - sign;
    }
}

static void store_narrow_reals(Tensor *tensor, int64_t start, int64_t count, const double *reals,
                               Rounding rounding) {
    int64_t patterns[CHUNK];
    if (element_is(tensor->element, CLASS_REAL))
        for (int64_t i = 0; i < count; i++)
            patterns[i] = small_float_encode(tensor->element, reals[i], rounding);
    else
        for (int64_t i = 0; i < count; i++)
            patterns[i] = truncate_real(reals[i], tensor->element);
    store_patterns(tensor, start, count, patterns);
}

void tensor_store_rounded(Tensor *tensor, int64_t start, int64_t count, const double *reals,
                          Rounding rounding) {
    void *data = tensor->data;
    if (tensor->element == ELEMENT_FLOAT)
        for (int64_t i = 0; i < count; i++)
            ((LooseFloat *)data)[start + i] = (float)reals[i];
    else if (tensor->element == ELEMENT_DOUBLE)
        for (int64_t i = 0; i < count; i++)
            ((LooseDouble *)data)[start + i] = reals[i];
    else
        for (int64_t done = 0; done < count; done += CHUNK)
            store_narrow_reals(tensor, start + done, integer_min(CHUNK, count - done), reals + done,
                               rounding);
}

void tensor_store_reals(Tensor *tensor, int64_t start, int64_t count, const double *reals) {
    tensor_store_rounded(tensor, start, count, reals, (Rounding){0});
}

void tensor_store_integers(Tensor *tensor, int64_t start, int64_t count, const int64_t *integers) {
    if (tensor->element == ELEMENT_BOOL)
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)tensor->data)[start + i] = integers[i] != 0;
    else if (element_is(tensor->element, CLASS_REAL))
        for (int64_t i = 0; i < count; i++)
            tensor_set_real(tensor, start + i, (double)integers[i]);
    else
        store_patterns(tensor, start, count, integers);
}

NumberKind element_number_kind(ElementType element) {
    if (element_is(element, CLASS_REAL))
        return NUMBERS_REAL;
    return element == ELEMENT_UINT64 ? NUMBERS_UNSIGNED : NUMBERS_SIGNED;
}

void tensor_load_numbers(const Tensor *tensor, NumberKind kind, int64_t start, int64_t step,
                         int64_t count, Number *numbers) {
    if (kind == NUMBERS_REAL)
        tensor_load_reals(tensor, start, step, count, &numbers->real);
    else
        tensor_load_integers(tensor, start, step, count, &numbers->integer);
}

void tensor_store_numbers(Tensor *tensor, NumberKind kind, int64_t start, int64_t count,
                          const Number *numbers) {
    if (kind == NUMBERS_REAL)
        tensor_store_reals(tensor, start, count, &numbers->real);
    else
        tensor_store_integers(tensor, start, count, &numbers->integer);
}

double tensor_real(const Tensor *tensor, int64_t position) {
    double real = 0;
    tensor_load_reals(tensor, position, 1, 1, &real);
    return real;
}

int64_t tensor_integer(const Tensor *tensor, int64_t position) {
    int64_t integer = 0;
    tensor_load_integers(tensor, position, 1, 1, &integer);
    return integer;
}

void tensor_set_real(Tensor *tensor, int64_t position, double real) {
    tensor_store_reals(tensor, position, 1, &real);
}

void tensor_set_integer(Tensor *tensor, int64_t position, int64_t integer) {
    tensor_store_integers(tensor, position, 1, &integer);
}

double *tensor_reals(const Tensor *tensor, Arena *arena) {
    double *reals = arena_reserve(arena, (size_t)tensor_count(tensor), sizeof *reals);
    tensor_load_reals(tensor, 0, 1, tensor_count(tensor), reals);
    return reals;
}

int64_t *tensor_integers(const Tensor *tensor, Arena *arena) {
    int64_t *integers = arena_reserve(arena, (size_t)tensor_count(tensor), sizeof *integers);
    tensor_load_integers(tensor, 0, 1, tensor_count(tensor), integers);
    return integers;
}

void tensor_convert_into(Tensor *target, const Tensor *source, Rounding rounding) {
    bool through_reals =
        element_is(source->element, CLASS_REAL) || element_is(target->element, CLASS_REAL);
    int64_t total = tensor_count(source);
    for (int64_t start = 0; start < total; start += CHUNK) {
        int64_t count = integer_min(CHUNK, total - start);
        if (through_reals) {
            double reals[CHUNK];
            tensor_load_reals(source, start, 1, count, reals);
            tensor_store_rounded(target, start, count, reals, rounding);
        } else {
            int64_t integers[CHUNK];
            tensor_load_integers(source, start, 1, count, integers);
            tensor_store_integers(target, start, count, integers);
        }
    }
}

Tensor *tensor_convert(Arena *arena, const Tensor *tensor, ElementType element) {
    Tensor *converted = tensor_create(arena, element, tensor->dims, tensor->rank);
    tensor_convert_into(converted, tensor, (Rounding){0});
    return converted;
}

int64_t element_lowest(ElementType element) {
    return element_is(element, CLASS_SIGNED) ? -element_highest(element) - 1 : 0;
}

int64_t element_highest(ElementType element) {
    if (element == ELEMENT_BOOL)
        return 1;
    int value_bits = element_bits(element) - element_is(element, CLASS_SIGNED);
    return value_bits >= 63 ? INT64_MAX : (INT64_C(1) << value_bits) - 1;
}
