#include "verify/draw.h"

#include "base/bytes.h"
#include "base/integer.h"
#include "base/text.h"
#include "graph/numbers.h"
#include "graph/operator.h"

enum {
    MAX_TRACED_USES = 256,
    SEQUENCE_LENGTH = 3,
    LARGE_INTEGER = 100000,
};

/* What the graph does with an integer input. */
typedef struct Role {
    int64_t rows;      /* of the smallest table that it indexes, or INT64_MAX */
    bool steers;       /* it may become a size, a count or an index */
    bool becomes_real; /* by casts and views alone, as a mask does */
    int uses_left;
} Role;

/* The size of the axes that this use indexes, or INT64_MAX. */
static int64_t indexed_rows(const Use *use) {
    const Node *node = use->node;
    bool by_axis = node_is(node, "Gather") || node_is(node, "GatherElements") ||
                   node_is(node, "ScatterElements");
    bool by_coordinates = node_is(node, "GatherND") || node_is(node, "ScatterND");
    if (use_position(use) != 1 || !(by_axis || by_coordinates) || !node->is_inferred)
        return INT64_MAX;
    const Shape *table = node_input_shape(node, 0);
    int64_t rows = INT64_MAX;
    for (int axis = 0; axis < table->rank; axis++)
        if (dim_is_constant(table->dims[axis]) &&
            (by_coordinates || axis == node_axis(node, "axis", table->rank)))
            rows = integer_min(rows, table->dims[axis].constant);
    return rows;
}

/* `is_intact` while only casts and views lie between the input and `value`. */
static void trace(const Value *value, bool is_intact, Role *role) {
    VALUE_EACH_USE (use, value) {
        const Node *node = use->node;
        if (node == node->graph->sink && !node->graph->owner)
            continue;
        if (role->uses_left-- <= 0) {
            role->steers = true;
            return;
        }
        bool moves = node_is(node, "Cast") || node_is(node, "Identity") ||
                     (node_has_kind(node, OPERATOR_VIEW) &&
                      (use_position(use) == 0 || node_is(node, "Concat")));
        if (!moves && !node_has_kind(node, OPERATOR_ELEMENTWISE)) {
            role->steers |= !node_is(node, "Shape");
            role->rows = is_intact ? integer_min(role->rows, indexed_rows(use)) : role->rows;
            continue;
        }
        for (int port = 0; port < node->output_count; port++) {
            const Value *output = node->outputs[port];
            bool stays_integer = element_is(output->type.element, CLASS_INTEGER);
            role->becomes_real |= is_intact && moves && !stays_integer;
            trace(output, is_intact && moves && stays_integer, role);
        }
    }
}

/* Each row starts with ones, and all but the first end in zeros. A lone row ends in one too. */
static void fill_mask(Tensor *tensor, Draw *draw) {
    int64_t length = tensor->rank ? tensor->dims[tensor->rank - 1] : 1;
    int64_t count = tensor_count(tensor);
    for (int64_t start = 0; start < count; start += length) {
        bool is_full = length < 2 || (start == 0 && count > length);
        int64_t kept =
            is_full ? length : random_between(&draw->random, (length + 1) / 2, length - 1);
        for (int64_t position = 0; position < kept; position++)
            tensor_set_integer(tensor, start + position, 1);
    }
}

static void fill_between(Tensor *tensor, int64_t low, int64_t high, Draw *draw) {
    low = integer_max(low, element_lowest(tensor->element));
    high = integer_clamp(high, low, element_highest(tensor->element));
    for (int64_t position = 0, count = tensor_count(tensor); position < count; position++)
        tensor_set_integer(tensor, position, random_between(&draw->random, low, high));
}

static void fill_integers(Tensor *tensor, const Value *input, Draw *draw) {
    Role role = {.rows = INT64_MAX, .uses_left = MAX_TRACED_USES};
    trace(input, true, &role);
    bool is_narrow = element_bits(tensor->element) <= 8;
    bool is_free = draw->low < 0;
    if (role.rows != INT64_MAX && draw->high > 1)
        fill_between(tensor, draw->is_extreme ? -role.rows : 0, role.rows - 1, draw);
    else if (role.becomes_real && tensor->rank > 1 && !is_narrow && draw->round == 0)
        fill_mask(tensor, draw);
    else if ((is_narrow && is_free && tensor->rank) || (draw->is_extreme && !role.steers))
        fill_between(tensor, -LARGE_INTEGER, LARGE_INTEGER, draw);
    else
        fill_between(tensor, draw->low, draw->high, draw);
}

static void fill_reals(Tensor *tensor, Draw *draw) {
    for (int64_t position = 0, count = tensor_count(tensor); position < count; position++)
        tensor_set_real(tensor, position,
                        draw->amplitude > 0 ? draw->amplitude * random_normal(&draw->random)
                                            : 0.1 + 0.9 * random_uniform(&draw->random));
}

/* Numerals, which a cast accepts too. */
static void fill_strings(Tensor *tensor, Draw *draw, Arena *arena) {
    for (int64_t position = 0, count = tensor_count(tensor); position < count; position++)
        ((Bytes *)tensor->data)[position] =
            bytes_of_string(string_format(arena, "%d", (int)random_between(&draw->random, 0, 20)));
}

static void fill(Tensor *tensor, const Value *input, Draw *draw, Arena *arena) {
    ElementType element = tensor->element;
    int64_t count = tensor_count(tensor);
    if (element == ELEMENT_STRING) {
        fill_strings(tensor, draw, arena);
    } else if (element_is(element, CLASS_COMPLEX)) {
        fill_reals(tensor_wrap(arena, element == ELEMENT_COMPLEX64 ? ELEMENT_FLOAT : ELEMENT_DOUBLE,
                               (int64_t[]){2 * count}, 1, tensor->data),
                   draw);
    } else if (element == ELEMENT_BOOL && count == 1 && draw->round < 2) {
        tensor_set_integer(tensor, 0, draw->round == 0);
    } else if (input->name && strcasestr(input->name, "mask") && count > 1 &&
               !(draw->is_extreme && element_is(element, CLASS_REAL | CLASS_BOOL))) {
        fill_mask(tensor, draw);
    } else if (element == ELEMENT_BOOL) {
        fill_between(tensor, 0, 1, draw);
    } else if (element_is(element, CLASS_REAL)) {
        fill_reals(tensor, draw);
    } else {
        fill_integers(tensor, input, draw);
    }
}

static const Tensor *draw_value(const Value *input, const Type *type, Draw *draw, Arena *arena) {
    if (type->container == CONTAINER_OPTIONAL)
        return draw->round == 1
                   ? ARENA_COPY(arena, Tensor, &(Tensor){.container = CONTAINER_OPTIONAL}, 1)
                   : draw_value(input, type->item, draw, arena);
    if (type->container == CONTAINER_SEQUENCE) {
        const Tensor *items[SEQUENCE_LENGTH];
        for (int position = 0; position < SEQUENCE_LENGTH; position++)
            if (type->item->container != CONTAINER_TENSOR ||
                !(items[position] = draw_value(input, type->item, draw, arena)))
                return NULL;
        return tensor_sequence(arena, items[0]->element, items, SEQUENCE_LENGTH);
    }
    if (type->container != CONTAINER_TENSOR || !type->element)
        return NULL;
    Tensor header = {.rank = 2, .dims = {2, 3}};
    if (type->shape.rank != RANK_UNKNOWN)
        for (header.rank = 0; header.rank < type->shape.rank; header.rank++)
            header.dims[header.rank] = type->shape.dims[header.rank].constant;
    if (tensor_count(&header) > MAX_DRAWN_ELEMENTS)
        return NULL;
    Tensor *tensor = tensor_create(arena, type->element, header.dims, header.rank);
    fill(tensor, input, draw, arena);
    return tensor;
}

/* Where a fallback is not zero its sign stays, as that of a variance must. */
static const Tensor *draw_override(const Tensor *fallback, Draw *draw, Arena *arena) {
    Tensor *tensor = tensor_create(arena, fallback->element, fallback->dims, fallback->rank);
    for (int64_t position = 0, count = tensor_count(tensor); position < count; position++) {
        double real = tensor_real(fallback, position);
        double factor = 1.1 + 0.2 * random_uniform(&draw->random);
        tensor_set_real(tensor, position, real == 0 ? factor - 1 : real * factor);
    }
    return tensor;
}

const Tensor *draw_input(const Value *input, Draw *draw, Arena *arena, Error *error) {
    const Tensor *fallback = input->fallback;
    if (fallback && !fallback->missing && element_is(fallback->element, CLASS_REAL))
        return draw_override(fallback, draw, arena);
    const Tensor *tensor = draw_value(input, &input->type, draw, arena);
    if (!tensor) {
        error_set(error, "cannot make up the input %s, a %s", value_label(input, arena),
                  type_text(&input->type, arena));
        error_note(error, "give it with --input");
    }
    return tensor;
}

const Tensor *draw_near(const Tensor *tensor, double fraction, Random *random, Arena *arena) {
    Tensor *near = tensor_create(arena, tensor->element, tensor->dims, tensor->rank);
    for (int64_t position = 0, count = tensor_count(tensor); position < count; position++) {
        double real = tensor_real(tensor, position);
        double shift = real == trunc(real) ? 0 : fraction * (2 * random_uniform(random) - 1);
        tensor_set_real(near, position, real * (1 + shift));
    }
    return near;
}
