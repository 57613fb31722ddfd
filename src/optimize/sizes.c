#include "optimize/sizes.h"

#include "base/text.h"
#include "graph/inference.h"

/* Looking for an equal node stays cheap however many readers a value has. */
enum { MAX_SEARCHED_USES = 256 };

static bool same_input(const Value *a, const Value *b) {
    return a == b ||
           (a && b && a->constant && b->constant && tensor_equal(a->constant, b->constant));
}

static bool node_matches(const Node *node, const char *name, Values inputs, Attributes attributes) {
    if (!node_is(node, name) || !node->is_inferred || node->input_count != inputs.count ||
        node->attributes.count != attributes.count)
        return false;
    for (int i = 0; i < inputs.count; i++)
        if (!same_input(node_input(node, i), inputs.items[i]))
            return false;
    for (int i = 0; i < attributes.count; i++) {
        const Attribute *own = node_attribute(node, attributes.items[i].name);
        if (!own || !attribute_equal(own, &attributes.items[i]))
            return false;
    }
    return true;
}

Value *patch_build_once(Patch *patch, const char *name, Values inputs, Attributes attributes) {
    int key = 0;
    while (key < inputs.count - 1 && inputs.items[key]->constant)
        key++;
    int searched = 0;
    Node *oldest = NULL;
    for (const Use *use = inputs.items[key]->uses; use && searched < MAX_SEARCHED_USES;
         use = use->next, searched++)
        if (use->node->graph == patch->builder.graph && (!oldest || use->node->id < oldest->id) &&
            node_matches(use->node, name, inputs, attributes))
            oldest = use->node;
    return oldest ? oldest->outputs[0] : build_with(&patch->builder, name, inputs, attributes);
}

bool patch_has_opset(const Patch *patch, int opset) {
    return patch->optimizer->options->for_runtime ||
           opsets_version(&patch->optimizer->model->opsets, "") >= opset;
}

/* Consecutive axes of a graph's input. */
typedef struct Axis {
    Value *input;
    int begin, end;
} Axis;

/* The first input with the longest run of axes that have the first Dims as their sizes. */
static Axis find_axes(const Patch *patch, const Dim *dims, int count) {
    Axis best = {0};
    for (const Graph *graph = patch->builder.graph; graph;
         graph = graph->owner ? graph->owner->graph : NULL) {
        LIST_EACH (input, &graph->inputs) {
            const Shape *shape = &(*input)->type.shape;
            for (int begin = 0; type_is_ranked(&(*input)->type) && begin < shape->rank; begin++) {
                int length = 0;
                while (length < count && begin + length < shape->rank &&
                       dim_equal(shape->dims[begin + length], dims[length]))
                    length++;
                if (length > best.end - best.begin)
                    best = (Axis){*input, begin, begin + length};
            }
        }
    }
    return best;
}

static Value *read_axes(Patch *patch, Axis axes, bool as_scalar) {
    int count = axes.end - axes.begin;
    bool is_whole = !as_scalar && count == axes.input->type.shape.rank;
    if (!is_whole && !as_scalar && patch_has_opset(patch, 15))
        return patch_build_once(
            patch, "Shape", VALUES(axes.input),
            ATTRIBUTES(attribute_int("start", axes.begin), attribute_int("end", axes.end)));
    Value *shape = patch_build_once(patch, "Shape", VALUES(axes.input), NO_ATTRIBUTES);
    if (is_whole)
        return shape;
    int64_t positions[MAX_RANK];
    for (int i = 0; i < count; i++)
        positions[i] = axes.begin + i;
    Value *picked = as_scalar ? build_integer(&patch->builder, axes.begin)
                              : build_integers(&patch->builder, positions, count);
    return patch_build_once(patch, "Gather", VALUES(shape, picked), NO_ATTRIBUTES);
}

/* NULL if it has none. Div truncates, so it is a floor only for operands that are not negative. */
static const char *operator_for(DimNode node) {
    static const char *const names[] = {
        [DIM_ADD] = "Add", [DIM_MULTIPLY] = "Mul", [DIM_DIVIDE] = "Div",  [DIM_MODULO] = "Mod",
        [DIM_MIN] = "Min", [DIM_MAX] = "Max",      [DIM_BROADCAST] = NULL};
    bool divides = node.kind == DIM_DIVIDE || node.kind == DIM_MODULO;
    if (divides && (dim_lowest(node.a) < 0 || dim_lowest(node.b) < 1))
        return NULL;
    return names[node.kind];
}

static bool can_compute(const Patch *patch, Dim dim) {
    if (dim_is_constant(dim) || find_axes(patch, &dim, 1).input)
        return true;
    DimNode node = dim_node(dim);
    return operator_for(node) && can_compute(patch, node.a) && can_compute(patch, node.b);
}

static Value *compute(Patch *patch, Dim dim, bool as_scalar) {
    if (dim_is_constant(dim))
        return as_scalar ? build_integer(&patch->builder, dim.constant)
                         : build_integers(&patch->builder, &dim.constant, 1);
    Axis axis = find_axes(patch, &dim, 1);
    if (axis.input)
        return read_axes(patch, axis, as_scalar);
    DimNode node = dim_node(dim);
    Value *a = compute(patch, node.a, as_scalar);
    Value *b = compute(patch, node.b, as_scalar);
    return patch_build_once(patch, operator_for(node), VALUES(a, b), NO_ATTRIBUTES);
}

Value *patch_size_scalar(Patch *patch, Dim dim) {
    return can_compute(patch, dim) ? compute(patch, dim, true) : NULL;
}

/* Builds a vector of the first Dims, and returns how many it holds. Each part is just what
 * patch_sizes would give for its Dims alone, so rewriting a part changes nothing. */
static int next_part(Patch *patch, const Dim *dims, int count, Value **part) {
    int64_t constants[MAX_CONTENTS];
    int length = 0;
    for (; length < count && dim_is_constant(dims[length]); length++)
        constants[length] = dims[length].constant;
    Axis axes = find_axes(patch, dims, count);
    int matched = axes.end - axes.begin;
    if (length == count || (length && matched < count)) {
        *part = build_integers(&patch->builder, constants, length);
        return length;
    }
    while (matched > 1 && matched < count && dim_is_constant(dims[matched - 1]))
        matched--;
    *part = matched ? read_axes(patch, find_axes(patch, dims, matched), false)
                    : compute(patch, dims[0], false);
    return matched ? matched : 1;
}

Value *patch_sizes(Patch *patch, const Dim *dims, int count) {
    for (int i = 0; i < count; i++)
        if (!can_compute(patch, dims[i]))
            return NULL;
    Value *parts[MAX_CONTENTS];
    int part_count = 0;
    for (int done = 0; done < count || !part_count;)
        done += next_part(patch, dims + done, count - done, &parts[part_count++]);
    if (part_count == 1)
        return parts[0];
    return patch_build_once(patch, "Concat", (Values){parts, part_count},
                            ATTRIBUTES(attribute_int("axis", 0)));
}

/* One node that reshapes with constants alone. */
typedef struct ConstantReshape {
    const char *name;
    int count;
    int64_t entries[MAX_RANK]; /* the target, or the axes */
    bool allows_zero;
} ConstantReshape;

/* The axes of size 1 that `longer` has beyond `shorter`, if that is all the difference. */
static bool find_unit_axes(const Shape *longer, const Shape *shorter, ConstantReshape *reshape) {
    int kept = 0;
    reshape->count = 0;
    for (int axis = 0; axis < longer->rank; axis++) {
        if (kept < shorter->rank && dim_equal(longer->dims[axis], shorter->dims[kept]))
            kept++;
        else if (dim_is(longer->dims[axis], 1))
            reshape->entries[reshape->count++] = axis;
        else
            return false;
    }
    return kept == shorter->rank;
}

/* A 0 copies a size. A -1 is undefined beside a size that is 0, so it stands only among
 * constants that are not. */
static bool find_target(const Patch *patch, const Shape *from, const Shape *to,
                        ConstantReshape *reshape) {
    int symbolic = 0;
    bool copies = true;
    bool has_zero = false;
    for (int axis = 0; axis < to->rank; axis++) {
        Dim size = to->dims[axis];
        symbolic += !dim_is_constant(size);
        has_zero |= dim_is(size, 0);
        if (!dim_is_constant(size) || dim_is(size, 0))
            copies &= axis < from->rank && dim_equal(size, from->dims[axis]);
    }
    *reshape = (ConstantReshape){"Reshape", to->rank, .allows_zero = has_zero && !copies};
    for (int axis = 0; axis < to->rank; axis++)
        reshape->entries[axis] = dim_is_constant(to->dims[axis]) ? to->dims[axis].constant
                                 : copies                        ? 0
                                                                 : -1;
    return copies || (has_zero ? !symbolic && patch_has_opset(patch, 14) : symbolic == 1);
}

static bool find_constant_reshape(const Patch *patch, const Shape *from, const Shape *to,
                                  ConstantReshape *reshape) {
    *reshape = (ConstantReshape){.name = from->rank > to->rank ? "Squeeze" : "Unsqueeze"};
    if (from->rank > to->rank ? find_unit_axes(from, to, reshape)
                              : find_unit_axes(to, from, reshape))
        return true;
    if (find_target(patch, from, to, reshape))
        return true;
    for (int axis = 0; to->rank == 2 && axis <= from->rank; axis++) {
        *reshape = (ConstantReshape){"Flatten", 1, .entries = {axis}};
        if (dim_equal(shape_product(from, 0, axis), to->dims[0]) &&
            dim_equal(shape_product(from, axis, from->rank), to->dims[1]))
            return true;
    }
    return false;
}

bool reshape_is_constant(const Patch *patch, const Shape *from, const Shape *to) {
    ConstantReshape reshape;
    return find_constant_reshape(patch, from, to, &reshape);
}

bool reshape_is_possible(const Patch *patch, const Shape *from, const Shape *to) {
    bool is_computable = patch_has_opset(patch, 14);
    for (int axis = 0; axis < to->rank && is_computable; axis++)
        is_computable = can_compute(patch, to->dims[axis]);
    return is_computable || reshape_is_constant(patch, from, to);
}

static Value *fail_to_compute(Patch *patch, const Shape *shape) {
    return builder_fail(&patch->builder,
                        "the shape %s cannot be computed in this opset from those of the inputs",
                        shape_text(shape, patch->scratch));
}

Value *patch_reshape(Patch *patch, Value *value, const Shape *shape) {
    Builder *builder = &patch->builder;
    if (shape_equal(&value->type.shape, shape))
        return value;
    ConstantReshape reshape;
    Attributes literal = ATTRIBUTES(attribute_int("allowzero", 1));
    if (!find_constant_reshape(patch, &value->type.shape, shape, &reshape)) {
        Value *target =
            patch_has_opset(patch, 14) ? patch_sizes(patch, shape->dims, shape->rank) : NULL;
        return target ? build_with(builder, "Reshape", VALUES(value, target), literal)
                      : fail_to_compute(patch, shape);
    }
    if (string_equal(reshape.name, "Flatten"))
        return build_with(builder, "Flatten", VALUES(value),
                          ATTRIBUTES(attribute_int("axis", reshape.entries[0])));
    Value *entries = build_integers(builder, reshape.entries, reshape.count);
    return build_with(builder, reshape.name, VALUES(value, entries),
                      reshape.allows_zero ? literal : NO_ATTRIBUTES);
}

Value *patch_expand(Patch *patch, Value *value, const Shape *shape) {
    const Shape *from = &value->type.shape;
    Shape target = *shape;
    for (int back = 1; back <= from->rank && back <= target.rank; back++)
        if (dim_equal(from->dims[from->rank - back], target.dims[target.rank - back]))
            target.dims[target.rank - back] = dim_of(1);
    Value *sizes = patch_sizes(patch, target.dims, target.rank);
    return sizes ? build(&patch->builder, "Expand", VALUES(value, sizes))
                 : fail_to_compute(patch, shape);
}
