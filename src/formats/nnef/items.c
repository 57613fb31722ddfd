/* Items as operations want their arguments. */
#include "formats/nnef/reader.h"

#include "formats/nnef/data.h"
#include "graph/numbers.h"

Item reader_fail(Reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(reader->builder->error, format, arguments);
    va_end(arguments);
    return (Item){0};
}

Item reader_fail_kind(Reader *reader, const char *wanted, Item item) {
    static const char *const kinds[] = {"an integer", "a real number", "a logical", "a string",
                                        "a symbol",   "an array",      "a tuple",   "a tensor"};
    return reader_fail(reader, "expected %s but found %s", wanted, kinds[item.kind]);
}

Item item_of_tensors(Reader *reader, ItemKind kind, Value *const *tensors, int count) {
    Item *items = ARENA_ARRAY(reader->arena, Item, count);
    for (int i = 0; i < count; i++)
        items[i] = item_of_tensor(tensors[i]);
    return (Item){kind, count, .items = items};
}

Value *reader_concat(Reader *reader, Values parts, int axis) {
    return reader_failed(reader) ? builder_fail(reader->builder, "it has no value")
                                 : build_concat(reader->builder, parts, axis);
}

static bool is_number(Item item) {
    return item.kind == ITEM_INTEGER || item.kind == ITEM_REAL || item.kind == ITEM_LOGICAL;
}

/* Whether the item is numbers nested as `shape` says from `axis` on; notes if one is real. */
static bool is_regular(Reader *reader, Item item, const Tensor *shape, int axis, bool *has_real) {
    *has_real |= item.kind == ITEM_REAL;
    if (axis == shape->rank)
        return is_number(item);
    bool holds = item.kind == ITEM_ARRAY && item.count == shape->dims[axis] &&
                 reader_spend(reader, item.count);
    for (int i = 0; holds && i < item.count; i++)
        holds = is_regular(reader, item.items[i], shape, axis + 1, has_real);
    return holds;
}

static void store(Item item, Tensor *tensor, int64_t *position) {
    if (item.kind == ITEM_REAL)
        tensor_set_real(tensor, (*position)++, item.real);
    else if (item.kind != ITEM_ARRAY)
        tensor_set_integer(tensor, (*position)++, item.integer);
    for (int i = 0; i < item.count; i++)
        store(item.items[i], tensor, position);
}

/* NULL unless the item is a number or a regular array of them. */
static Value *literal_tensor(Reader *reader, Item item, ElementType element) {
    Tensor shape = {0};
    Item first = item;
    while (first.kind == ITEM_ARRAY && shape.rank < MAX_RANK) {
        shape.dims[shape.rank++] = first.count;
        first = first.count ? first.items[0] : (Item){0};
    }
    bool has_real = false;
    if (!is_regular(reader, item, &shape, 0, &has_real))
        return NULL;
    if (!element)
        element = has_real                     ? ELEMENT_FLOAT
                  : first.kind == ITEM_LOGICAL ? ELEMENT_BOOL
                                               : ELEMENT_INT64;
    Tensor *tensor = tensor_create(builder_arena(reader->builder), element, shape.dims, shape.rank);
    store(item, tensor, &(int64_t){0});
    return build_constant(reader->builder, tensor);
}

static Value *stacked_tensor(Reader *reader, Item array, ElementType element, int depth);

static Value *nested_tensor(Reader *reader, Item item, ElementType element, int depth) {
    if (item.kind == ITEM_TENSOR)
        return item.tensor;
    Value *value = item.kind == ITEM_SYMBOL ? table_get_name(&reader->sizes, item.string)
                                            : literal_tensor(reader, item, element);
    if (!value && item.kind == ITEM_ARRAY && depth < MAX_RANK && reader_spend(reader, item.count))
        return stacked_tensor(reader, item, element, depth);
    if (!value && item.kind == ITEM_SYMBOL)
        reader_fail(reader, "no input before this has the size %s",
                    string_quote(reader->arena, item.string));
    if (!value)
        reader_fail_kind(reader, "a tensor", item);
    return value ? value : build_integer(reader->builder, 0);
}

static Value *stacked_tensor(Reader *reader, Item array, ElementType element, int depth) {
    Builder *builder = reader->builder;
    Value **parts = ARENA_ARRAY(reader->arena, Value *, array.count);
    for (int i = 0; i < array.count && reader_spend(reader, 1); i++) {
        Value *part = nested_tensor(reader, array.items[i], element, depth + 1);
        element = element ? element : part->type.element;
        parts[i] = build_unsqueeze(builder, build_cast(builder, part, element), 1);
    }
    return reader_concat(reader, (Values){parts, array.count}, 0);
}

Value *item_tensor(Reader *reader, Item item, ElementType element) {
    return nested_tensor(reader, item, element, 0);
}

bool item_is_constant(Item item) {
    if (item.kind != ITEM_TENSOR)
        return item.kind == ITEM_INTEGER || item.kind == ITEM_LOGICAL;
    return item.tensor->constant && tensor_count(item.tensor->constant) == 1;
}

int64_t item_integer(Reader *reader, Item item) {
    if (!item_is_constant(item))
        return reader_fail_kind(reader, "a constant integer", item).integer;
    return item.kind == ITEM_TENSOR ? tensor_integer(item.tensor->constant, 0) : item.integer;
}

double item_real(Reader *reader, Item item) {
    if (item.kind == ITEM_REAL)
        return item.real;
    if (!item_is_constant(item))
        return reader_fail_kind(reader, "a constant number", item).real;
    return item.kind == ITEM_TENSOR ? tensor_real(item.tensor->constant, 0) : (double)item.integer;
}

const char *item_string(Reader *reader, Item item) {
    if (item.kind != ITEM_STRING)
        reader_fail_kind(reader, "a string", item);
    return item.kind == ITEM_STRING ? item.string : "";
}

Item item_list(Reader *reader, Item item) {
    if (item_is_list(item))
        return reader_spend(reader, item.count) ? item : (Item){.kind = ITEM_ARRAY};
    if (item.kind != ITEM_TENSOR || value_rank(item.tensor) != 1)
        return (Item){ITEM_ARRAY, 1, .items = ARENA_COPY(reader->arena, Item, &item, 1)};
    Dim length = item.tensor->type.shape.dims[0];
    if (!dim_is_constant(length) || length.constant > MAX_CONTENTS) {
        reader_fail_kind(reader, "a short list", item);
        return (Item){.kind = ITEM_ARRAY};
    }
    Item *items = ARENA_ARRAY(reader->arena, Item, length.constant);
    for (int i = 0; i < length.constant; i++)
        items[i] = compute_subscript(reader, item, (Item){ITEM_INTEGER, .integer = i});
    return (Item){ITEM_ARRAY, (int)length.constant, .items = items};
}

Value *item_size(Reader *reader, Item item) {
    Builder *builder = reader->builder;
    if (item_is_constant(item))
        return build_vector_of(builder, item_integer(reader, item));
    Value *size = build_cast(builder, item_tensor(reader, item, ELEMENT_INT64), ELEMENT_INT64);
    return build_reshape(builder, size, VALUES(build_vector_of(builder, 1)));
}

Item call_item(const Call *call, const char *name) {
    const Item *item = table_get_name(&call->scope.items, name);
    return item ? *item : (Item){.kind = ITEM_LOGICAL};
}

Value *call_tensor(const Call *call, const char *name) {
    return item_tensor(call->reader, call_item(call, name), ELEMENT_UNKNOWN);
}

int64_t call_integer(const Call *call, const char *name) {
    return item_integer(call->reader, call_item(call, name));
}

double call_real(const Call *call, const char *name) {
    return item_real(call->reader, call_item(call, name));
}

const char *call_string(const Call *call, const char *name) {
    return item_string(call->reader, call_item(call, name));
}

Item call_list(const Call *call, const char *name) {
    return item_list(call->reader, call_item(call, name));
}

Integers call_integers(const Call *call, const char *name) {
    Item list = call_list(call, name);
    int64_t *integers = ARENA_ARRAY(call->reader->arena, int64_t, list.count);
    for (int i = 0; i < list.count; i++)
        integers[i] = item_integer(call->reader, list.items[i]);
    return (Integers){integers, list.count};
}

static int check_axis(Reader *reader, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank && rank <= MAX_RANK)
        return (int)(axis < 0 ? axis + rank : axis);
    reader_fail(reader, "there is no axis %lld at rank %d", (long long)axis, rank);
    return 0;
}

int call_axis(const Call *call, const char *name, int rank) {
    return check_axis(call->reader, call_integer(call, name), rank);
}

unsigned call_axes(const Call *call, const char *name, int rank) {
    Integers axes = call_integers(call, name);
    unsigned mask = 0;
    for (int i = 0; i < axes.count; i++)
        mask |= 1U << check_axis(call->reader, axes.items[i], rank);
    return mask;
}

Value *call_sizes(const Call *call, const char *name) {
    Item list = call_list(call, name);
    Value **sizes = ARENA_ARRAY(call->reader->arena, Value *, list.count);
    for (int i = 0; i < list.count && reader_spend(call->reader, 1); i++)
        sizes[i] = item_size(call->reader, list.items[i]);
    return list.count ? reader_concat(call->reader, (Values){sizes, list.count}, 0)
                      : build_integers(call->builder, NULL, 0);
}

int call_choice(const Call *call, const char *name, const char *choices) {
    const char *word = call_string(call, name);
    int position = string_position_among(word, choices);
    if (position < 0)
        reader_fail(call->reader, "the %s %s is not one of %s", name,
                    string_quote(call->reader->arena, word), choices);
    return position < 0 ? 0 : position;
}

ElementType call_element(const Call *call, const char *name) {
    const char *datum = call_string(call, name);
    if (!datum_element(datum))
        reader_fail(call->reader, "the type %s is not supported",
                    string_quote(call->reader->arena, datum));
    return datum_element(datum) ? datum_element(datum) : ELEMENT_FLOAT;
}

ElementType call_generic(const Call *call) {
    if (call->generic && string_equal(call->generic, "integer"))
        return ELEMENT_INT64;
    return call->generic && string_equal(call->generic, "logical") ? ELEMENT_BOOL : ELEMENT_FLOAT;
}
