#include "index/order.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

Order order_identity(int rank) {
    Order order = {0};
    for (; order.rank < rank; order.rank++)
        order.axes[order.rank] = (int8_t)order.rank;
    return order;
}

Order order_of(const int64_t *axes, int rank) {
    Order order = {.rank = rank};
    for (int k = 0; k < rank; k++)
        order.axes[k] = (int8_t)axes[k];
    return order;
}

Order order_with_last(int rank, int axis) {
    Order order = order_identity(rank);
    for (int k = axis; k < rank; k++)
        order.axes[k] = (int8_t)(k + 1 < rank ? k + 1 : axis);
    return order;
}

Order order_then(Order first, Order second) {
    for (int k = 0; k < second.rank; k++)
        second.axes[k] = first.axes[second.axes[k]];
    return second;
}

Order order_inverse(Order order) {
    Order inverse = {.rank = order.rank};
    for (int k = 0; k < order.rank; k++)
        inverse.axes[order.axes[k]] = (int8_t)k;
    return inverse;
}

bool order_equal(Order a, Order b) {
    return a.rank == b.rank && !memcmp(a.axes, b.axes, (size_t)a.rank);
}

bool order_is_identity(Order order) {
    return order_equal(order, order_identity(order.rank));
}

bool order_is_valid(Order order) {
    unsigned seen = 0;
    for (int k = 0; k < order.rank; k++)
        if (order.axes[k] >= 0 && order.axes[k] < order.rank)
            seen |= 1U << order.axes[k];
    return seen == (1U << order.rank) - 1;
}

Shape order_shape(Order order, const Shape *shape) {
    Shape result = {.rank = order.rank};
    for (int k = 0; k < order.rank; k++)
        result.dims[k] = shape->dims[order.axes[k]];
    return result;
}

Order order_without_units(Order order, const Shape *shape) {
    Order result = {0};
    for (int k = 0; k < order.rank; k++)
        if (!dim_is(shape->dims[order.axes[k]], 1))
            result.axes[result.rank++] = order.axes[k];
    return result;
}

void order_integers(Order order, int64_t *integers) {
    for (int k = 0; k < order.rank; k++)
        integers[k] = (uint8_t)order.axes[k];
}

const char *order_name(Order order, const char *name, Arena *arena) {
    Order carried;
    Text text = {.arena = arena};
    text_append(&text, order_parse_name(name, order.rank, &carried, arena));
    order = order_then(carried, order);
    for (int k = 0; k < order.rank && !order_is_identity(order); k++)
        text_format(&text, "%c%d", k ? '.' : '@', order.axes[k]);
    return text_string(&text);
}

const char *order_parse_name(const char *name, int rank, Order *order, Arena *arena) {
    const char *mark = strrchr(name, '@');
    const char *rest = mark;
    Order parsed = {0};
    while (rest && *rest == (parsed.rank ? '.' : '@') && parsed.rank < rank) {
        char *end = NULL;
        long axis = strtol(rest + 1, &end, 10);
        parsed.axes[parsed.rank++] =
            (int8_t)(end > rest + 1 && axis >= 0 && axis < rank ? axis : -1);
        rest = end;
    }
    bool carries = rest && !*rest && parsed.rank == rank && order_is_valid(parsed);
    *order = carries ? parsed : order_identity(rank);
    return carries ? string_from_bytes(arena, name, (size_t)(mark - name)) : name;
}

static const char reshaped_mark[] = "@reshaped";

const char *order_reshaped_name(const char *name, int rank, Arena *arena) {
    if (!name || order_parse_name(name, rank, &(Order){0}, arena) != name)
        return NULL;
    return string_has_suffix(name, reshaped_mark)
               ? name
               : string_format(arena, "%s%s", name, reshaped_mark);
}

const char *order_parse_reshaped(const char *name, bool *is_reshaped, Arena *arena) {
    *is_reshaped = string_has_suffix(name, reshaped_mark);
    return *is_reshaped ? string_from_bytes(arena, name, strlen(name) - strlen(reshaped_mark))
                        : name;
}
