#include "kernels/nest.h"

#include "base/integer.h"
#include "kernels/interleave.h"
#include "kernels/share.h"

#include <string.h>

static bool can_merge(const NestLoop *outer, const NestLoop *inner, int operand_count) {
    for (int operand = 0; operand < operand_count; operand++)
        if (outer->strides[operand] != inner->strides[operand] * inner->size)
            return false;
    return !outer->table && !inner->table;
}

void nest_simplify(Nest *nest) {
    NestLoop *loops = nest->loops;
    int sorted = 0;
    for (int i = 0; i < nest->count; i++) {
        NestLoop loop = loops[i];
        if (loop.size == 1 && !loop.table)
            continue;
        int place = sorted++;
        for (; place > 0 && loops[place - 1].strides[0] < loop.strides[0]; place--)
            loops[place] = loops[place - 1];
        loops[place] = loop;
    }
    nest->count = 0;
    for (int i = 0; i < sorted; i++) {
        NestLoop loop = loops[i];
        if (nest->count > 0 && can_merge(&loops[nest->count - 1], &loop, nest->operand_count))
            loop.size *= loops[--nest->count].size;
        loops[nest->count++] = loop;
    }
}

const NestLoop *nest_inner(const Nest *nest, int depth) {
    static const NestLoop once = {.size = 1};
    return depth < nest->count ? &nest->loops[nest->count - 1 - depth] : &once;
}

int64_t nest_size(const Nest *nest) {
    int64_t size = 1;
    for (int i = 0; i < nest->count; i++)
        size *= nest->loops[i].size;
    return size;
}

void nest_order_for_copy(Nest *nest) {
    const NestLoop *innermost = nest_inner(nest, 0);
    if (innermost->strides[1] == 1 || innermost->strides[1] == 0 || innermost->table)
        return;
    for (int i = 0; i + 2 < nest->count; i++) {
        NestLoop loop = nest->loops[i];
        if (loop.strides[1] == 1 && !loop.table) {
            nest->loops[i] = nest->loops[i + 1];
            nest->loops[i + 1] = loop;
        }
    }
}

/* A part of the two innermost loops. */
typedef struct Block {
    int64_t offsets[NEST_OPERANDS];
    int64_t rows, columns;
    const int64_t *table, *row_table; /* add to operand 1 for each column, and each row */
} Block;

typedef struct NestJob {
    const Nest *nest;
    void (*run)(const struct NestJob *job, const Block *block);
    Isa isa;
    void *target;
    const char *source;
    size_t item_size;
    const Tail *tail;
    const float *const *inputs;
} NestJob;

static void advance(int64_t *offsets, const NestLoop *loop, int operand_count, int64_t position) {
    for (int operand = 0; operand < operand_count; operand++)
        offsets[operand] +=
            operand == 1 && loop->table ? loop->table[position] : position * loop->strides[operand];
}

void nest_locate_row(const Nest *nest, int64_t row, int64_t *offsets) {
    for (int i = nest->count - 2; i >= 0; i--) {
        advance(offsets, &nest->loops[i], nest->operand_count, row % nest->loops[i].size);
        row /= nest->loops[i].size;
    }
}

static void run_rows(const void *argument, Share share, const Workers *workers) {
    (void)workers;
    const NestJob *job = argument;
    const Nest *nest = job->nest;
    const NestLoop *sheets = nest_inner(nest, 2), *rows = nest_inner(nest, 1),
                   *columns = nest_inner(nest, 0);
    for (int64_t row = share.begin; row < share.end;) {
        Block block = {.columns = columns->size, .table = columns->table};
        block.rows = integer_min(rows->size - row % rows->size, share.end - row);
        nest_locate_row(nest, row, block.offsets);
        if (rows->table) {
            block.row_table = rows->table + row % rows->size;
            block.offsets[1] -= *block.row_table;
        }
        /* Whole blocks that follow each other need no division to be found. */
        int64_t repeats = 1;
        if (block.rows == rows->size && !sheets->table)
            repeats = integer_min(sheets->size - row / rows->size % sheets->size,
                                  (share.end - row) / rows->size);
        for (int64_t i = 0; i < repeats; i++) {
            if (i > 0)
                advance(block.offsets, sheets, nest->operand_count, 1);
            job->run(job, &block);
        }
        row += repeats * block.rows;
    }
}

enum { COLUMN_UNIT = 16 };

/* For a nest of one loop without a table. */
static void run_columns(const void *argument, Share share, const Workers *workers) {
    (void)workers;
    const NestJob *job = argument;
    const NestLoop *loop = nest_inner(job->nest, 0);
    int64_t begin = share.begin * COLUMN_UNIT;
    Block block = {.rows = 1, .columns = integer_min(share.end * COLUMN_UNIT, loop->size) - begin};
    advance(block.offsets, loop, job->nest->operand_count, begin);
    job->run(job, &block);
}

static void run_nest(const NestJob *job, const Workers *workers) {
    const NestLoop *columns = nest_inner(job->nest, 0);
    int64_t size = nest_size(job->nest);
    if (job->nest->count <= 1 && !columns->table)
        share_out(workers, integer_ceil_divide(size, COLUMN_UNIT), size, run_columns, job);
    else
        share_out(workers, size / columns->size, size, run_rows, job);
}

/* A block of a copy, with strides in bytes. */
typedef struct Transfer {
    char *target;
    const char *source;
    int64_t rows, columns;
    int64_t target_row, target_column, source_row, source_column;
    const int64_t *table; /* in items */
} Transfer;

static inline __attribute__((always_inline)) void transfer_items(Transfer t, size_t size) {
    for (int64_t row = 0; row < t.rows; row++) {
        char *target = t.target + row * t.target_row;
        const char *source = t.source + row * t.source_row;
        if (t.table) {
            for (int64_t i = 0; i < t.columns; i++)
                memcpy(target + i * t.target_column, source + t.table[i] * (int64_t)size, size);
        } else {
#pragma GCC unroll 4
            for (int64_t i = 0; i < t.columns; i++)
                memcpy(target + i * t.target_column, source + i * t.source_column, size);
        }
    }
}

/* A constant size turns each memcpy into one move. */
static void transfer(Transfer t, size_t size) {
    if (size == 1)
        transfer_items(t, 1);
    else if (size == 2)
        transfer_items(t, 2);
    else if (size == 4)
        transfer_items(t, 4);
    else if (size == 8)
        transfer_items(t, 8);
    else
        transfer_items(t, size);
}

/* So few rows or columns would leave most of a vector transposition idle. */
enum { NARROW = 4 };

static bool copy_floats(const NestJob *job, const Transfer *t) {
    const NestLoop *rows = nest_inner(job->nest, 1), *columns = nest_inner(job->nest, 0);
    if (job->item_size != sizeof(float) || t->table || columns->strides[0] != 1)
        return false;
    Matrix source = {(const float *)t->source, rows->strides[1], columns->strides[1]};
    float *target = (float *)t->target;
    if (source.row_stride == 1 && t->columns == 2 && rows->strides[0] == 2)
        KERNEL_SELECT(interleave_kernels, job->isa)->pairs(source, t->rows, target);
    else if (source.column_stride == 0 && t->columns > 2)
        KERNEL_SELECT(interleave_kernels, job->isa)
            ->repeat(source, t->rows, t->columns, target, rows->strides[0]);
    else if (t->columns > NARROW && (t->rows > NARROW || source.column_stride == 1))
        matrix_copy(job->isa, source, t->rows, t->columns, target, rows->strides[0]);
    else
        return false;
    return true;
}

static void copy_strided_rows(const NestJob *job, const Block *block) {
    const NestLoop *rows = nest_inner(job->nest, 1), *columns = nest_inner(job->nest, 0);
    int64_t size = (int64_t)job->item_size;
    Transfer t = {.target = (char *)job->target + block->offsets[0] * size,
                  .source = job->source + block->offsets[1] * size,
                  .rows = block->rows,
                  .columns = block->columns,
                  .target_row = rows->strides[0] * size,
                  .target_column = columns->strides[0] * size,
                  .source_row = rows->strides[1] * size,
                  .source_column = columns->strides[1] * size,
                  .table = block->table};
    if (copy_floats(job, &t))
        return;
    if (!t.table && t.target_column == size && t.source_column == size) {
        /* Each row is one long item. */
        size *= t.columns;
        t = (Transfer){t.target, t.source, 1, t.rows, 0, t.target_row, 0, t.source_row, NULL};
    } else if (!t.table && t.columns <= NARROW && t.rows > t.columns) {
        t = (Transfer){t.target,     t.source,        t.columns,    t.rows, t.target_column,
                       t.target_row, t.source_column, t.source_row, NULL};
    }
    transfer(t, (size_t)size);
}

/* Rows that a table picks, such as embeddings, lie anywhere, so they are fetched some way ahead. */
static void copy_block(const NestJob *job, const Block *block) {
    enum { ROWS_AHEAD = 8, BYTES_FETCHED = 256 };
    if (!block->row_table) {
        copy_strided_rows(job, block);
        return;
    }
    const NestLoop *columns = nest_inner(job->nest, 0);
    bool is_dense = !block->table && columns->strides[0] == 1 && columns->strides[1] == 1;
    int64_t item = (int64_t)job->item_size, size = block->columns * item,
            step = nest_inner(job->nest, 1)->strides[0];
    Block row = {{block->offsets[0]}, 1, block->columns, .table = block->table};
    for (int64_t i = 0; i < block->rows; i++, row.offsets[0] += step) {
        int64_t ahead =
            block->offsets[1] + block->row_table[integer_min(i + ROWS_AHEAD, block->rows - 1)];
        for (int64_t byte = 0; byte <= integer_min(size, BYTES_FETCHED); byte += CACHE_LINE)
            __builtin_prefetch(job->source + ahead * item + byte);
        row.offsets[1] = block->offsets[1] + block->row_table[i];
        if (is_dense)
            memcpy((char *)job->target + row.offsets[0] * item, job->source + row.offsets[1] * item,
                   (size_t)size);
        else
            copy_strided_rows(job, &row);
    }
}

void nest_copy(const Nest *nest, size_t item_size, const void *source, void *target,
               const Workers *workers) {
    NestJob job = {nest,   copy_block,       workers->isa,
                   target, .source = source, .item_size = item_size};
    run_nest(&job, workers);
}

static void compute_block(const NestJob *job, const Block *block) {
    const NestLoop *rows = nest_inner(job->nest, 1), *columns = nest_inner(job->nest, 0);
    Matrix operands[TAIL_MAX_INPUTS];
    for (int i = 1; i < job->nest->operand_count; i++)
        operands[i - 1] =
            (Matrix){job->inputs[i - 1] + block->offsets[i], rows->strides[i], columns->strides[i]};
    tail_run(job->tail, job->isa, operands, block->rows, block->columns,
             (float *)job->target + block->offsets[0], rows->strides[0]);
}

void nest_compute(const Nest *nest, const Tail *tail, const float *const *inputs, float *target,
                  const Workers *workers) {
    NestJob job = {nest, compute_block, workers->isa, target, .tail = tail, .inputs = inputs};
    run_nest(&job, workers);
}
