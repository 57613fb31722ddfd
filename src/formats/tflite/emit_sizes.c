/* Computing symbolic sizes at run time, from the shapes of tensors that have them. */
#include "formats/tflite/emitter.h"

typedef struct Size {
    LiteTensor *holder; /* has it as the size of `axis` */
    int axis;
    LiteTensor *computed; /* int32[1], once it has been asked for */
} Size;

static Size *find_size(Emitter *emitter, Dim dim) {
    Size **size = (Size **)table_slot(&emitter->sizes, &dim, sizeof dim);
    if (!*size)
        *size = ARENA_NEW(emitter->arena, Size);
    return *size;
}

void emit_note_sizes(Emitter *emitter, LiteTensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Size *size =
            tensor->shape.dims[axis].terms ? find_size(emitter, tensor->shape.dims[axis]) : NULL;
        if (size && !size->holder)
            *size = (Size){tensor, axis, size->computed};
    }
}

static LiteTensor *emit_entry(Emitter *emitter, LiteTensor *vector, int entry) {
    return emit_slice(emitter, vector, (Dim[]){dim_of(entry)}, SHAPE(dim_of(1)));
}

static LiteTensor *emit_size(Emitter *emitter, Dim dim);

static LiteTensor *emit_expression(Emitter *emitter, DimNode node) {
    static const LiteCode codes[] = {
        [DIM_ADD] = LITE_ADD,          [DIM_MULTIPLY] = LITE_MUL, [DIM_DIVIDE] = LITE_FLOOR_DIV,
        [DIM_MODULO] = LITE_FLOOR_MOD, [DIM_MIN] = LITE_MINIMUM,  [DIM_MAX] = LITE_MAXIMUM,
    };
    if (node.kind < DIM_ADD)
        return NULL;
    LiteTensor *a = emit_size(emitter, node.a), *b = a ? emit_size(emitter, node.b) : NULL;
    if (!b)
        return NULL;
    if (node.kind != DIM_BROADCAST)
        return emit_binary(emitter, codes[node.kind], a, b);
    LiteTensor *is_one = emit_binary(emitter, LITE_EQUAL, a, emit_size(emitter, dim_of(1)));
    return emit_typed(emitter, LITE_SELECT_V2, TENSORS(is_one, b, a), NULL, ELEMENT_INT32,
                      &a->shape);
}

static LiteTensor *emit_size(Emitter *emitter, Dim dim) {
    if (dim_is_constant(dim))
        return emit_vector(emitter, &dim.constant, 1);
    Size *size = find_size(emitter, dim);
    if (!size->computed && size->holder) {
        LiteTensor *shape = emit_typed(emitter, LITE_SHAPE, TENSORS(size->holder),
                                       OPTIONS(.out_type = lite_type(ELEMENT_INT32)), ELEMENT_INT32,
                                       SHAPE(dim_of(size->holder->shape.rank)));
        size->computed = emit_entry(emitter, shape, size->axis);
    }
    if (!size->computed)
        size->computed = emit_expression(emitter, dim_node(dim));
    return size->computed;
}

bool emit_knows_sizes(Emitter *emitter, const Dim *dims, int count) {
    for (int i = 0; i < count; i++)
        if (dims[i].terms && !emit_size(emitter, dims[i]))
            return false;
    return true;
}

LiteTensor *emit_sizes(Emitter *emitter, const Dim *dims, int count, LiteTensor *fallback) {
    LiteTensors parts = {0};
    int64_t run[2 * MAX_RANK];
    int length = 0;
    for (int i = 0; i < count; i++) {
        if (dim_is_constant(dims[i])) {
            run[length++] = dims[i].constant;
            continue;
        }
        if (length)
            LIST_PUSH(emitter->arena, &parts, emit_vector(emitter, run, length));
        length = 0;
        LiteTensor *size = emit_size(emitter, dims[i]);
        if (!size && fallback)
            size = emit_entry(emitter, emit_cast(emitter, fallback, ELEMENT_INT32), i);
        if (!size)
            error_set(emitter->error, "the size %s follows from no tensor's shape",
                      dim_text(dims[i], emitter->arena));
        LIST_PUSH(emitter->arena, &parts, size ? size : emit_size(emitter, dim_of(1)));
    }
    if (length || !count)
        LIST_PUSH(emitter->arena, &parts, emit_vector(emitter, run, length));
    return emit_join(emitter, parts, 0, SHAPE(dim_of(count)));
}
