/* Register tiles. Lanes run along a loop in which every operand either stands still or lies side
 * by side, so a compiler makes vectors of them; rows run along one that reuses the lanes' loads. */
#include "export/nest.h"

#include "base/integer.h"

#include <math.h>

/* Sixteen registers hold eight vectors of totals, or eight single ones, and their operands. */
enum { VECTOR_TOTALS = 32, SCALAR_TOTALS = 8, MOST_ROWS = 4, VECTOR_WIDTH = 4 };

/* A patch's rows are whole vectors long. */
enum { MOST_PATCH_BYTES = 4608, PATCH_UNIT = 16, LEAST_PATCH_READERS = 4 };

typedef struct Cut {
    int loop; /* or -1 */
    int64_t size;
} Cut;

typedef struct Tiler {
    const Nest *nest;
    Scalars loads;    /* of the term */
    uint64_t bounded; /* the loops that the domain depends on, which a tile cannot span */
    int outer_count;
} Tiler;

/* Weights can be packed to suit any loop. */
static bool makes_vectors(const Tiler *tiler, int loop) {
    LIST_EACH (load, &tiler->loads) {
        int64_t step = 0;
        if (!(*load)->is_known &&
            (!index_step((*load)->dims[0], loop, &step) || (step != 0 && step != 1)))
            return false;
    }
    return tiler->nest->loops[loop].extent >= VECTOR_WIDTH;
}

static int choose_lanes(const Tiler *tiler) {
    int best = -1;
    int64_t best_score = 0;
    for (int loop = 0; loop < tiler->outer_count; loop++) {
        int64_t extent = tiler->nest->loops[loop].extent;
        int64_t score =
            integer_min(extent, makes_vectors(tiler, loop) ? VECTOR_TOTALS / 2 : VECTOR_WIDTH - 1);
        if (!(tiler->bounded >> loop & 1) && score >= best_score) {
            best = loop;
            best_score = score;
        }
    }
    return best;
}

static int choose_rows(const Tiler *tiler, int lanes) {
    for (int loop = tiler->outer_count - 1; loop >= 0; loop--)
        LIST_EACH (load, &tiler->loads)
            if (loop != lanes && !(tiler->bounded >> loop & 1) && (*load)->loops >> lanes & 1 &&
                !((*load)->loops >> loop & 1))
                return loop;
    return -1;
}

/* A multiple of `unit`, at most `most`. If it does not divide the extent, the last tile steps
 * back over the one before, so that there is no remainder to write code for. */
static int64_t tile_size(int64_t extent, int64_t most, int64_t unit, bool is_exact) {
    if (extent <= most && (extent % unit == 0 || extent < 2 * unit || is_exact))
        return extent;
    for (int64_t size = most / unit * unit; size >= unit && (is_exact || 2 * size > most);
         size -= unit)
        if (extent % size == 0)
            return size;
    if (is_exact)
        return tile_size(extent, most, 1, true);
    int64_t count = integer_max(integer_ceil_divide(extent, most), 2);
    return integer_round_up(integer_ceil_divide(extent, count), unit);
}

/* Whether it is better to go through all the rest for each block of lanes than the other way. */
static bool keeps_lanes_outermost(const Tiler *tiler, int lanes) {
    int64_t changing = 0, staying = 0;
    LIST_EACH (load, &tiler->loads)
        *((*load)->loops >> lanes & 1 ? &changing : &staying) += array_bytes((*load)->array);
    return staying && changing > staying;
}

typedef struct Rebuilt {
    Pool *pool;
    NestLoop loops[MAX_LOOPS + 2];
    int count;
    Dim values[MAX_LOOPS];
} Rebuilt;

static Dim add_loop(Rebuilt *rebuilt, NestLoop loop) {
    if (loop.extent == 1)
        return dim_of(0);
    rebuilt->loops[rebuilt->count] = loop;
    return dim_loop(rebuilt->pool->symbols, rebuilt->count++, dim_of(loop.extent));
}

static void add_blocks(Rebuilt *rebuilt, const Nest *nest, int loop, int64_t size) {
    NestLoop whole = nest->loops[loop];
    Dim block = add_loop(rebuilt,
                         (NestLoop){whole.role, .extent = integer_ceil_divide(whole.extent, size)});
    rebuilt->values[loop] = dim_min(dim_scale(block, size), dim_of(whole.extent - size));
}

/* Returns the position in the tile. */
static Dim add_tile(Rebuilt *rebuilt, Cut cut, LoopRole role, int64_t unrolling) {
    if (cut.loop < 0)
        return dim_of(0);
    Dim position = add_loop(rebuilt, (NestLoop){role, cut.size, unrolling});
    rebuilt->values[cut.loop] = dim_add(rebuilt->values[cut.loop], position);
    return position;
}

/* Vector units multiply 16-bit lanes fastest, and a cast shows the compiler that it may. */
static const Scalar *narrow_product(Pool *pool, Scalar *part, void *user) {
    (void)user;
    const Scalar *term = part->operands[0];
    if (part->kind == SCALAR_REDUCE && term->element == ELEMENT_INT32 &&
        scalar_applies(term, FORMULA_MULTIPLY) && scalar_fits(term, ELEMENT_INT16))
        part->operands[0] =
            scalar_convert(pool, scalar_convert(pool, term, ELEMENT_INT16), ELEMENT_INT32);
    return scalar_make(pool, part);
}

/* A sum of data times weights, as it is tiled around a patch. */
typedef struct Product {
    const Scalar *data, *weight, *domain;
    Cut rows, lanes;
    int64_t terms, length; /* of one sum, and of its row of the patch */
} Product;

static bool find_factors(const Scalar *reduction, Product *product) {
    const Scalar *term = reduction->operands[0];
    if (reduction->opcode != FORMULA_ADD || term->element != ELEMENT_INT32 ||
        !scalar_applies(term, FORMULA_MULTIPLY))
        return false;
    int known = term->operands[1]->is_known;
    *product = (Product){term->operands[!known], term->operands[known], reduction->operands[1],
                         .rows = {.loop = -1},   .lanes = {.loop = -1}, .terms = 1};
    return product->weight->is_known && !product->data->is_known &&
           scalar_fits(product->data, ELEMENT_INT16) && scalar_fits(product->weight, ELEMENT_INT16);
}

/* False if a patch would be too large, too little used, or too much padding. */
static bool cut_product(const Nest *nest, bool is_exact, Product *product) {
    int64_t readers = LEAST_PATCH_READERS;
    for (int loop = 0; loop < nest->count; loop++) {
        int64_t extent = nest->loops[loop].extent;
        if (nest->loops[loop].role == ROLE_REDUCING) {
            product->terms *= extent;
        } else if ((product->data->loops | product->domain->loops) >> loop & 1) {
            product->rows.loop = product->weight->loops >> loop & 1 ? product->rows.loop : loop;
        } else if (extent >= readers) {
            product->lanes.loop = loop;
            readers = extent;
        }
    }
    product->length = integer_round_up(product->terms, PATCH_UNIT);
    int64_t most_rows = integer_min(MOST_PATCH_BYTES / 2 / product->length, MOST_ROWS);
    if (product->lanes.loop < 0 || !most_rows || 4 * product->length > 5 * product->terms)
        return false;
    product->rows.size = product->rows.loop < 0 ? 1
                                                : tile_size(nest->loops[product->rows.loop].extent,
                                                            most_rows, 1, is_exact);
    product->lanes.size = tile_size(readers, SCALAR_TOTALS / product->rows.size, 1, true);
    return true;
}

static Rebuilt loops_around_patch(Pool *pool, const Nest *nest, const Product *product) {
    Rebuilt rebuilt = {.pool = pool};
    for (int loop = 0; loop < nest->count; loop++)
        if (nest->loops[loop].role == ROLE_OUTER && loop != product->lanes.loop)
            add_blocks(&rebuilt, nest, loop, loop == product->rows.loop ? product->rows.size : 1);
    return rebuilt;
}

static const NestPatch *create_patch(Pool *pool, const Nest *nest, const Product *product) {
    Shape shape = {1, {dim_of(product->rows.size * product->length)}};
    Array *array = array_create(NULL, ARRAY_PATCH, ELEMENT_INT16, &shape, pool->arena);
    array->low = fmin(product->data->low, 0);
    array->high = fmax(product->data->high, 0);
    Rebuilt rebuilt = loops_around_patch(pool, nest, product);
    Dim row = add_tile(&rebuilt, product->rows, ROLE_ROW, 0), position = dim_of(0);
    for (int loop = 0; loop < nest->count; loop++)
        if (nest->loops[loop].role == ROLE_REDUCING) {
            add_blocks(&rebuilt, nest, loop, 1);
            position = dim_add(dim_scale(position, nest->loops[loop].extent), rebuilt.values[loop]);
        }
    NestPatch *patch = ARENA_COPY(pool->arena, NestPatch, &(NestPatch){.nest = *nest}, 1);
    patch->nest.value = scalar_convert(pool, product->data, ELEMENT_INT16);
    nest_renumber(pool, &patch->nest, rebuilt.loops, rebuilt.count, rebuilt.values);
    patch->nest.target =
        scalar_load_position(pool, array, dim_add(dim_scale(row, product->length), position));
    patch->domain = scalar_substitute(pool, product->domain, rebuilt.values, nest->count);
    patch->has_zeros = !scalar_is(patch->domain, 1) || product->length > product->terms;
    return patch;
}

static const Scalar *replace_term(Pool *pool, Scalar *part, void *term) {
    if (part->kind == SCALAR_REDUCE) {
        part->operands[0] = term;
        part->operands[1] = scalar_integer(pool, ELEMENT_BOOL, 1);
    }
    return scalar_make(pool, part);
}

/* The reducing loops become one, numbered last so that weights are packed along it. Past the last
 * term it meets zeros in the patch, so any weights will do. */
static void tile_around_patch(Pool *pool, Nest *nest, const Product *product) {
    nest->patch = create_patch(pool, nest, product);
    Rebuilt rebuilt = loops_around_patch(pool, nest, product);
    nest->loops[product->lanes.loop].role = ROLE_BLOCK;
    add_blocks(&rebuilt, nest, product->lanes.loop, product->lanes.size);
    Dim row = add_tile(&rebuilt, product->rows, ROLE_ROW, product->rows.size);
    add_tile(&rebuilt, product->lanes, ROLE_LANE, product->lanes.size);
    Dim k = add_loop(&rebuilt, (NestLoop){ROLE_REDUCING, .extent = product->length}), rest = k;
    for (int loop = nest->count - 1; nest->loops[loop].role == ROLE_REDUCING; loop--) {
        rebuilt.values[loop] = dim_modulo(rest, dim_of(nest->loops[loop].extent));
        rest = dim_floor_divide(rest, dim_of(nest->loops[loop].extent));
    }
    const Scalar *weight = scalar_substitute(pool, product->weight, rebuilt.values, nest->count);
    const Scalar *factors[] = {scalar_load_position(pool, nest->patch->nest.target->array,
                                                    dim_add(dim_scale(row, product->length), k)),
                               scalar_convert(pool, weight, ELEMENT_INT16)};
    nest_renumber(pool, nest, rebuilt.loops, rebuilt.count, rebuilt.values);
    nest->value =
        scalar_rewrite(pool, nest->value, replace_term,
                       (void *)scalar_apply(pool, FORMULA_MULTIPLY, ELEMENT_INT32, factors));
}

void nest_tile(Pool *pool, Nest *nest, bool has_vectors, bool is_exact) {
    const Scalar *reduction = nest->value->reduction;
    Product product;
    if (has_vectors && find_factors(reduction, &product) && cut_product(nest, is_exact, &product)) {
        tile_around_patch(pool, nest, &product);
        return;
    }
    Tiler tiler = {nest, scalar_loads(reduction->operands[0], pool->arena),
                   .bounded = reduction->operands[1]->loops};
    while (tiler.outer_count < nest->count && nest->loops[tiler.outer_count].role == ROLE_OUTER)
        tiler.outer_count++;
    Cut lanes = {.loop = choose_lanes(&tiler)};
    if (lanes.loop < 0)
        return;
    Cut rows = {.loop = choose_rows(&tiler, lanes.loop)};
    has_vectors = has_vectors && makes_vectors(&tiler, lanes.loop);
    int64_t totals = has_vectors ? VECTOR_TOTALS : SCALAR_TOTALS,
            unit = has_vectors ? VECTOR_WIDTH : 1;
    lanes.size = tile_size(nest->loops[lanes.loop].extent, rows.loop < 0 ? totals : totals / 2,
                           unit, is_exact);
    if (rows.loop >= 0)
        rows.size = tile_size(nest->loops[rows.loop].extent,
                              integer_min(totals / lanes.size, MOST_ROWS), 1, is_exact);

    Rebuilt rebuilt = {.pool = pool};
    bool lanes_lead = keeps_lanes_outermost(&tiler, lanes.loop);
    if (lanes_lead)
        add_blocks(&rebuilt, nest, lanes.loop, lanes.size);
    for (int loop = 0; loop < nest->count; loop++)
        if (loop != lanes.loop || !lanes_lead)
            add_blocks(&rebuilt, nest, loop,
                       loop == lanes.loop  ? lanes.size
                       : loop == rows.loop ? rows.size
                                           : 1);
    /* Unrolling all lanes would come before vectors are made of them, and spoil that. */
    add_tile(&rebuilt, rows, ROLE_ROW, rows.size);
    add_tile(&rebuilt, lanes, ROLE_LANE, lanes.size % unit ? lanes.size : lanes.size / unit);
    nest_renumber(pool, nest, rebuilt.loops, rebuilt.count, rebuilt.values);
    if (has_vectors)
        nest->value = scalar_rewrite(pool, nest->value, narrow_product, NULL);
}
