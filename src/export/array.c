#include "export/array.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "index/index_map.h"

#include <math.h>

const char *element_c_type(ElementType element) {
    static const char *const names[ELEMENT_TYPE_COUNT] = {
        [ELEMENT_FLOAT] = "float",     [ELEMENT_DOUBLE] = "double",  [ELEMENT_BOOL] = "uint8_t",
        [ELEMENT_UINT8] = "uint8_t",   [ELEMENT_INT8] = "int8_t",    [ELEMENT_UINT16] = "uint16_t",
        [ELEMENT_INT16] = "int16_t",   [ELEMENT_INT32] = "int32_t",  [ELEMENT_INT64] = "int64_t",
        [ELEMENT_UINT32] = "uint32_t", [ELEMENT_UINT64] = "uint64_t"};
    return names[element];
}

ElementType element_widened(ElementType element) {
    if (element_c_type(element) || !element_is(element, CLASS_NUMBER))
        return element;
    return element_is(element, CLASS_REAL) ? ELEMENT_FLOAT : ELEMENT_INT8;
}

void element_range(ElementType element, double *low, double *high) {
    bool is_real = element_is(element, CLASS_REAL);
    *low = is_real ? -INFINITY : (double)element_lowest(element);
    *high = is_real ? INFINITY : (double)element_highest(element);
    if (element == ELEMENT_UINT64)
        *high = 0x1p64;
}

Array *array_create(const char *name, ArrayRole role, ElementType element, const Shape *shape,
                    Arena *arena) {
    Array *array = ARENA_NEW(arena, Array);
    *array = (Array){name, role, element, *shape, .order = order_identity(shape->rank)};
    element_range(element, &array->low, &array->high);
    return array;
}

Array *array_of_constant(const char *name, const Tensor *tensor, Arena *arena) {
    if (!element_c_type(tensor->element))
        tensor = tensor_convert(arena, tensor, element_widened(tensor->element));
    Shape shape = tensor_shape(tensor);
    Array *array = array_create(name, ARRAY_CONSTANT, tensor->element, &shape, arena);
    array->contents = tensor;
    int64_t count = element_is(tensor->element, CLASS_REAL) ? 0 : tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        double number = tensor_real(tensor, i);
        array->low = i && array->low < number ? array->low : number;
        array->high = i && array->high > number ? array->high : number;
    }
    return array;
}

int array_line_axis(const Array *array) {
    Order order = order_without_units(array->order, &array->shape);
    return order.rank && array->shape.rank > 1 ? order.axes[0] : -1;
}

int64_t array_count(const Array *array) {
    int64_t count = shape_count(&array->shape).constant;
    if (!array->lines)
        return count;
    return count / array->shape.dims[array_line_axis(array)].constant * array->lines;
}

int64_t array_bytes(const Array *array) {
    return (int64_t)element_storage(array->element, array_count(array));
}

Dim array_position(const Array *array, const Dim *index) {
    Shape shape = order_shape(array->order, &array->shape);
    int ring = array->lines ? array_line_axis(array) : -1;
    Dim ordered[MAX_RANK];
    for (int place = 0; place < shape.rank; place++) {
        int axis = (uint8_t)array->order.axes[place];
        ordered[place] = axis == ring ? dim_modulo(index[axis], dim_of(array->lines)) : index[axis];
    }
    return index_flatten(ordered, &shape, 0, shape.rank);
}

bool arrays_hold(const Arrays *arrays, const Array *array) {
    LIST_EACH (item, arrays)
        if (*item == array)
            return true;
    return false;
}
