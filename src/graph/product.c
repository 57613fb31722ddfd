/* Rows and columns are loaded a block deep, and multiplied a few by a few in registers. */
#include "graph/product.h"

#include "base/integer.h"
#include "formula/block.h"
#include "graph/numbers.h"
#include "index/linear.h"

enum { TILE_ROWS = 2, TILE_COLUMNS = 4, PANEL_COLUMNS = 64, SHORTEST_SIDE = 4 };
enum { LEFT, RIGHT, TOTALS, OPERAND_COUNT };

/* One loop, and how far a step of it moves in each operand. */
typedef struct Side {
    int64_t extent, steps[OPERAND_COUNT];
} Side;

typedef struct Product {
    Side rows, columns, depth;
    int outer_count;
    Side outer[MAX_LOOPS];
    int64_t offsets[OPERAND_COUNT];
} Product;

/* Makes `side` the one in `place` if it is longer, and the other an outer loop. */
static void place_side(Product *product, Side *place, Side side) {
    bool replaces = place && side.extent > place->extent;
    Side outer = replaces ? *place : side;
    if (replaces)
        *place = side;
    if (outer.extent > 1)
        product->outer[product->outer_count++] = outer;
}

static bool product_read(const IndexMap *map, Product *product) {
    Linear forms[OPERAND_COUNT];
    for (int operand = LEFT; operand <= RIGHT; operand++) {
        const Access *access = map->accesses.items[operand];
        if (access->domain.count || !index_linear_form(access_position(access), &forms[operand]))
            return false;
    }
    Dim variables[MAX_LOOPS];
    Shape output = index_map_output_shape(map);
    index_map_variables(map, variables);
    index_linear_form(index_flatten(variables, &output, 0, map->rank), &forms[TOTALS]);

    *product = (Product){.offsets = {forms[LEFT].offset.constant, forms[RIGHT].offset.constant}};
    for (int loop = 0; loop < map->loops.count; loop++) {
        Side side = {map->loops.items[loop].extent.constant, {0}};
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            side.steps[operand] = forms[operand].steps[loop].constant;
        if (!side.extent)
            return false;
        place_side(product,
                   !side.steps[TOTALS]  ? &product->depth
                   : !side.steps[RIGHT] ? &product->rows
                   : !side.steps[LEFT]  ? &product->columns
                                        : NULL,
                   side);
    }
    return product->rows.extent >= SHORTEST_SIDE && product->columns.extent >= SHORTEST_SIDE &&
           product->depth.extent >= SHORTEST_SIDE;
}

bool product_fits(const IndexMap *map) {
    return product_read(map, &(Product){0});
}

typedef Number Tile[TILE_ROWS][TILE_COLUMNS];

static void multiply_reals(const Block *rows, const Block *columns, int depth, Tile tile) {
    typedef double Pair __attribute__((vector_size(2 * sizeof(double)), may_alias));
    Pair sums[TILE_ROWS][TILE_COLUMNS] = {0};
    for (int k = 0; k + 1 < depth; k += 2)
#pragma GCC unroll 8
        for (int i = 0; i < TILE_ROWS * TILE_COLUMNS; i++)
            sums[i / TILE_COLUMNS][i % TILE_COLUMNS] +=
                *(const Pair *)&rows[i / TILE_COLUMNS].reals[k] *
                *(const Pair *)&columns[i % TILE_COLUMNS].reals[k];
    for (int i = 0; i < TILE_ROWS; i++)
        for (int j = 0; j < TILE_COLUMNS; j++)
            tile[i][j].real =
                sums[i][j][0] + sums[i][j][1] +
                (depth % 2 ? rows[i].reals[depth - 1] * columns[j].reals[depth - 1] : 0);
}

static void multiply_integers(const Block *rows, const Block *columns, int depth, Tile tile) {
    uint64_t sums[TILE_ROWS * TILE_COLUMNS] = {0};
    for (int k = 0; k < depth; k++)
#pragma GCC unroll 8
        for (int i = 0; i < TILE_ROWS * TILE_COLUMNS; i++)
            sums[i] += (uint64_t)rows[i / TILE_COLUMNS].integers[k] *
                       (uint64_t)columns[i % TILE_COLUMNS].integers[k];
    for (int i = 0; i < TILE_ROWS * TILE_COLUMNS; i++)
        tile[i / TILE_COLUMNS][i % TILE_COLUMNS].integer = (int64_t)sums[i];
}

typedef struct Multiplier {
    Product product;
    const Tensor *operands[2];
    NumberKind kind;
    Number *totals;
    Block *rows,
        *columns; /* those past the end of a side hold stale numbers, whose sums go unused */
} Multiplier;

/* Loads `count` rows or columns from `start` on. */
static void load_lines(const Multiplier *multiplier, int operand, int64_t start, int count,
                       int depth) {
    const Product *product = &multiplier->product;
    int64_t apart = (operand == LEFT ? product->rows : product->columns).steps[operand];
    Block *lines = operand == LEFT ? multiplier->rows : multiplier->columns;
    for (int i = 0; i < count; i++)
        tensor_load_numbers(multiplier->operands[operand], multiplier->kind, start + i * apart,
                            product->depth.steps[operand], depth, lines[i].numbers);
}

/* Multiplies all rows, from `left` on, with the loaded columns. */
static void multiply_panel(const Multiplier *multiplier, int64_t left, int columns, int depth,
                           Number *totals) {
    const Product *product = &multiplier->product;
    int64_t row_step = product->rows.steps[TOTALS], column_step = product->columns.steps[TOTALS];
    for (int64_t row = 0; row < product->rows.extent; row += TILE_ROWS) {
        int rows = (int)integer_min(TILE_ROWS, product->rows.extent - row);
        load_lines(multiplier, LEFT, left + row * product->rows.steps[LEFT], rows, depth);
        for (int column = 0; column < columns; column += TILE_COLUMNS) {
            Tile tile;
            (multiplier->kind == NUMBERS_REAL ? multiply_reals : multiply_integers)(
                multiplier->rows, multiplier->columns + column, depth, tile);
            for (int i = 0; i < rows; i++)
                numbers_reduce(FORMULA_ADD, multiplier->kind,
                               totals + (row + i) * row_step + column * column_step, column_step,
                               tile[i], (int)integer_min(TILE_COLUMNS, columns - column));
        }
    }
}

static bool multiply_matrices(const Multiplier *multiplier, const int64_t *starts,
                              Evaluation *evaluation) {
    const Side *depth = &multiplier->product.depth, *columns = &multiplier->product.columns;
    for (int64_t k = 0; k < depth->extent; k += BLOCK_SIZE)
        for (int64_t column = 0; column < columns->extent; column += PANEL_COLUMNS) {
            if (!evaluation_continue(evaluation))
                return false;
            int deep = (int)integer_min(BLOCK_SIZE, depth->extent - k);
            int wide = (int)integer_min(PANEL_COLUMNS, columns->extent - column);
            load_lines(multiplier, RIGHT,
                       starts[RIGHT] + k * depth->steps[RIGHT] + column * columns->steps[RIGHT],
                       wide, deep);
            multiply_panel(multiplier, starts[LEFT] + k * depth->steps[LEFT], wide, deep,
                           multiplier->totals + starts[TOTALS] + column * columns->steps[TOTALS]);
        }
    return true;
}

static bool multiply_from(const Multiplier *multiplier, int level, const int64_t *starts,
                          Evaluation *evaluation) {
    if (level == multiplier->product.outer_count)
        return multiply_matrices(multiplier, starts, evaluation);
    const Side *side = &multiplier->product.outer[level];
    for (int64_t position = 0; position < side->extent; position++) {
        int64_t moved[OPERAND_COUNT];
        for (int operand = 0; operand < OPERAND_COUNT; operand++)
            moved[operand] = starts[operand] + position * side->steps[operand];
        if (!multiply_from(multiplier, level + 1, moved, evaluation))
            return false;
    }
    return true;
}

bool product_add(Evaluation *evaluation, const IndexMap *map, const Tensor *const *inputs,
                 NumberKind kind, Number *totals) {
    Multiplier multiplier = {
        .operands = {inputs[map->accesses.items[LEFT]->input],
                     inputs[map->accesses.items[RIGHT]->input]},
        .kind = kind,
        .totals = totals,
        .rows = ARENA_ARRAY(evaluation->scratch, Block, TILE_ROWS),
        .columns = ARENA_ARRAY(evaluation->scratch, Block, PANEL_COLUMNS),
    };
    product_read(map, &multiplier.product);
    return multiply_from(&multiplier, 0, multiplier.product.offsets, evaluation);
}
