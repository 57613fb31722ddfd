/* A view is cut into boxes that each read one access. Where a box is affine it is copied in tiles
 * over two levels, which keeps a transpose in cache; anything else is copied run by run. */
#include "index/copy.h"

#include "base/integer.h"
#include "index/block.h"
#include "index/compose.h"
#include "index/linear.h"
#include "index/region.h"
#include "index/walk.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LIST = 512, TILE_ROW_BYTES = 256, STREAM_BYTES = 65536 };

/* The walk's last access is the position in the output. */
typedef struct Piece {
    const Walk *walk;
    int source_count;
    int *inputs;
    bool is_tiled;
    int row_level; /* or -1; columns follow the last level */
    Block tile;
} Piece;

typedef struct Buffers {
    const void *const *inputs;
    char *output;
    size_t item_size;
} Buffers;

/* The points at which the access's domain holds, if they make a box. */
static bool domain_box(const Access *access, Box *box) {
    LIST_EACH (bound, &access->domain) {
        Linear linear;
        uint64_t loops = dim_loops(bound->value);
        if (!index_linear_form(bound->value, &linear) || !loops || (loops & (loops - 1)))
            return false;
        int loop = __builtin_ctzll(loops);
        Track inside = {.begin = box->ranges[loop].begin, .end = range_last(box->ranges[loop]) + 1};
        track_clip(&inside, linear.offset.constant, linear.steps[loop].constant,
                   bound->limit.constant);
        box->ranges[loop] = range_between(inside.begin, inside.end);
    }
    return true;
}

/* Rows follow the level that reads most nearly in order, if the columns do not. */
static void choose_tile(Piece *piece, int64_t item_size) {
    const Walk *walk = piece->walk;
    const int64_t *source = walk->accesses[0].position.steps;
    const int64_t *target = walk->accesses[1].position.steps;
    int last = walk->level_count - 1;
    bool is_streaming = llabs(source[last]) <= 1;
    int row = last - 1;
    for (int level = 0; level < last && !is_streaming; level++)
        if (source[level] && (!source[row] || llabs(source[level]) < llabs(source[row])))
            row = level;
    int64_t rows = row < 0 ? 1 : walk->extents[row];
    int64_t area = integer_max((is_streaming ? STREAM_BYTES : BLOCK_TILE_BYTES) / item_size, 1);
    int64_t side = integer_clamp(TILE_ROW_BYTES / item_size, 1, TILE_ROW_BYTES / 2);
    int64_t columns = is_streaming ? area : integer_max(area / integer_min(rows, side), 1);
    columns = integer_min(columns, walk->extents[last]);
    piece->is_tiled = true;
    piece->row_level = row;
    piece->tile = (Block){integer_clamp(area / columns, 1, rows), columns,
                          row < 0 ? 0 : source[row] * item_size,  source[last] * item_size,
                          row < 0 ? 0 : target[row] * item_size,  target[last] * item_size};
}

static const char *source_at(const void *const *inputs, int input, int64_t position, size_t size) {
    return input == INPUT_ZERO ? NULL : (const char *)inputs[input] + position * (int64_t)size;
}

static void copy_tiles(const Piece *piece, const Buffers *buffers) {
    const Walk *walk = piece->walk;
    int last = walk->level_count - 1;
    int64_t sides[MAX_LOOPS];
    int64_t positions[MAX_LOOPS] = {0};
    int64_t total = 1;
    for (int level = last; level >= 0; level--) {
        sides[level] = level == last               ? piece->tile.columns
                       : level == piece->row_level ? piece->tile.rows
                                                   : 1;
        total *= integer_ceil_divide(walk->extents[level], sides[level]);
    }
    for (int64_t tile = 0; tile < total; tile++) {
        Block block = piece->tile;
        block.columns = integer_min(block.columns, walk->extents[last] - positions[last]);
        if (piece->row_level >= 0)
            block.rows = integer_min(block.rows,
                                     walk->extents[piece->row_level] - positions[piece->row_level]);
        int64_t from = form_value(&walk->accesses[0].position, positions, last + 1);
        int64_t to = form_value(&walk->accesses[1].position, positions, last + 1);
        block_copy(buffers->output + to * (int64_t)buffers->item_size,
                   source_at(buffers->inputs, piece->inputs[0], from, buffers->item_size), block,
                   buffers->item_size);
        for (int level = last;
             level >= 0 && (positions[level] += sides[level]) >= walk->extents[level]; level--)
            positions[level] = 0;
    }
}

static void copy_track(const Buffers *buffers, int input, Track from, Track to) {
    int64_t size = (int64_t)buffers->item_size;
    Block block = {.rows = 1,
                   .columns = from.offsets ? 1 : from.end - from.begin,
                   .source_column = from.step * size,
                   .target_column = to.step * size};
    for (int64_t k = from.begin; k < from.end; k += block.columns) {
        int64_t position = track_position(&from, k);
        if (position < 0)
            continue;
        char *target = buffers->output + (to.offset + k * to.step) * size;
        const char *source = source_at(buffers->inputs, input, position, buffers->item_size);
        if (from.offsets && source && size == 4)
            memcpy(target, source, 4);
        else
            block_copy(target, source, block, buffers->item_size);
    }
}

/* The first access that holds must win, so they are written from the last to the first. */
static void copy_runs(const Piece *piece, const Buffers *buffers) {

    int64_t buffer[LONGEST_LIST];
    Run run = walk_start(piece->walk, 0, piece->walk->point_count, LONGEST_LIST);
    while (walk_next(&run)) {
        Track to = run_track(&run, piece->source_count, buffer);
        for (int i = piece->source_count - 1; i >= 0; i--)
            copy_track(buffers, piece->inputs[i], run_track(&run, i, buffer), to);
    }
}

/* `sources` is a view over the whole output, of which the box is copied. */
static void copy_box(const Buffers *buffers, const IndexMap *sources, const Box *box) {
    Arena *arena = sources->arena;
    Shape whole = index_map_output_shape(sources);
    Shape shape = {0};
    Dim values[MAX_RANK];
    for (int axis = 0; axis < whole.rank; axis++) {
        Range range = box->ranges[axis];
        shape_append(&shape, dim_of(range.count));
        Dim variable = dim_loop(sources->symbols, axis, shape.dims[axis]);
        values[axis] = dim_offset(dim_scale(variable, range.step), range.begin);
    }
    IndexMap *map = index_map_reindex(sources, &shape, values);
    Piece piece = {.source_count = map->accesses.count};
    piece.inputs = ARENA_ARRAY(arena, int, piece.source_count);
    for (int i = 0; i < piece.source_count; i++)
        piece.inputs[i] = map->accesses.items[i]->input;
    memcpy(index_map_add_access(map, 0, &whole)->index, values, (size_t)whole.rank * sizeof(Dim));
    piece.walk = walk_create(map, NULL, arena);
    const WalkAccess *first = &piece.walk->accesses[0];
    if (piece.source_count == 1 && first->position.is_affine && !first->bound_count)
        choose_tile(&piece, (int64_t)buffers->item_size);
    (piece.is_tiled ? copy_tiles : copy_runs)(&piece, buffers);
}

static void copy_view(const Buffers *buffers, const IndexMap *view, Arena *arena) {
    Shape shape = index_map_output_shape(view);
    Box whole = box_whole(&shape);
    Region left = region_of_box(&whole, shape.rank, arena);
    IndexMap sources = *view;
    sources.arena = arena;
    for (; sources.accesses.count && left.boxes.count;
         sources.accesses.items++, sources.accesses.count--) {
        Access access = *sources.accesses.items[0];
        Box box = whole;
        if (!domain_box(&access, &box)) {
            LIST_EACH (rest, &left.boxes)
                copy_box(buffers, &sources, rest);
            break;
        }
        access.domain.count = 0;
        IndexMap single = sources;
        single.accesses.items = (Access *[]){&access};
        single.accesses.count = 1;
        Region domain = region_of_box(&box, shape.rank, arena);
        Region taken = region_intersect(&left, &domain, arena);
        LIST_EACH (part, &taken.boxes)
            copy_box(buffers, &single, part);
        left = region_subtract(&left, &domain, arena);
    }
}

bool index_map_copy(const IndexMap *view, const void *const *inputs, void *output,
                    size_t item_size) {
    if (!index_map_is_constant(view))
        return false;
    Arena *arena = arena_create(view->arena);
    copy_view(&(Buffers){inputs, output, item_size}, view, arena);
    arena_destroy(arena);
    return true;
}
