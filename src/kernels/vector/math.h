/* Elementary functions on vectors, within 4 units in the last place unless one says otherwise.
 * Infinities give the limit and NaN passes on. The polynomials are minimax fits. */
#pragma once

#include "kernels/vector/vector.h"

#include <float.h>
#include <math.h>

/* Added to a float below 2^22, this rounds it to an integer and leaves that in the low bits. */
#define VECTOR_ROUNDER 0x1.8p23F

/* `coefficients` is an array, highest power first. */
#define VECTOR_POLYNOMIAL(x, coefficients)                                                         \
    vector_polynomial(x, coefficients, sizeof(coefficients) / sizeof(float))

VECTOR_INLINE Vector vector_polynomial(Vector x, const float *coefficients, int count) {
    Vector sum = vector_splat(coefficients[0]);
    UNROLLED
    for (int i = 1; i < count; i++)
        sum = vector_fma(sum, x, vector_splat(coefficients[i]));
    return sum;
}

#ifndef VECTOR_HAS_SCALE
/* x * 2^exponent for a whole exponent within 250 of zero. Two factors reach the subnormals. */
VECTOR_INLINE Vector vector_scale(Vector x, Vector exponent) {
    VectorInt whole = (VectorInt)((VectorBits)(exponent + VECTOR_ROUNDER) << 10) >> 10;
    VectorInt half = whole >> 1;
    return x * (Vector)((VectorBits)(half + 127) << 23) *
           (Vector)((VectorBits)(whole - half + 127) << 23);
}
#endif

VECTOR_INLINE Vector vector_exp(Vector x) {
    static const float series[] = {0.00829022937F, 0.0418983884F, 0.166676402F,
                                   0.499991447F,   0.999999702F,  1};
    x = vector_clamp(x, -104, 89);
    Vector exponent = (x * (float)M_LOG2E + VECTOR_ROUNDER) - VECTOR_ROUNDER;
    Vector rest = x - exponent * 0.693359375F;
    rest = rest + exponent * 2.12194440e-4F;
    return vector_scale(VECTOR_POLYNOMIAL(rest, series), exponent);
}

/* 2^x for x from -126 to 128 only; it may overflow from 127.5 on. */
VECTOR_INLINE Vector vector_exp2_normal(Vector x) {
    static const float series[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                   0.240222424F,   0.693147004F,   1};
    Vector rounded = x + VECTOR_ROUNDER;
    Vector exponent = rounded - VECTOR_ROUNDER;
    Vector power = VECTOR_POLYNOMIAL(x - exponent, series);
#ifdef VECTOR_HAS_SCALE
    return vector_scale(power, exponent);
#else
    return power * (Vector)(((VectorBits)rounded + 127) << 23);
#endif
}

/* For a positive x = 2^exponent m with m near 1, gives the exponent and returns log m. */
VECTOR_INLINE Vector vector_log_parts(Vector x, Vector *exponent) {
    static const float series[] = {0.29874596F, 0.399774432F, 0.666667759F};
    const uint32_t root_of_half = 0x3F3504F3;
    VectorMask subnormal = vector_less(x, vector_splat(FLT_MIN));
    VectorBits bits = (VectorBits)vector_select(subnormal, x * 0x1p23F, x) - root_of_half;
    *exponent = vector_from_integers((VectorInt)bits >> 23);
    *exponent = vector_select(subnormal, *exponent - 23, *exponent);
    /* log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - f s. */
    Vector f = (Vector)((bits & 0x7FFFFF) + root_of_half) - 1;
    Vector s = f / (f + 2);
    return f - s * (f - s * s * VECTOR_POLYNOMIAL(s * s, series));
}

VECTOR_INLINE Vector vector_log(Vector x) {
    Vector exponent, y = vector_log_parts(x, &exponent);
    y = (y - exponent * 2.12194440e-4F) + exponent * 0.693359375F;
    y = vector_select(vector_less(x, vector_splat(INFINITY)), y, x);
    y = vector_select(vector_less(x, vector_zero()), vector_splat(NAN), y);
    return vector_select(vector_equal(x, vector_zero()), vector_splat(-INFINITY), y);
}

/* x^power for a power between -2 and 2 that is not whole. Its product with the exponent of x is
 * taken in two parts, of which the larger is exact. */
VECTOR_INLINE Vector vector_fractional_power(Vector x, Vector power) {
    Vector exponent, logarithm = vector_log_parts(x, &exponent);
    Vector high = (Vector)((VectorBits)power & 0xFFFFF000), whole = vector_round(high * exponent);
    Vector rest = (high * exponent - whole) + (power - high) * exponent;
    Vector y = vector_scale(vector_exp(rest * (float)M_LN2 + power * logarithm),
                            vector_clamp(whole, -200, 200));
    VectorMask rises = vector_less(vector_zero(), power);
    Vector infinity = vector_splat(INFINITY);
    y = vector_select(vector_less(vector_zero(), x), y, vector_splat(NAN));
    y = vector_select(vector_equal(x, vector_zero()), vector_select(rises, vector_zero(), infinity),
                      y);
    return vector_select(vector_equal(vector_abs(x), infinity),
                         vector_select(rises, infinity, vector_zero()), y);
}

/* Results below the smallest normal float may be 0. */
VECTOR_INLINE Vector vector_sigmoid(Vector x) {
    return 1 / (1 + vector_exp(-x));
}

/* x sigmoid(scale gate), to 2e-7 |x|. */
VECTOR_INLINE Vector vector_silu(Vector x, Vector gate, Vector scale) {
    return x / (1 + vector_exp2_normal(vector_clamp(gate * (scale * (float)-M_LOG2E), -126, 128)));
}

VECTOR_INLINE Vector vector_tanh(Vector x) {
    static const float series[] = {-0.0057170447F, 0.0206505861F, -0.0537434965F, 0.133314908F,
                                   -0.333332837F};
    Vector size = vector_abs(x), square = x * x;
    Vector near = size + size * (square * VECTOR_POLYNOMIAL(square, series));
    Vector far = 1 - 2 / (vector_exp(size + size) + 1);
    return vector_with_sign(vector_select(vector_less(size, vector_splat(0.625F)), near, far), x);
}

VECTOR_INLINE Vector vector_erf(Vector x) {
    static const float series[] = {7.85386073e-05F, -0.000801019371F, 0.00518832775F,
                                   -0.0268538129F,  0.112835854F,     -0.37612626F,
                                   1.12837911F};
    static const float log_erfc[] = {0.00018557407F,  -0.00293960795F, 0.0218053199F,
                                     -0.103037372F,   -0.638225675F,   -1.12704003F,
                                     -0.000353718759F};
    Vector size = vector_min(vector_splat(4), vector_abs(x));
    Vector near = size * VECTOR_POLYNOMIAL(size * size, series);
    Vector far = 1 - vector_exp2_normal(VECTOR_POLYNOMIAL(size, log_erfc) * (float)M_LOG2E);
    return vector_with_sign(vector_select(vector_less(size, vector_splat(1)), near, far), x);
}

#ifdef VECTOR_HAS_LOOKUP
/* P(normal > size), from a quartic around each multiple of 0.375. */
VECTOR_INLINE Vector vector_normal_tail(Vector size) {
    static const float pieces[5][16] = {
        {-0.004630814F, -0.016475279F, -0.02277852F, -0.01715649F, -0.006105444F, 0.0026976136F,
         0.006084944F, 0.0053988006F, 0.0033296351F, 0.0015926147F, 6.1645225e-4F, 1.972959e-4F,
         5.28765e-5F, 1.1964152e-5F, 2.2983807e-6F, 0},
        {0.0672465F, 0.07767816F, 0.090299405F, 0.06805504F, 0.009906832F, -0.048927765F,
         -0.07623416F, -0.06922185F, -0.045913305F, -0.023854451F, -0.01002949F, -0.003476018F,
         -0.0010047805F, -2.4419226e-4F, -5.018545e-5F, 0},
        {-5.0487448e-5F, -0.0037659032F, -0.013371721F, 0.019776031F, 0.1349814F, 0.28280398F,
         0.36545822F, 0.33861607F, 0.24006714F, 0.13494407F, 0.06147963F, 0.023039117F, 0.00717599F,
         0.0018720116F, 4.1140878e-4F, 0},
        {-0.3989411F, -0.3983233F, -0.3950214F, -0.41705966F, -0.51891166F, -0.6843959F,
         -0.7957408F, -0.7501245F, -0.5647756F, -0.3419638F, -0.16836348F, -0.06810571F,
         -0.022832945F, -0.0063892636F, -0.0015008264F, 0},
        {0.5F, 0.49996054F, 0.49952722F, 0.5050403F, 0.53893983F, 0.6085864F, 0.6649133F,
         0.63587123F, 0.50503117F, 0.32780895F, 0.17388721F, 0.07578605F, 0.02731581F, 0.008192752F,
         0.0020558916F, 0}};
    size = vector_min(vector_splat(15 * 0.375F), size);
    Vector piece = size * (1 / 0.375F) + VECTOR_ROUNDER;
    Vector sum = vector_permute(vector_load(pieces[0]), piece);
    UNROLLED
    for (int i = 1; i < 5; i++)
        sum = vector_fma(sum, size, vector_permute(vector_load(pieces[i]), piece));
    return sum;
}
#else
VECTOR_INLINE Vector vector_normal_tail(Vector size) {
    static const float log2_tail[] = {2.85111491e-05F, -0.000717759831F, 0.0078875795F,
                                      -0.0530955866F,  -0.459006429F,    -1.1511296F,
                                      -0.999999523F};
    Vector tail = vector_exp2_normal(VECTOR_POLYNOMIAL(size, log2_tail));
    return vector_select(vector_less(size, vector_splat(8)), tail, vector_zero());
}
#endif

/* x (1 + erf(x / sqrt 2)) / 2, to 3e-7 |x|. */
VECTOR_INLINE Vector vector_gelu(Vector x) {
    Vector tail = vector_normal_tail(vector_abs(x));
    return x * vector_select(vector_less(x, vector_zero()), tail, 1 - tail);
}

VECTOR_INLINE Vector vector_expm1(Vector x) {
    static const float series[] = {1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120,
                                   1.0F / 24,    1.0F / 6,    1.0F / 2,   1};
    VectorMask near = vector_less(vector_abs(x), vector_splat(0.6F));
    return vector_select(near, x * VECTOR_POLYNOMIAL(x, series), vector_exp(x) - 1);
}

/* The logarithm of the rounded sum, corrected by what the rounding lost. */
VECTOR_INLINE Vector vector_log1p(Vector x) {
    Vector sum = 1 + x, y = vector_log(sum);
    VectorMask finite = vector_less(vector_abs(y), vector_splat(INFINITY));
    return vector_select(finite, y + (x - (sum - 1)) / sum, y);
}

/* Whether every lane is small enough for vector_sin and vector_cos, which are within 2e-7. */
VECTOR_INLINE bool vector_is_angle(Vector x) {
    return !vector_any(vector_less(vector_splat(8192), vector_abs(x)));
}

/* sin(x - turns pi), negated where `rounded` has its lowest bit set. */
VECTOR_INLINE Vector vector_sine_after(Vector x, Vector turns, Vector rounded) {
    static const float series[] = {-2.38466896e-08F, 2.75226194e-06F, -0.000198408045F,
                                   0.00833333004F,   -0.166666666F,   1};
    x = x - turns * 3.140625F;
    x = x - turns * 9.67502593994140625e-4F;
    x = x - turns * 1.509957990978376432e-7F;
    Vector y = x * VECTOR_POLYNOMIAL(x * x, series);
    return (Vector)((VectorBits)y ^ (VectorBits)rounded << 31);
}

VECTOR_INLINE Vector vector_sin(Vector x) {
    Vector rounded = x * (float)M_1_PI + VECTOR_ROUNDER;
    return vector_sine_after(x, rounded - VECTOR_ROUNDER, rounded);
}

VECTOR_INLINE Vector vector_cos(Vector x) {
    Vector rounded = (x * (float)M_1_PI + 0.5F) + VECTOR_ROUNDER;
    return vector_sine_after(x, (rounded - VECTOR_ROUNDER) - 0.5F, rounded);
}
