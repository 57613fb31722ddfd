#include "kernels/convert.h"

#include "kernels/vector/vector.h"

#include <math.h>

typedef uint8_t Bytes8 __attribute__((vector_size(VECTOR_LANES)));
typedef uint16_t Bits16 __attribute__((vector_size(2 * VECTOR_LANES)));

/* One vector of numbers of any type. */
typedef union Numbers {
    Bytes8 bytes;
    Bits16 halves;
    VectorInt integers;
    Vector floats;
    int64_t longs[VECTOR_LANES];
} Numbers;

enum { HALF_SHIFT = 13, HALF_SIGN = 0x8000, HALF_INFINITY = 0x7C00, HALF_NAN = 0x7E00 };

VECTOR_INLINE size_t size_of(NumberType type) {
    if (type == NUMBER_INT32 || type == NUMBER_INT64)
        return type == NUMBER_INT32 ? 4 : 8;
    return type == NUMBER_FLOAT16 || type == NUMBER_BFLOAT16 ? 2 : 1;
}

VECTOR_INLINE VectorBits choose_bits(VectorMask mask, VectorBits yes, VectorBits no) {
    return (VectorBits)vector_select(mask, (Vector)yes, (Vector)no);
}

VECTOR_INLINE Vector decode_halves(VectorBits bits) {
    VectorBits magnitude = bits & (HALF_SIGN - 1);
    Vector number = vector_from_integers((VectorInt)magnitude);
    VectorBits normal = (magnitude << HALF_SHIFT) + ((127 - 15) << 23);
    VectorBits result = choose_bits(vector_less(number, vector_splat(0x400)),
                                    (VectorBits)(number * 0x1p-24F), normal);
    result =
        choose_bits(vector_less(number, vector_splat(HALF_INFINITY)), result, normal | 0x7F800000);
    return (Vector)(result | (bits & HALF_SIGN) << 16);
}

/* The bits less their lowest `dropped`, rounded to nearest even. */
VECTOR_INLINE VectorBits round_off(VectorBits bits, int dropped) {
    return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

VECTOR_INLINE VectorBits encode_halves(Vector x) {
    Vector magnitude = vector_abs(x);
    VectorBits none = {0}, bits = round_off((VectorBits)magnitude - ((127 - 15) << 23), HALF_SHIFT);
    /* Adding a half leaves a subnormal's bits, rounded, at the end of the mantissa. */
    VectorBits subnormal = (VectorBits)(magnitude + 0.5F) - (VectorBits)vector_splat(0.5F);
    bits = choose_bits(vector_less(magnitude, vector_splat(0x1p-14F)), subnormal, bits);
    bits = choose_bits(vector_less(magnitude, vector_splat(0x1p16F)), bits, none + HALF_INFINITY);
    return choose_bits(vector_equal(x, x), bits, none + HALF_NAN) |
           ((VectorBits)x >> 16 & HALF_SIGN);
}

VECTOR_INLINE Vector decode(NumberType type, const Numbers *numbers) {
    if (type == NUMBER_INT64) {
        Vector result = vector_zero();
        for (int lane = 0; lane < VECTOR_LANES; lane++)
            result[lane] = (float)numbers->longs[lane];
        return result;
    }
    if (size_of(type) == 2) {
        VectorBits bits = __builtin_convertvector(numbers->halves, VectorBits);
        return type == NUMBER_FLOAT16 ? decode_halves(bits) : (Vector)(bits << 16);
    }
    if (type == NUMBER_INT32)
        return vector_from_integers(numbers->integers);
    VectorInt bytes =
        __builtin_convertvector(__builtin_convertvector(numbers->bytes, Bits16), VectorInt);
    Vector result = vector_from_integers(type == NUMBER_INT8 ? (bytes ^ 128) - 128 : bytes);
    return type == NUMBER_BOOL ? vector_min(vector_splat(1), result) : result;
}

static int64_t truncate_float(float x) {
    if (fabsf(x) < 0x1p63F)
        return (int64_t)x;
    return isnan(x) ? 0 : x > 0 ? INT64_MAX : INT64_MIN;
}

VECTOR_INLINE VectorInt truncate_vector(Vector x) {
    Vector magnitude = vector_select(vector_equal(x, x), vector_abs(x), vector_splat(INFINITY));
    if (!vector_any(vector_less_equal(vector_splat(0x1p31F), magnitude)))
        return __builtin_convertvector(x, VectorInt);
    VectorInt result = {0};
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        result[lane] = (int32_t)truncate_float(x[lane]);
    return result;
}

VECTOR_INLINE void encode(NumberType type, Vector x, Numbers *numbers) {
    if (type == NUMBER_INT64) {
        for (int lane = 0; lane < VECTOR_LANES; lane++)
            numbers->longs[lane] = truncate_float(x[lane]);
    } else if (size_of(type) == 2) {
        VectorBits bits = (VectorBits)x;
        bits = type == NUMBER_FLOAT16
                   ? encode_halves(x)
                   : choose_bits(vector_equal(x, x), round_off(bits, 16), bits >> 16 | 0x40);
        numbers->halves = __builtin_convertvector(bits, Bits16);
    } else {
        if (type == NUMBER_BOOL)
            x = vector_select(vector_equal(x, vector_zero()), x, vector_splat(1));
        numbers->integers = truncate_vector(x);
        if (type != NUMBER_INT32)
            numbers->bytes = __builtin_convertvector(numbers->integers, Bytes8);
    }
}

VECTOR_INLINE void convert_vector(const Convert *job, NumberType type, int64_t first,
                                  int64_t count) {
    Numbers numbers;
    size_t size = size_of(type);
    if (job->to_floats) {
        memset(&numbers, 0, size * VECTOR_LANES);
        memcpy(&numbers, (const char *)job->source + first * size, count * size);
        vector_store_up_to((float *)job->target + first, decode(type, &numbers), count);
    } else {
        encode(type, vector_load_up_to((const float *)job->source + first, count), &numbers);
        memcpy((char *)job->target + first * size, &numbers, count * size);
    }
}

VECTOR_INLINE void convert_type(Convert job, NumberType type, int64_t begin, int64_t end) {
    for (; begin + VECTOR_LANES <= end; begin += VECTOR_LANES)
        convert_vector(&job, type, begin, VECTOR_LANES);
    if (begin < end)
        convert_vector(&job, type, begin, (end - begin) % VECTOR_LANES);
}

static void convert(const Convert *job, int64_t begin, int64_t end) {
    UNROLLED
    for (NumberType type = NUMBER_BOOL; type <= NUMBER_BFLOAT16; type++)
        if (type == job->type)
            convert_type(*job, type, begin, end);
}

const ConvertKernels KERNEL(convert_kernels) = {convert};
