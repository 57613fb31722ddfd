#include "graph/small_float.h"

#include <math.h>
#include <string.h>

typedef enum Specials {
    SPECIALS_NONE,
    SPECIALS_IEEE,          /* the highest exponent holds the infinities and NaNs */
    SPECIALS_NAN_HIGHEST,   /* the highest magnitude is NaN */
    SPECIALS_NAN_MINUS_ZERO /* what would be -0 is NaN */
} Specials;

typedef struct Format {
    int exponent_bits, mantissa_bits, bias;
    Specials specials;
} Format;

static const Format formats[ELEMENT_TYPE_COUNT] = {
    [ELEMENT_FLOAT16] = {5, 10, 15, SPECIALS_IEEE},
    [ELEMENT_BFLOAT16] = {8, 7, 127, SPECIALS_IEEE},
    [ELEMENT_FLOAT8E4M3FN] = {4, 3, 7, SPECIALS_NAN_HIGHEST},
    [ELEMENT_FLOAT8E4M3FNUZ] = {4, 3, 8, SPECIALS_NAN_MINUS_ZERO},
    [ELEMENT_FLOAT8E5M2] = {5, 2, 15, SPECIALS_IEEE},
    [ELEMENT_FLOAT8E5M2FNUZ] = {5, 2, 16, SPECIALS_NAN_MINUS_ZERO},
    [ELEMENT_FLOAT6E2M3] = {2, 3, 1, SPECIALS_NONE},
    [ELEMENT_FLOAT6E3M2] = {3, 2, 3, SPECIALS_NONE},
    [ELEMENT_FLOAT4E2M1] = {2, 1, 1, SPECIALS_NONE},
};

/* float8e8m0 is only an exponent: it has no sign, no zero and no infinity. */
enum { SCALE_BIAS = 127, SCALE_NAN = 255 };

enum { DOUBLE_MANTISSA_BITS = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS;
    double real = 0;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static int exponent_of(double magnitude) {
    uint64_t bits = 0;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> DOUBLE_MANTISSA_BITS) - DOUBLE_BIAS;
}

static unsigned sign_bit(const Format *format) {
    return 1U << (format->exponent_bits + format->mantissa_bits);
}

static unsigned highest_finite(const Format *format) {
    unsigned all_ones = sign_bit(format) - 1;
    if (format->specials == SPECIALS_IEEE)
        return all_ones - (1U << format->mantissa_bits);
    return all_ones - (format->specials == SPECIALS_NAN_HIGHEST);
}

double small_float_decode(ElementType element, unsigned bits) {
    if (element == ELEMENT_FLOAT8E8M0)
        return bits == SCALE_NAN ? NAN : power_of_two((int)bits - SCALE_BIAS);
    const Format *format = &formats[element];
    if (format->specials == SPECIALS_NAN_MINUS_ZERO && bits == sign_bit(format))
        return NAN;
    unsigned magnitude = bits & (sign_bit(format) - 1), highest = highest_finite(format);
    double sign = bits & sign_bit(format) ? -1 : 1;
    if (magnitude > highest)
        return format->specials == SPECIALS_IEEE && magnitude == highest + 1 ? sign * INFINITY
                                                                             : NAN;
    /* Subnormals share the scale of the lowest exponent, without its leading one. */
    int exponent = (int)(magnitude >> format->mantissa_bits);
    exponent += exponent == 0;
    unsigned steps = magnitude - ((unsigned)(exponent - 1) << format->mantissa_bits);
    return sign * steps * power_of_two(exponent - format->bias - format->mantissa_bits);
}

static unsigned encode_scale(double magnitude, Rounding rounding) {
    if (isnan(magnitude))
        return SCALE_NAN;
    if (magnitude < power_of_two(-SCALE_BIAS))
        return rounding.overflows ? SCALE_NAN : 0;
    int exponent = exponent_of(magnitude);
    if (rounding.direction == ROUND_UP)
        exponent += magnitude > power_of_two(exponent);
    else if (rounding.direction == ROUND_NEAREST)
        exponent += magnitude >= 1.5 * power_of_two(exponent);
    if (exponent > SCALE_BIAS)
        return rounding.overflows ? SCALE_NAN : SCALE_NAN - 1;
    return (unsigned)(exponent + SCALE_BIAS);
}

static unsigned encode_nan(const Format *format) {
    switch (format->specials) {
    case SPECIALS_IEEE:
        return highest_finite(format) + 1 + (1U << (format->mantissa_bits - 1));
    case SPECIALS_NAN_HIGHEST:
        return highest_finite(format) + 1;
    case SPECIALS_NAN_MINUS_ZERO:
        return sign_bit(format);
    default:
        return 0;
    }
}

/* The nearest pattern, which lies past the highest finite one if the magnitude is too large. */
static unsigned encode_magnitude(const Format *format, double magnitude) {
    int lowest = 1 - format->bias, exponent = exponent_of(magnitude);
    if (exponent > 1 << format->exponent_bits)
        return sign_bit(format);
    exponent = exponent < lowest ? lowest : exponent;
    unsigned steps = (unsigned)lrint(magnitude * power_of_two(format->mantissa_bits - exponent));
    return ((unsigned)(exponent - lowest) << format->mantissa_bits) + steps;
}

unsigned small_float_encode(ElementType element, double real, Rounding rounding) {
    if (element == ELEMENT_FLOAT8E8M0)
        return encode_scale(fabs(real), rounding);
    const Format *format = &formats[element];
    if (isnan(real))
        return encode_nan(format);
    unsigned magnitude = encode_magnitude(format, fabs(real));
    if (magnitude > highest_finite(format)) {
        bool overflows = format->specials != SPECIALS_NONE &&
                         (rounding.overflows || sign_bit(format) > UINT8_MAX);
        if (overflows && format->specials != SPECIALS_IEEE)
            return encode_nan(format);
        magnitude = highest_finite(format) + overflows;
    }
    if (magnitude == 0 && format->specials == SPECIALS_NAN_MINUS_ZERO)
        return 0;
    return signbit(real) ? magnitude | sign_bit(format) : magnitude;
}
