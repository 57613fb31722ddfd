/* Sequences whose items are known before the model runs are read straight from those items. */
#include "base/integer.h"
#include "graph/numbers.h"
#include "optimize/matching.h"

enum { MAX_ITEMS = 1024 };

typedef LIST(Value *) Items;

/* A constant position counted from the front, at most `last`; else -1. */
static int read_position(const Node *node, int input, int count, int last) {
    const Tensor *tensor = node_tensor(node, input);
    if (!tensor || tensor_count(tensor) != 1)
        return node_input(node, input) ? -1 : last;
    int64_t position = tensor_integer(tensor, 0);
    position += position < 0 ? count : 0;
    return position >= 0 && position <= last ? (int)position : -1;
}

static bool build_split_items(Patch *patch, const Node *node, Items *items) {
    Builder *builder = &patch->builder;
    const Shape *shape = node_input_shape(node, 0);
    const Tensor *split = node_tensor(node, 1);
    if (shape->rank == RANK_UNKNOWN || (node_input(node, 1) && !split))
        return false;
    int axis = node_axis(node, "axis", shape->rank);
    Value *sizes = node_input(node, 1);
    int64_t count = split ? tensor_count(split) : 0;
    if (!split || !split->rank) {
        int64_t chunk = split ? tensor_integer(split, 0) : 1;
        int64_t total = shape->dims[axis].constant;
        if (!dim_is_constant(shape->dims[axis]) || chunk < 1 || total / chunk > MAX_ITEMS)
            return false;
        count = integer_ceil_divide(total, chunk);
        int64_t *parts = ARENA_ARRAY(patch->scratch, int64_t, count);
        for (int i = 0; i < count; i++)
            parts[i] = integer_min(chunk, total - i * chunk);
        sizes = build_integers(builder, parts, (int)count);
    }
    if (!count || count > MAX_ITEMS)
        return false;
    Value **parts = build_outputs(
        builder, "Split", VALUES(node_input(node, 0), build_cast(builder, sizes, ELEMENT_INT64)),
        ATTRIBUTES(attribute_int("axis", axis)), (int)count);
    for (int i = 0; i < count; i++) {
        Value *item = parts[i];
        if (!split && !node_int(node, "keepdims"))
            item = build(builder, "Squeeze", VALUES(item, build_integers(builder, INTEGERS(axis))));
        LIST_PUSH(patch->scratch, items, item);
    }
    return true;
}

static bool find_items(Patch *patch, const Value *sequence, Items *items, int depth) {
    const Node *node = sequence->producer;
    if (made_by(sequence, "SplitToSequence"))
        return build_split_items(patch, node, items);
    if (made_by(sequence, "SequenceConstruct") || made_by(sequence, "SequenceEmpty")) {
        for (int i = 0; i < node->input_count; i++)
            LIST_PUSH(patch->scratch, items, node_input(node, i));
        return true;
    }
    bool inserts = made_by(sequence, "SequenceInsert");
    if ((!inserts && !made_by(sequence, "SequenceErase")) || depth > MAX_ITEMS ||
        !find_items(patch, node_input(node, 0), items, depth + 1))
        return false;
    int position = read_position(node, 1 + inserts, items->count, items->count - !inserts);
    if (position < 0)
        return false;
    if (inserts) {
        LIST_PUSH(patch->scratch, items, NULL);
        for (int i = items->count - 1; i > position; i--)
            items->items[i] = items->items[i - 1];
        items->items[position] = node_input(node, 1);
    } else {
        for (int i = position + 1; i < items->count; i++)
            items->items[i - 1] = items->items[i];
        items->count--;
    }
    return true;
}

static Value *build_joined(Builder *builder, const Node *node, Items *items) {
    int64_t axis = node_int(node, "axis");
    LIST_EACH (item, items) {
        if (node_int(node, "new_axis"))
            *item = build(builder, "Unsqueeze", VALUES(*item, build_integers(builder, &axis, 1)));
    }
    return build_concat(builder, (Values){items->items, items->count}, (int)axis);
}

static void resolve_sequence(Patch *patch, Node *node) {
    bool picks = node_is(node, "SequenceAt");
    bool counts = node_is(node, "SequenceLength");
    Items items = {0};
    if ((!picks && !counts && !node_is(node, "ConcatFromSequence")) ||
        (picks && !node_tensor(node, 1)) || !find_items(patch, node_input(node, 0), &items, 0))
        return;
    int position = picks ? read_position(node, 1, items.count, items.count - 1) : -1;
    if (counts)
        patch_replace(patch, node->outputs[0], build_integer(&patch->builder, items.count));
    else if (position >= 0)
        patch_replace(patch, node->outputs[0], items.items[position]);
    else if (!picks && items.count)
        patch_replace(patch, node->outputs[0], build_joined(&patch->builder, node, &items));
}

const Rule sequence_rules[] = {
    {"resolve-sequences", "Reads the items of a sequence without making the sequence",
     resolve_sequence, RULE_UNRANKED | RULE_REFINES | RULE_ANY_COST, NULL},
    {0},
};
