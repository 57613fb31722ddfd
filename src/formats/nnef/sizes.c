/* Numbers and symbolic sizes as text. */
#include "formats/nnef/writer.h"

#include "base/decimal.h"

#include <math.h>

static const char *look_up(const Table *table, Dim size) {
    return table_get(table, &size, sizeof size);
}

bool size_can_be_written(const Writer *writer, Dim size) {
    DimNode node = dim_node(size);
    if (node.kind == DIM_CONSTANT || look_up(&writer->symbols, size) ||
        look_up(&writer->block->sizes, size))
        return true;
    return node.kind >= DIM_ADD && size_can_be_written(writer, node.a) &&
           size_can_be_written(writer, node.b);
}

/* tract simplifies in its own way, so a size that some tensor has is best read from that tensor. */
const char *size_text(Writer *writer, Dim size) {
    DimNode node = dim_node(size);
    if (node.kind == DIM_CONSTANT)
        return phrase(writer, "%lld", (long long)size.constant);
    const char *known = look_up(&writer->symbols, size);
    known = known ? known : look_up(&writer->block->sizes, size);
    writer_needs_tract(writer, "the symbolic size %s", dim_text(size, writer->arena));
    if (known)
        return known;
    if (node.kind < DIM_ADD)
        return writer_fail(writer, "a size depends on the data, which NNEF cannot say");
    const char *a = size_text(writer, node.a);
    const char *b = size_text(writer, node.b);
    switch (node.kind) {
    case DIM_ADD:
        return phrase(writer, "(%s + %s)", a, b);
    case DIM_MULTIPLY:
        return phrase(writer, "(%s * %s)", a, b);
    case DIM_DIVIDE:
        return phrase(writer, "(%s / %s)", a, b);
    case DIM_MODULO:
        return phrase(writer, "(%s - %s / %s * %s)", a, a, b, b);
    case DIM_MIN:
        return phrase(writer, "min(%s, %s)", a, b);
    default:
        return phrase(writer, "max(%s, %s)", a, b);
    }
}

const char *sizes_text(Writer *writer, const Dim *sizes, int count) {
    Text text = {.arena = writer->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%s", i ? ", " : "", size_text(writer, sizes[i]));
    return phrase(writer, "[%s]", text_string(&text));
}

const char *integers_text(Writer *writer, const int64_t *integers, int count) {
    Shape shape = shape_of_sizes(integers, count);
    return sizes_text(writer, shape.dims, count);
}

const char *axes_text(Writer *writer, unsigned mask) {
    int64_t axes[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (mask >> axis & 1)
            axes[count++] = axis;
    return integers_text(writer, axes, count);
}

const char *real_text(Writer *writer, double real) {
    Text text = {.arena = writer->arena};
    if (!isfinite(real))
        return writer_fail(writer, "an attribute is not a finite number");
    decimal_append(&text, real, PRECISION_FLOAT);
    return text_string(&text);
}
