#include "formats/tflite/storage.h"

#include "base/integer.h"
#include "index/block.h"
#include "kernels/convert.h"

/* A band stays in the second-level cache, and a square tile of it in the first. */
enum { BAND_ELEMENTS = 1 << 17, TILE = 64 };

typedef struct Storage {
    Maker maker;
    const LiteTensor *constant;
    Isa isa;
} Storage;

/* `count` elements of the transpose from `first` on, which are whole rows. */
static const void *transpose_band(const Tensor *matrix, int64_t first, int64_t count,
                                  Arena *arena) {
    const int64_t size = sizeof(float);
    int64_t columns = matrix->dims[0];
    int64_t rows = count / columns;
    int64_t stride = matrix->dims[1] * size;
    const char *source = (const char *)matrix->data + first / columns * size;
    char *band = arena_reserve(arena, count, size);
    for (int64_t column = 0; column < columns; column += TILE)
        for (int64_t row = 0; row < rows; row += TILE)
            block_copy(band + (row * columns + column) * size,
                       source + row * size + column * stride,
                       (Block){integer_min(TILE, rows - row), integer_min(TILE, columns - column),
                               size, stride, columns * size, size},
                       size);
    return band;
}

static Bytes make_band(const Maker *maker, size_t offset, Arena *arena) {
    const Storage *storage = (const Storage *)maker;
    const LiteTensor *constant = storage->constant;
    const Tensor *data = constant->data;
    size_t size = element_storage(constant->element, 1);
    int64_t first = (int64_t)(offset / size);
    int64_t step = constant->is_transposed ? TILE * data->dims[0] : 1;
    int64_t count =
        integer_min(tensor_count(data) - first, step * integer_max(BAND_ELEMENTS / step, 1));
    const void *band = constant->is_transposed ? transpose_band(data, first, count, arena)
                                               : (const char *)data->data + first * sizeof(float);
    if (constant->element == ELEMENT_FLOAT16) {
        void *halves = arena_reserve(arena, count, size);
        convert_run(&(Convert){NUMBER_FLOAT16, false, count, band, halves},
                    &(Workers){.isa = storage->isa});
        band = halves;
    }
    return (Bytes){band, count * size};
}

RopePiece lite_stored_piece(const LiteTensor *constant, Isa isa, Arena *arena) {
    const Tensor *data = constant->data;
    if (!constant->is_transposed && constant->element == data->element)
        return tensor_piece(data);
    Storage *storage = ARENA_NEW(arena, Storage);
    *storage = (Storage){{make_band}, constant, isa};
    return (RopePiece){{NULL, element_storage(constant->element, tensor_count(data))},
                       &storage->maker};
}
