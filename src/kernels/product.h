/* One thread's product of some rows with a packed matrix: the core of every contraction.
 * Private to src/kernels. */
#pragma once

#include "base/integer.h"
#include "kernels/gemm.h"

typedef enum PanelKind {
    /* Panels of up to four vectors of columns, each [depth][width]. */
    PANEL_PLAIN,
    /* At most four columns, each contiguous, so that the vectors run along the depth. */
    PANEL_NARROW,
    /* For processors whose adders idle beside the multipliers. Winograd's inner product (1968),
     *
     *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1,
     *
     * trades a multiplication for two additions, and its last two terms are summed once a row and
     * once a column. With a third, plain product each step keeps all units busy, and does in two
     * multiply-adds what took three. The rounding error stays near that of the plain sum only while
     * a and b are of one size, so rows, columns and depths are scaled by powers of two, and a
     * matrix with many entries near zero is refused. Panels are [step][3][two vectors]. */
    PANEL_PAIRED,
    /* Fields of a few bits, in panels of [32-bit word of depth][the most vectors]. */
    PANEL_COMPRESSED,
} PanelKind;

enum { NARROW_COLUMNS = 4, PAIRED_VECTORS = 2 };

struct PackedMatrix {
    PanelKind kind;
    int64_t depth, columns;
    int64_t panel_count, panel_width, panel_size; /* the last plain panel may be narrower */
    float *panels;
    /* Of paired panels: what multiplies a, what multiplies the result, and the sums of b0 b1. */
    float *depth_scales, *column_scales, *column_terms;
    /* Of compressed panels; scales and zero points are [panel][block][width]. */
    int bits;
    int64_t block_size;
    const float *block_scales, *block_zero_points;
};

/* Row i of a left operand is `segments` runs of `length` floats, at starts[i] + offsets[run]. */
typedef struct Rows {
    int64_t count;
    const float *const *starts;
    const int64_t *offsets;
    int64_t segments, length;
} Rows;

typedef struct Panel {
    int64_t index;
    const float *values;
    const float *next; /* a panel to bring into cache meanwhile, or NULL */
} Panel;

static inline Panel packed_panel(const PackedMatrix *b, int64_t index) {
    const float *values = b->panels + index * b->panel_size;
    return (Panel){index, values, index + 1 < b->panel_count ? values + b->panel_size : b->panels};
}

typedef struct Product {
    Rows a;
    const void *prepared; /* for paired panels, in place of a's values */
    const PackedMatrix *b;
    Destination y;
    const float *row_scales; /* if set, with plain panels, they multiply the sums */
    /* If there are several, the product takes one slice of the depth. They must run in order. */
    int64_t slice, slices;
    bool adds;    /* to what y holds; not with narrow panels */
    bool distant; /* y is too large to be in cache */
} Product;

typedef struct ProductKernels {
    int panel_vectors, paired_rows;
    void (*multiply)(const Product *product, const Panel *panel);
} ProductKernels;

KERNEL_DECLARE(ProductKernels, product_kernels);

/* The depth of paired panels comes in chunks of three vectors, the last maybe of three shorter
 * parts, and step i of a chunk takes element i of each part. */
static inline int64_t paired_steps(int64_t depth) {
    return integer_ceil_divide(depth, 3);
}

typedef struct PairingKernels {
    /* Scales freshly packed panels and fills in the rest of `b`; false if they are unfit. */
    bool (*balance)(PackedMatrix *b, Arena *scratch);
    /* The bytes that each `paired_rows` rows take once prepared. */
    size_t (*tile_size)(int64_t depth);
    /* Scales the rows and lays them out for the paired kernel. `buffer` has `tile_size` bytes. */
    void (*prepare)(const Rows *a, const PackedMatrix *b, void *prepared, float *buffer);
} PairingKernels;

KERNEL_DECLARE(PairingKernels, pairing_kernels);

typedef struct CompressedKernels {
    /* Writes a panel as a plain one. */
    void (*expand)(const PackedMatrix *b, int64_t index, float *panel);
    /* Without expanding it, a row of one segment at a time. */
    void (*multiply)(const Product *product, int64_t index);
} CompressedKernels;

KERNEL_DECLARE(CompressedKernels, compressed_kernels);

/* The shape of a matrix's panels, without their values. */
PackedMatrix packed_layout(PanelKind kind, int64_t depth, int64_t columns, Isa isa);

/* The fastest kind; only a constant matrix repays the time that pairing takes. */
PanelKind packed_kind(int64_t depth, int64_t columns, bool may_pair, Isa isa);

/* About how many multiply-add slots a row of the left operand takes. */
int64_t packed_cost(PanelKind kind, int64_t depth, int64_t columns, Isa isa);

/* Fills one plain or narrow panel. */
void packed_fill_panel(const PackedMatrix *layout, Matrix source, int64_t panel_index, float *panel,
                       Isa isa);

/* Like gemm_pack, with row i taken from row order[i] of `source`; `order` may be NULL. */
PackedMatrix packed_create(Matrix source, const int64_t *order, int64_t depth, int64_t columns,
                           bool may_pair, const Workers *workers, Arena *arena);
