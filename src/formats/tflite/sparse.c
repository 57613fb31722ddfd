#include "formats/tflite/sparse.h"

#include "formats/tflite/schema.h"

/* One level of the tree whose leaves are the stored elements. The children of node n of a
 * compressed level are indices[segments[n]] up to indices[segments[n + 1]]. */
typedef struct Level {
    bool is_compressed;
    int64_t size, stride;
    FlatVector segments, indices;
} Level;

typedef struct Expansion {
    Level levels[2 * MAX_RANK];
    int depth;
    const Tensor *stored;
    Tensor *dense;
    int64_t steps_left; /* a sound tree has no more nodes than this */
} Expansion;

static FlatVector read_indices(FlatTable level, int type_field, int field) {
    enum { INT32_VECTOR = 1, UINT16_VECTOR = 2 };
    int64_t type = flat_integer(level, type_field, 1, 0);
    int size = type == INT32_VECTOR ? 4 : type == UINT16_VECTOR ? 2 : 1;
    return flat_vector(flat_table(level, field), 0, size);
}

static int64_t index_at(FlatVector vector, int64_t item) {
    return flat_integer_at(vector, (int)item) & ((INT64_C(1) << 8 * vector.item_size) - 1);
}

static bool expand(Expansion *expansion, int depth, int64_t node, int64_t target) {
    if (expansion->steps_left-- <= 0)
        return false;
    if (depth == expansion->depth) {
        if (node >= tensor_count(expansion->stored))
            return false;
        tensor_move(expansion->dense, target, expansion->stored, node, 1);
        return true;
    }
    const Level *level = &expansion->levels[depth];
    int64_t first = node * level->size, end = first + level->size;
    if (level->is_compressed) {
        if (node + 1 >= level->segments.count)
            return false;
        first = index_at(level->segments, node);
        end = index_at(level->segments, node + 1);
        if (end > level->indices.count)
            return false;
    }
    for (int64_t child = first; child < end; child++) {
        int64_t index = level->is_compressed ? index_at(level->indices, child) : child - first;
        if (index >= level->size ||
            !expand(expansion, depth + 1, child, target + index * level->stride))
            return false;
    }
    return true;
}

/* A blocked axis has two levels: the inner, which comes later, takes its size from the file. */
static bool read_levels(FlatTable sparsity, Expansion *expansion) {
    FlatVector order = flat_vector(sparsity, SPARSITY_TRAVERSAL_ORDER, 4);
    FlatVector blocks = flat_vector(sparsity, SPARSITY_BLOCK_MAP, 4);
    FlatVector levels = flat_vector(sparsity, SPARSITY_DIM_METADATA, FLAT_REFERENCE);
    const Tensor *dense = expansion->dense;
    int rank = dense->rank;
    if (blocks.count > rank || order.count != rank + blocks.count || levels.count != order.count)
        return false;
    int64_t covered[MAX_RANK] = {0};
    expansion->depth = order.count;
    for (int depth = order.count - 1; depth >= 0; depth--) {
        FlatTable table = flat_table_at(levels, depth);
        int64_t entry = index_at(order, depth);
        if (entry >= order.count)
            return false;
        int64_t axis = entry < rank ? entry : index_at(blocks, entry - rank);
        if (axis >= rank)
            return false;
        int64_t inner = covered[axis] ? covered[axis] : 1, rest = dense->dims[axis] / inner;
        int64_t size = entry < rank ? rest : flat_integer(table, DIMENSION_DENSE_SIZE, 4, 0);
        if (size <= 0 || rest % size)
            return false;
        covered[axis] = inner * size;
        expansion->levels[depth] =
            (Level){flat_integer(table, DIMENSION_FORMAT, 1, 0), size,
                    inner * tensor_product(dense, (int)axis + 1, rank),
                    read_indices(table, DIMENSION_ARRAY_SEGMENTS_TYPE, DIMENSION_ARRAY_SEGMENTS),
                    read_indices(table, DIMENSION_ARRAY_INDICES_TYPE, DIMENSION_ARRAY_INDICES)};
    }
    return true;
}

bool sparse_expand(FlatTable sparsity, const Tensor *stored, Tensor *dense) {
    Expansion expansion = {
        .stored = stored, .dense = dense, .steps_left = (2 * MAX_RANK + 1) * tensor_count(dense)};
    if (read_levels(sparsity, &expansion) && expand(&expansion, 0, 0, 0))
        return !sparsity.reader->error->failed;
    return error_set(sparsity.reader->error, "byte %zu: the sparse layout does not fit the tensor",
                     sparsity.position);
}
