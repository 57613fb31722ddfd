/* Operators that move elements, and those that make shapes or fill them. */
#include "formats/tflite/importer.h"

#include <float.h>

static Value *import_copy(Builder *builder, const Call *call) {
    (void)builder;
    return call->inputs[0];
}

static Value *import_bit_cast(Builder *builder, const Call *call) {
    enum { BIT_CAST_OPSET = 26 };
    model_set_opset(builder->graph->model, "", BIT_CAST_OPSET);
    return build_with(builder, "BitCast", VALUES(call->inputs[0]),
                      ATTRIBUTES(attribute_int("to", call->op->outputs.items[0]->element)));
}

static bool is_complex(const Call *call) {
    return lite_input(call->op, 0)->element == ELEMENT_COMPLEX64;
}

/* Old files give the shape as an option, and a scalar's as [0]. */
static Value *import_reshape(Builder *builder, const Call *call) {
    const LiteIntegers *listed = &call->options->new_shape;
    Value *target = call->inputs[1];
    if (!target || value_rank(target) != 1)
        target = build_integers(builder, listed->items,
                                listed->count == 1 && !listed->items[0] ? 0 : listed->count);
    return build_reshape(
        builder, call->inputs[0],
        (Values){(Value *[]){build_long(builder, target), build_vector_of(builder, 2)},
                 1 + is_complex(call)});
}

static Value *import_squeeze(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    unsigned mask = 0;
    LIST_EACH (axis, &call->options->squeeze_dims) {
        mask |= 1U << import_axis(builder, *axis, value_rank(x) - is_complex(call));
    }
    for (int axis = 0; !call->options->squeeze_dims.count && axis < value_rank(x); axis++)
        mask |= (unsigned)dim_is(x->type.shape.dims[axis], 1) << axis;
    return build_squeeze(builder, x, mask);
}

static int import_axis_input(Builder *builder, const Value *value, int rank) {
    int64_t axis[2 * MAX_RANK] = {0};
    import_integers(builder, value, axis);
    return import_axis(builder, axis[0], rank);
}

static Value *import_expand_dims(Builder *builder, const Call *call) {
    return build_unsqueeze(
        builder, call->inputs[0],
        1U << import_axis_input(builder, call->inputs[1], value_rank(call->inputs[0]) + 1));
}

static Value *import_transpose(Builder *builder, const Call *call) {
    int64_t permutation[2 * MAX_RANK];
    int count = import_integers(builder, call->inputs[1], permutation);
    for (int axis = 0; axis < count; axis++)
        permutation[axis] = import_axis(builder, permutation[axis], count);
    return build_transpose(builder, call->inputs[0], permutation, count);
}

static Value *import_joined(Builder *builder, const Call *call) {
    bool stacks = call->op->code == LITE_PACK;
    int axis = import_axis(builder, call->options->axis, value_rank(call->inputs[0]) + stacks);
    for (int i = 0; i < call->op->inputs.count; i++)
        call->inputs[i] = call->inputs[i]
                              ? build_unsqueeze(builder, call->inputs[i], (unsigned)stacks << axis)
                              : builder_fail(builder, "input %d is missing", i);
    return build_concat(builder, (Values){call->inputs, call->op->inputs.count}, axis);
}

static Value *import_parts(Builder *builder, const Call *call, Value *x, Value *lengths, int axis) {
    int count = call->op->outputs.count;
    Attribute attributes[] = {attribute_int("axis", axis), attribute_int("num_outputs", count)};
    Value **parts = build_outputs(builder, "Split", VALUES(x, lengths),
                                  (Attributes){attributes, lengths ? 1 : 2}, count);
    for (int i = 0; i < count; i++)
        call->outputs[i] =
            build_squeeze(builder, parts[i], (unsigned)(call->op->code == LITE_UNPACK) << axis);
    return call->outputs[0];
}

static Value *import_split(Builder *builder, const Call *call) {
    return import_parts(builder, call, call->inputs[1], NULL,
                        import_axis_input(builder, call->inputs[0], value_rank(call->inputs[1])));
}

static Value *import_unpack(Builder *builder, const Call *call) {
    return import_parts(builder, call, call->inputs[0], NULL,
                        import_axis(builder, call->options->axis, value_rank(call->inputs[0])));
}

/* A length of -1 takes what the others leave. */
static Value *import_uneven_split(Builder *builder, const Call *call) {
    Value *x = call->inputs[0], *lengths = build_long(builder, call->inputs[1]);
    int axis = import_axis_input(builder, call->inputs[2], value_rank(x));
    lengths = build_formula(builder, "select(x < 0, y - z - 1, x)", lengths,
                            build_size_scalar(builder, x, axis),
                            build_reduce(builder, "ReduceSum", lengths, 1, false));
    return import_parts(builder, call, x, lengths, axis);
}

static Value *import_slice(Builder *builder, const Call *call) {
    Value *begin = build_long_vector(builder, call->inputs[1]),
          *size = build_long_vector(builder, call->inputs[2]);
    Value *end = build_formula(builder, "select(y < 0, z, x + y)", begin, size,
                               build_integer(builder, INT64_MAX));
    return build(builder, "Slice", VALUES(call->inputs[0], begin, end));
}

static Value *build_entry(Builder *builder, Value *vector, int entry) {
    return build_slice(builder, vector, 0, entry, entry + 1);
}

/* The entries that slice, each as vectors of one. */
typedef struct Slicing {
    Value *begins[MAX_RANK], *ends[MAX_RANK];
    int64_t axes[MAX_RANK], steps[MAX_RANK];
    int count;
} Slicing;

static void add_range(Builder *builder, const Call *call, int entry, int axis, int64_t step,
                      Slicing *slicing) {
    const LiteOptions *options = call->options;
    bool from_edge = options->begin_mask >> entry & 1, to_edge = options->end_mask >> entry & 1,
         shrinks = options->shrink_axis_mask >> entry & 1;
    if (from_edge && to_edge && step == 1 && !shrinks)
        return;
    Value *begin = from_edge ? build_vector_of(builder, step > 0 ? 0 : -1)
                             : build_entry(builder, call->inputs[1], entry);
    Value *end = build_vector_of(builder, step > 0 || shrinks ? INT64_MAX : INT64_MIN);
    if (shrinks)
        end = build_formula(builder, "select(x == -1, y, x + 1)", begin, end, NULL);
    else if (!to_edge)
        end = build_sum_if_given(builder, build_entry(builder, call->inputs[2], entry),
                                 options->offset ? begin : NULL);
    slicing->begins[slicing->count] = begin;
    slicing->ends[slicing->count] = end;
    slicing->axes[slicing->count] = axis;
    slicing->steps[slicing->count++] = shrinks ? 1 : step;
}

static Value *import_strided_slice(Builder *builder, const Call *call) {
    const LiteOptions *options = call->options;
    Value *x = call->inputs[0];
    int64_t steps[2 * MAX_RANK];
    int count = import_integers(builder, call->inputs[3], steps), axis = 0, result_axis = 0;
    for (int i = 1; i <= 2; i++)
        call->inputs[i] = build_long_vector(builder, call->inputs[i]);
    Slicing slicing = {0};
    unsigned shrunk = 0, added = 0;
    for (int entry = 0; entry < count; entry++) {
        if (options->ellipsis_mask >> entry & 1) {
            int later =
                __builtin_popcount(axes_between(entry + 1, count) & ~options->new_axis_mask);
            int skipped = (int)integer_max(value_rank(x) - axis - later, 0);
            axis += skipped;
            result_axis += skipped;
        } else if (options->new_axis_mask >> entry & 1 && result_axis < MAX_RANK) {
            added |= 1U << result_axis++;
        } else if (axis >= value_rank(x)) {
            return builder_fail(builder, "it slices more axes than there are");
        } else {
            add_range(builder, call, entry, axis, steps[entry], &slicing);
            bool shrinks = options->shrink_axis_mask >> entry & 1;
            shrunk |= (unsigned)shrinks << axis++;
            result_axis += !shrinks;
        }
    }
    if (slicing.count)
        x = build(builder, "Slice",
                  VALUES(x, build_concat(builder, (Values){slicing.begins, slicing.count}, 0),
                         build_concat(builder, (Values){slicing.ends, slicing.count}, 0),
                         build_integers(builder, slicing.axes, slicing.count),
                         build_integers(builder, slicing.steps, slicing.count)));
    return build_unsqueeze(builder, build_squeeze(builder, x, shrunk), added);
}

static Value *import_reverse(Builder *builder, const Call *call) {
    int64_t axes[2 * MAX_RANK];
    Value *x = call->inputs[0];
    for (int i = 0, count = import_integers(builder, call->inputs[1], axes); i < count; i++)
        x = build_flipped(builder, x, import_axis(builder, axes[i], value_rank(x)));
    return x;
}

/* ONNX wants the two axes first. */
static Value *import_reverse_sequence(Builder *builder, const Call *call) {
    int rank = value_rank(call->inputs[0]);
    int time = import_axis(builder, call->options->seq_dim, rank),
        batch = import_axis(builder, call->options->batch_dim, rank);
    if (time == batch)
        return builder_fail(builder, "its two axes are the same");
    batch += batch < time;
    Value *x = build_moved(builder, build_moved(builder, call->inputs[0], time, 0), batch, 1);
    x = build(builder, "ReverseSequence", VALUES(x, build_long(builder, call->inputs[1])));
    return build_moved(builder, build_moved(builder, x, 1, batch), 0, time);
}

/* From a pair for each axis to all the befores and then all the afters. */
static Value *build_amounts(Builder *builder, Value *pairs) {
    return build_flat(builder, build(builder, "Transpose", VALUES(build_long(builder, pairs))));
}

static Value *import_pad(Builder *builder, const Call *call) {
    Value *fill = call->inputs[2];
    if (fill)
        fill = build_squeeze(builder, fill, axes_between(0, value_rank(fill)));
    return build(builder, "Pad",
                 VALUES(call->inputs[0], build_amounts(builder, call->inputs[1]), fill));
}

static Value *import_mirror_pad(Builder *builder, const Call *call) {
    Value *x = call->inputs[0];
    if (call->options->mode == MIRROR_REFLECT)
        return build_with(builder, "Pad", VALUES(x, build_amounts(builder, call->inputs[1])),
                          ATTRIBUTES(attribute_string("mode", "reflect")));
    int64_t pairs[2 * MAX_RANK];
    for (int axis = 0, count = import_integers(builder, call->inputs[1], pairs);
         2 * axis + 1 < count; axis++) {
        int64_t before = integer_clamp(pairs[2 * axis], 0, INT32_MAX),
                after = integer_clamp(pairs[2 * axis + 1], 0, INT32_MAX);
        if (before || after)
            x = build_concat(
                builder,
                VALUES(build_flipped(builder, build_slice(builder, x, axis, 0, before), axis), x,
                       build_strided(builder, x, axis, -1, -1 - after, -1)),
                axis);
    }
    return x;
}

static Value *import_gather(Builder *builder, const Call *call) {
    Value *x = call->inputs[0], *indices = call->inputs[1];
    int axis = import_axis(builder, call->options->axis, value_rank(x)), rank = value_rank(indices);
    if (!call->options->batch_dims)
        return build_gather(builder, x,
                            element_bits(indices->type.element) < 32 ? build_long(builder, indices)
                                                                     : indices,
                            axis);
    int batch = call->options->batch_dims == rank
                    ? rank
                    : import_axis(builder, call->options->batch_dims, rank);
    if (batch > axis)
        return builder_fail(builder, "its batch axes pass the one that it gathers along");
    x = build_with(builder, "GatherND",
                   VALUES(build_moved(builder, x, axis, batch),
                          build_unsqueeze(builder, build_long(builder, indices), 1U << rank)),
                   ATTRIBUTES(attribute_int("batch_dims", batch)));
    for (int i = 0; i < axis - batch && !builder->error->failed; i++)
        x = build_moved(builder, x, rank + i, batch + i);
    return x;
}

static Value *import_lookup(Builder *builder, const Call *call) {
    return build_gather(builder, call->inputs[1], call->inputs[0], 0);
}

static Value *import_gather_nd(Builder *builder, const Call *call) {
    return build(builder, "GatherND",
                 VALUES(call->inputs[0], build_long(builder, call->inputs[1])));
}

static Value *build_scattered(Builder *builder, Value *fill, Value *sizes, Value *indices,
                              Value *updates, const char *reduction) {
    return build_with(builder, "ScatterND",
                      VALUES(build(builder, "Expand", VALUES(fill, sizes)), indices, updates),
                      ATTRIBUTES(attribute_string("reduction", reduction)));
}

static Value *import_scatter(Builder *builder, const Call *call) {
    return build_scattered(builder, build_number_like(builder, call->inputs[1], 0),
                           build_long(builder, call->inputs[2]),
                           build_long(builder, call->inputs[0]), call->inputs[1], "add");
}

/* A negative segment is dropped: it goes to one more row at the end. */
static Value *import_segments(Builder *builder, const Call *call) {
    Value *x = call->inputs[0], *segments = build_long(builder, call->inputs[1]);
    LiteCode code = call->op->code;
    bool is_real = element_is(x->type.element, CLASS_REAL);
    const char *reduction = code == LITE_UNSORTED_SEGMENT_MAX    ? "max"
                            : code == LITE_UNSORTED_SEGMENT_MIN  ? "min"
                            : code == LITE_UNSORTED_SEGMENT_PROD ? "mul"
                                                                 : "add";
    double start = code == LITE_UNSORTED_SEGMENT_MAX   ? (is_real ? -FLT_MAX : INT32_MIN)
                   : code == LITE_UNSORTED_SEGMENT_MIN ? (is_real ? (double)FLT_MAX : INT32_MAX)
                                                       : code == LITE_UNSORTED_SEGMENT_PROD;
    Value *count = call->inputs[2] ? build_long_vector(builder, call->inputs[2])
                                   : build_formula(builder, "x + 1",
                                                   build_slice(builder, segments, 0, -1, INT64_MAX),
                                                   NULL, NULL);
    if (!build_check_rank(builder, segments, 0, value_rank(x), "its segments"))
        return x;
    Value *sizes =
        build_concat(builder,
                     VALUES(build_formula(builder, "x + 1", count, NULL, NULL),
                            build_sizes(builder, x, value_rank(segments), value_rank(x))),
                     0);
    segments = build_unsqueeze(builder, build_formula(builder, "max(x, -1)", segments, NULL, NULL),
                               1U << value_rank(segments));
    return build_slice(builder,
                       build_scattered(builder, build_number_like(builder, x, start), sizes,
                                       segments, x, reduction),
                       0, 0, -1);
}

/* The update is padded out to the operand's shape, and so is a mask of where it lies. */
static Value *import_update_slice(Builder *builder, const Call *call) {
    Value *x = call->inputs[0], *update = call->inputs[1],
          *sizes = build(builder, "Shape", VALUES(update));
    Value *room = build(builder, "Sub", VALUES(build(builder, "Shape", VALUES(x)), sizes));
    Value *before = build_formula(builder, "min(max(x, 0), y)",
                                  build_long(builder, call->inputs[2]), room, NULL);
    Value *amounts =
        build_concat(builder, VALUES(before, build(builder, "Sub", VALUES(room, before))), 0);
    Value *mask = build(
        builder, "Pad",
        VALUES(build(builder, "Expand", VALUES(build_scalar(builder, ELEMENT_BOOL, 1), sizes)),
               amounts));
    return build(builder, "Where", VALUES(mask, build(builder, "Pad", VALUES(update, amounts)), x));
}

static Value *import_one_hot(Builder *builder, const Call *call) {
    Value *indices = build_long(builder, call->inputs[0]);
    int rank = value_rank(indices) + 1, axis = import_axis(builder, call->options->axis, rank);
    Value *places = build_along(
        builder, build_counting(builder, build_long_vector(builder, call->inputs[1])), axis, rank);
    Value *is_hot =
        build(builder, "Equal", VALUES(build_unsqueeze(builder, indices, 1U << axis), places));
    return build(builder, "Where", VALUES(is_hot, call->inputs[2], call->inputs[3]));
}

static Value *import_repeated(Builder *builder, const Call *call) {
    bool fills = call->op->code == LITE_FILL;
    return build(builder, call->op->code == LITE_TILE ? "Tile" : "Expand",
                 VALUES(call->inputs[fills], build_long(builder, call->inputs[!fills])));
}

static Value *import_zeros(Builder *builder, const Call *call) {
    return build_zeros(builder, call->inputs[0]->type.element,
                       VALUES(build(builder, "Shape", VALUES(call->inputs[0]))));
}

static Value *import_shape(Builder *builder, const Call *call) {
    return call->op->code == LITE_RANK ? build_integer(builder, value_rank(call->inputs[0]))
                                       : build(builder, "Shape", VALUES(call->inputs[0]));
}

static Value *import_broadcast_shapes(Builder *builder, const Call *call) {
    Value *shapes[2] = {call->inputs[0], call->inputs[1]};
    Dim lengths[] = {shapes[0]->type.shape.dims[0], shapes[1]->type.shape.dims[0]};
    for (int i = 0; i < 2; i++)
        if (value_rank(shapes[i]) == 1)
            shapes[i] = build_pad_axis(builder, shapes[i], 0,
                                       integer_max(lengths[!i].constant - lengths[i].constant, 0),
                                       0, build_number_like(builder, shapes[i], 1));
    return build_formula(builder, "select(x == 1, y, x)", shapes[0], shapes[1], NULL);
}

const ImportRow movement_importers[] = {
    ROW(CAST, import_copy, 1, IMPORT_RAW),
    ROW(BITCAST, import_bit_cast, 1, IMPORT_RAW),
    ROW(DENSIFY, import_copy, 1, IMPORT_RAW),
    ROW(RESHAPE, import_reshape, 1, IMPORT_RAW | IMPORT_COMPLEX),
    ROW(SQUEEZE, import_squeeze, 1, IMPORT_RAW | IMPORT_COMPLEX),
    ROW(EXPAND_DIMS, import_expand_dims, 2, IMPORT_RAW),
    ROW(TRANSPOSE, import_transpose, 2, IMPORT_RAW),
    ROW(CONCATENATION, import_joined, 1),
    ROW(PACK, import_joined, 1),
    ROW(SPLIT, import_split, 2, IMPORT_RAW),
    ROW(SPLIT_V, import_uneven_split, 3, IMPORT_RAW),
    ROW(UNPACK, import_unpack, 1, IMPORT_RAW),
    ROW(SLICE, import_slice, 3, IMPORT_RAW),
    ROW(STRIDED_SLICE, import_strided_slice, 4, IMPORT_RAW),
    ROW(REVERSE_V2, import_reverse, 2, IMPORT_RAW),
    ROW(REVERSE_SEQUENCE, import_reverse_sequence, 2, IMPORT_RAW),
    ROW(PAD, import_pad, 2),
    ROW(PADV2, import_pad, 3),
    ROW(MIRROR_PAD, import_mirror_pad, 2),
    ROW(GATHER, import_gather, 2, IMPORT_RAW),
    ROW(EMBEDDING_LOOKUP, import_lookup, 2),
    ROW(GATHER_ND, import_gather_nd, 2, IMPORT_RAW),
    ROW(SCATTER_ND, import_scatter, 3),
    ROW(SEGMENT_SUM, import_segments, 2),
    ROW(UNSORTED_SEGMENT_SUM, import_segments, 3),
    ROW(UNSORTED_SEGMENT_PROD, import_segments, 3),
    ROW(UNSORTED_SEGMENT_MAX, import_segments, 3),
    ROW(UNSORTED_SEGMENT_MIN, import_segments, 3),
    ROW(DYNAMIC_UPDATE_SLICE, import_update_slice, 3),
    ROW(ONE_HOT, import_one_hot, 4),
    ROW(TILE, import_repeated, 2, IMPORT_RAW),
    ROW(BROADCAST_TO, import_repeated, 2, IMPORT_RAW),
    ROW(FILL, import_repeated, 2, IMPORT_RAW),
    ROW(ZEROS_LIKE, import_zeros, 1),
    ROW(SHAPE, import_shape, 1, IMPORT_RAW),
    ROW(RANK, import_shape, 1, IMPORT_RAW),
    ROW(BROADCAST_ARGS, import_broadcast_shapes, 2),
    {0},
};
