/* Panels of weights with a few bits each (see PANEL_COMPRESSED). */
#include "kernels/product.h"
#include "kernels/simd/finish.h"

enum { VECTORS = VECTOR_REGISTERS / 8, WIDTH = VECTORS * VECTOR_LANES };

/* Put in the low bits of 2^23, a field is a float without a conversion. */
VECTOR_INLINE Vector low_field(VectorBits words, uint32_t mask) {
    return (Vector)((words & mask) | (VectorBits)vector_splat(0x1p23F));
}

/* Visits the weights of a panel in order. With `sums` it adds their products with the row `a`,
 * and otherwise it writes them to `panel`, in rows of `vectors` vectors. */
VECTOR_INLINE void visit(const PackedMatrix *b, int64_t index, int bits, const float *a,
                         Vector *sums, float *panel, int64_t vectors) {
    int64_t blocks = integer_ceil_divide(b->depth, b->block_size);
    const float *words = b->panels + index * b->panel_size;
    for (int64_t block = index * blocks, k = 0; k < b->depth; block++) {
        Vector scales[VECTORS], offsets[VECTORS], parts[VECTORS];
        UNROLLED
        for (int64_t j = 0; j < VECTORS; j++) {
            scales[j] = vector_load(b->block_scales + block * WIDTH + j * VECTOR_LANES);
            offsets[j] = 0x1p23F +
                         (b->block_zero_points
                              ? vector_load(b->block_zero_points + block * WIDTH + j * VECTOR_LANES)
                              : vector_splat((float)(1 << (bits - 1))));
            parts[j] = vector_zero();
        }
        for (int64_t end = integer_min(k + b->block_size, b->depth); k < end; words += WIDTH) {
            VectorBits fields[VECTORS];
            UNROLLED
            for (int64_t j = 0; j < VECTORS; j++) {
                fields[j] = (VectorBits)vector_load(words + j * VECTOR_LANES);
                __builtin_prefetch(words + j * VECTOR_LANES + 512);
            }
            for (int64_t last = integer_min(k + 32 / bits, end); k != last; k++) {
                UNROLLED
                for (int64_t j = 0; j < VECTORS; j++) {
                    Vector weight = low_field(fields[j], (1U << bits) - 1) - offsets[j];
                    fields[j] >>= bits;
                    if (sums)
                        parts[j] = vector_fma(weight, vector_splat(a[k]), parts[j]);
                    else if (j < vectors)
                        vector_store(panel + (k * vectors + j) * VECTOR_LANES, weight * scales[j]);
                }
            }
        }
        UNROLLED
        for (int j = 0; sums && j < VECTORS; j++)
            sums[j] = vector_fma(parts[j], scales[j], sums[j]);
    }
}

static int64_t panel_columns(const PackedMatrix *b, int64_t index) {
    return integer_min(WIDTH, b->columns - index * WIDTH);
}

static void expand(const PackedMatrix *b, int64_t index, float *panel) {
    int64_t vectors = integer_ceil_divide(panel_columns(b, index), VECTOR_LANES);
    if (b->bits == 4)
        visit(b, index, 4, NULL, NULL, panel, vectors);
    else
        visit(b, index, b->bits, NULL, NULL, panel, vectors);
}

static void multiply(const Product *product, int64_t index) {
    const PackedMatrix *b = product->b;
    Finish finish;
    finish_begin(&finish, &product->y, index * WIDTH, panel_columns(b, index));
    for (int64_t row = 0; row < product->a.count; row++) {
        Vector sums[VECTORS];
        memcpy(sums, finish.bias, sizeof sums);
        const float *a = product->a.starts[row];

        if (b->bits == 4)
            visit(b, index, 4, a, sums, NULL, 0);
        else
            visit(b, index, b->bits, a, sums, NULL, 0);
        finish_tile(&finish, row, 1, 1, 0, VECTORS, sums);
    }
    finish_rest(&product->y, 0, index * WIDTH, product->a.count, panel_columns(b, index));
}

const CompressedKernels KERNEL(compressed_kernels) = {expand, multiply};
