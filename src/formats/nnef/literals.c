/* The expressions that involve no tensor, and are computed while the model is read. */
#include "formats/nnef/reader.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

typedef enum Sign {
    SIGN_ADD,
    SIGN_SUBTRACT,
    SIGN_MULTIPLY,
    SIGN_DIVIDE,
    SIGN_POWER,
    SIGN_NEGATE,
    SIGN_LESS,
    SIGN_AT_MOST,
    SIGN_GREATER,
    SIGN_AT_LEAST,
    SIGN_EQUAL,
    SIGN_UNEQUAL,
    SIGN_AND,
    SIGN_OR,
    SIGN_NOT,
    SIGN_IN,
} Sign;

static const char operator_names[] = "add|sub|mul|div|pow|neg|lt|le|gt|ge|eq|ne|and|or|not|in";

static Item integer_item(int64_t integer) {
    return (Item){ITEM_INTEGER, .integer = integer};
}

static Item logical_item(bool logical) {
    return (Item){ITEM_LOGICAL, .integer = logical};
}

static Item real_item(double real) {
    return (Item){ITEM_REAL, .real = real};
}

static Item string_item(Reader *reader, const char *string) {
    return (Item){ITEM_STRING,
                  .string = reader_spend(reader, (int64_t)strlen(string)) ? string : ""};
}

/* Rounds down, and saturates. */
static int64_t whole(double real) {
    return fabs(real) < 0x1p63 ? (int64_t)floor(real) : real > 0 ? INT64_MAX : INT64_MIN;
}

static Item compute_reals(Sign sign, double a, double b) {
    switch (sign) {
    case SIGN_ADD:
        return real_item(a + b);
    case SIGN_SUBTRACT:
        return real_item(a - b);
    case SIGN_MULTIPLY:
        return real_item(a * b);
    case SIGN_DIVIDE:
        return real_item(a / b);
    case SIGN_POWER:
        return real_item(pow(a, b));
    case SIGN_NEGATE:
        return real_item(-a);
    case SIGN_LESS:
        return logical_item(a < b);
    case SIGN_AT_MOST:
        return logical_item(a <= b);
    case SIGN_GREATER:
        return logical_item(a > b);
    case SIGN_AT_LEAST:
        return logical_item(a >= b);
    case SIGN_EQUAL:
        return logical_item(a == b);
    case SIGN_UNEQUAL:
        return logical_item(a != b);
    case SIGN_AND:
        return logical_item(a != 0 && b != 0);
    case SIGN_OR:
        return logical_item(a != 0 || b != 0);
    default:
        return logical_item(a == 0);
    }
}

/* Integers in a model are sizes and counts, which a double holds exactly. */
static Item compute_numbers(Reader *reader, Sign sign, Item a, Item b) {
    Item result = compute_reals(sign, item_real(reader, a), item_real(reader, b));
    if (result.kind != ITEM_REAL || a.kind == ITEM_REAL || b.kind == ITEM_REAL)
        return result;
    if (sign == SIGN_DIVIDE && !b.integer)
        return reader_fail(reader, "division by zero");
    return integer_item(whole(trunc(result.real)));
}

static bool is_same(Reader *reader, Item a, Item b, int depth) {
    if (a.kind != b.kind || a.count != b.count || !reader_spend(reader, 1))
        return false;
    if (a.kind == ITEM_STRING || a.kind == ITEM_SYMBOL)
        return reader_spend_on_text(reader, a) && string_equal(a.string, b.string);
    if (!item_is_list(a))
        return a.kind == ITEM_REAL ? a.real == b.real : a.integer == b.integer;
    if (depth > MAX_SYNTAX_NESTING)
        reader_fail(reader, "arrays nest deeper than the limit of %d", MAX_SYNTAX_NESTING);
    for (int i = 0; i < a.count; i++)
        if (!is_same(reader, a.items[i], b.items[i], depth + 1))
            return false;
    return true;
}

static Item contains(Reader *reader, Item array, Item item) {
    if (array.kind != ITEM_ARRAY)
        return reader_fail_kind(reader, "an array", array);
    bool found = false;
    for (int i = 0; i < array.count && !found; i++)
        found = is_same(reader, array.items[i], item, 0);
    return logical_item(found);
}

/* `times` times the first sequence, and then the second. */
static Item join(Reader *reader, Item first, int64_t times, Item second) {
    bool is_string = first.kind == ITEM_STRING;
    int64_t length = is_string ? (int64_t)strlen(first.string) : first.count;
    if (times < 0)
        return reader_fail(reader, "cannot repeat %lld times", (long long)times);
    if (!reader_spend(reader, integer_add(integer_multiply(length + 1, times), second.count)))
        return first;
    if (is_string) {
        Text text = {.arena = reader->arena};
        while (times--)
            text_append(&text, first.string);
        text_append(&text, second.kind == ITEM_STRING ? second.string : "");
        return string_item(reader, text_string(&text));
    }
    int repeated = (int)(length * times);
    Item *items = ARENA_ARRAY(reader->arena, Item, repeated + second.count);
    for (int i = 0; i < repeated + second.count; i++)
        items[i] = i < repeated ? first.items[i % length] : second.items[i - repeated];
    return (Item){ITEM_ARRAY, repeated + second.count, .items = items};
}

static const char *spell(Reader *reader, Item item) {
    if (item.kind == ITEM_STRING || item.kind == ITEM_SYMBOL)
        return item.string;
    if (item.kind == ITEM_LOGICAL)
        return item.integer ? "true" : "false";
    Text text = {.arena = reader->arena};
    if (item.kind == ITEM_REAL)
        decimal_append(&text, item.real, PRECISION_DOUBLE);
    else
        text_format(&text, "%lld", (long long)item_integer(reader, item));
    return text_string(&text);
}

/* An input's size such as 2*S+1 becomes a symbol with that text as its name. */
static Item compound_symbol(Reader *reader, Sign sign, Item a, Item b) {
    Item name = string_item(reader, string_format(reader->arena, "(%s%c%s)", spell(reader, a),
                                                  "+-*/"[sign], spell(reader, b)));
    return (Item){ITEM_SYMBOL, .string = name.string};
}

bool compute_operator(Reader *reader, const char *name, const Item *operands, int count,
                      Item *result) {
    Sign sign = string_position_among(name, operator_names);
    Item a = operands[0];
    Item b = operands[count - 1];
    bool is_sequence = a.kind == ITEM_ARRAY || a.kind == ITEM_STRING;
    if (sign == SIGN_IN)
        *result = contains(reader, b, a);
    else if (a.kind <= ITEM_LOGICAL && b.kind <= ITEM_LOGICAL)
        *result = compute_numbers(reader, sign, a, b);
    else if (is_sequence && sign == SIGN_MULTIPLY && b.kind == ITEM_INTEGER)
        *result = join(reader, a, b.integer, (Item){0});
    else if (is_sequence && a.kind == b.kind && sign == SIGN_ADD)
        *result = join(reader, a, 1, b);
    else if (a.kind == ITEM_STRING && b.kind == ITEM_STRING && sign >= SIGN_LESS)
        *result =
            compute_reals(sign, strcmp(a.string, b.string) > 0, strcmp(a.string, b.string) < 0);
    else if (item_is_list(a) && item_is_list(b) && (sign == SIGN_EQUAL || sign == SIGN_UNEQUAL))
        *result = logical_item(is_same(reader, a, b, 0) == (sign == SIGN_EQUAL));
    else if (reader->is_in_external && sign <= SIGN_DIVIDE)
        *result = compound_symbol(reader, sign, a, b);
    else
        return false;
    return true;
}

static int64_t length_of(Reader *reader, Item item) {
    if (item.kind != ITEM_STRING && !item_is_list(item))
        reader_fail_kind(reader, "an array or a string", item);
    return item.kind == ITEM_STRING ? (int64_t)strlen(item.string) : item.count;
}

static Item range_of(Reader *reader, int64_t length) {
    int count = reader_spend(reader, length) ? (int)length : 0;
    Item *items = ARENA_ARRAY(reader->arena, Item, count);
    for (int i = 0; i < count; i++)
        items[i] = integer_item(i);
    return (Item){ITEM_ARRAY, count, .items = items};
}

static Item shape_of(Reader *reader, Value *tensor) {
    const Shape *shape = &tensor->type.shape;
    Item *items = ARENA_ARRAY(reader->arena, Item, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        items[axis] = dim_is_constant(shape->dims[axis])
                          ? integer_item(shape->dims[axis].constant)
                          : item_of_tensor(build_size_scalar(reader->builder, tensor, axis));
    return (Item){ITEM_ARRAY, shape->rank, .items = items};
}

static double number_of(Reader *reader, Item item) {
    double real = 0;
    if (item.kind != ITEM_STRING)
        return item_real(reader, item);
    if (!decimal_parse(item.string, PRECISION_DOUBLE, &real))
        reader_fail(reader, "%s is not a number", string_quote(reader->arena, item.string));
    return real;
}

bool compute_function(Reader *reader, const char *name, Item argument, Item *result) {
    if (string_equal(name, "length_of"))
        *result = integer_item(length_of(reader, argument));
    else if (string_equal(name, "range_of"))
        *result = range_of(reader, length_of(reader, argument));
    else if (string_equal(name, "shape_of"))
        *result = shape_of(reader, item_tensor(reader, argument, ELEMENT_UNKNOWN));
    else if (string_equal(name, "scalar"))
        *result = real_item(number_of(reader, argument));
    else if (string_equal(name, "integer"))
        *result = integer_item(whole(number_of(reader, argument)));
    else if (string_equal(name, "logical"))
        *result = logical_item(argument.kind == ITEM_STRING ? *argument.string != '\0'
                                                            : item_real(reader, argument) != 0);
    else if (string_equal(name, "string"))
        *result = string_item(reader, spell(reader, argument));
    else
        return false;
    return true;
}

Item compute_subscript(Reader *reader, Item sequence, Item index) {
    if (sequence.kind == ITEM_TENSOR)
        return item_of_tensor(
            build(reader->builder, "Gather",
                  VALUES(sequence.tensor, item_tensor(reader, index, ELEMENT_INT64))));
    int64_t position = item_integer(reader, index);
    int64_t length = length_of(reader, sequence);
    if (position < 0 || position >= length)
        return reader_fail(reader, "there is no item %lld among %lld", (long long)position,
                           (long long)length);
    if (sequence.kind != ITEM_STRING)
        return sequence.items[position];
    return string_item(reader, string_from_bytes(reader->arena, sequence.string + position, 1));
}

Item compute_range(Reader *reader, Item sequence, const Item *begin, const Item *end) {
    int64_t length = length_of(reader, sequence);
    int64_t first = begin ? item_integer(reader, *begin) : 0;
    int64_t last = end ? item_integer(reader, *end) : length;
    if (first < 0 || last < 0 || first > length || last > length)
        return reader_fail(reader, "the range %lld:%lld lies outside %lld items", (long long)first,
                           (long long)last, (long long)length);
    int count = (int)integer_max(last - first, 0);
    if (sequence.kind != ITEM_STRING)
        return (Item){ITEM_ARRAY, count, .items = count ? sequence.items + first : NULL};
    return string_item(reader, string_from_bytes(reader->arena, sequence.string + first, count));
}
