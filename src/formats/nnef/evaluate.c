/* Expressions, and the calls of fragments and operations. */
#include "formats/nnef/reader.h"

#include "base/bytes.h"

/* A call, and a value with its node, take far more memory than a step of arithmetic. */
enum { STEPS_OF_CALL = 16, STEPS_OF_VALUE = 12, BYTES_OF_STEP = 64 };

/* A row, parsed. */
typedef struct Routine {
    const Operation *operation;
    Parameters parameters;
    const Expression *meaning;
} Routine;

bool reader_spend(Reader *reader, int64_t steps) {
    Expansion *expansion = reader->expansion;
    int new_values = reader->builder->graph->model->value_count - expansion->paid_values;
    expansion->paid_values += new_values;
    expansion->steps_left -= (int64_t)new_values * STEPS_OF_VALUE;
    if (steps > expansion->steps_left)
        reader_fail(reader,
                    "the fragments and arrays expand past the limit for a text of this size");
    else
        expansion->steps_left -= steps;
    return !reader_failed(reader);
}

bool reader_foresee(Reader *reader, int64_t values) {
    return reader_spend(reader,
                        values * STEPS_OF_VALUE > reader->expansion->steps_left ? INT64_MAX : 0);
}

bool reader_spend_on_text(Reader *reader, Item item) {
    bool is_text = item.kind == ITEM_STRING || item.kind == ITEM_SYMBOL;
    return reader_spend(reader, is_text ? (int64_t)strlen(item.string) / BYTES_OF_STEP : 0);
}

Scope scope_create(const Reader *reader) {
    return (Scope){.items = {.arena = reader->arena}};
}

void scope_set(Scope *scope, const char *name, Item item) {
    Item *kept = ARENA_COPY(scope->items.arena, Item, &item, 1);
    *table_name_slot(&scope->items, name) = kept;
}

static Item look_up(Reader *reader, const Scope *scope, const char *name) {
    bool may_be_symbol = reader->is_in_external || table_get_name(&reader->sizes, name) ||
                         table_get_name(&reader->document.symbols, name);
    /* An input may share its identifier with a symbol in the shape of the next. */
    for (; scope; scope = scope->outer) {
        const Item *item = table_get_name(&scope->items, name);
        if (item && !(reader->is_in_external && item->kind == ITEM_TENSOR))
            return *item;
    }
    if (may_be_symbol)
        return (Item){ITEM_SYMBOL, .string = name};
    return reader_fail(reader, "%s is not defined", string_quote(reader->arena, name));
}

void assign(Reader *reader, Scope *scope, const Expression *target, Item item) {
    int count = target->operands.count;
    if (!reader_spend(reader, 1 + (int64_t)strlen(target->name) / BYTES_OF_STEP))
        return;
    if (target->kind == EXPRESSION_NAME)
        scope_set(scope, target->name, item);
    else if (target->kind != EXPRESSION_ARRAY && target->kind != EXPRESSION_TUPLE)
        reader_fail(reader, "only identifiers, and arrays and tuples of them, can be assigned to");
    else if (!item_is_list(item) || item.count != count)
        reader_fail(reader, "%d results are named, but there are %d", count,
                    item_is_list(item) ? item.count : 1);
    else
        for (int i = 0; i < count; i++)
            assign(reader, scope, target->operands.items[i], item.items[i]);
}

Item run_fragment(Reader *reader, const Fragment *fragment, Scope *scope) {
    LIST_EACH (assignment, &fragment->body)
        assign(reader, scope, assignment->target, evaluate(reader, scope, assignment->source));
    Item *results = ARENA_ARRAY(reader->arena, Item, fragment->results.count);
    for (int i = 0; i < fragment->results.count; i++)
        results[i] = look_up(reader, scope, fragment->results.items[i].name);
    return (Item){ITEM_TUPLE, fragment->results.count, .items = results};
}

static Item evaluate_operands(Reader *reader, const Scope *scope, const Expression *list) {
    Item *items = ARENA_ARRAY(reader->arena, Item, list->operands.count);
    for (int i = 0; i < list->operands.count; i++)
        if (list->operands.items[i])
            items[i] = evaluate(reader, scope, list->operands.items[i]);
    return (Item){list->kind == EXPRESSION_TUPLE ? ITEM_TUPLE : ITEM_ARRAY, list->operands.count,
                  .items = items};
}

static const Routine *find_routine(Reader *reader, const char *name) {
    Routine *routine = table_get_name(&reader->expansion->routines, name);
    const Operation *operation = routine ? NULL : operation_named(name);
    if (!operation)
        return routine;
    Error *error = reader->builder->error;
    routine = ARENA_NEW(reader->arena, Routine);
    routine->operation = operation;
    routine->parameters = operation_parameters(operation, reader->arena, error);
    if (operation->meaning) {
        Scanner scanner = scanner_create(bytes_of_string(operation->meaning), reader->arena, error);
        routine->meaning = parse_expression(&scanner);
    }
    *table_name_slot(&reader->expansion->routines, name) = routine;
    return routine;
}

static Scope bind(Reader *reader, const Parameters *parameters, const Expression *call,
                  Item arguments, const Item *first) {
    Scope scope = scope_create(reader);
    int position = 0;
    reader_spend(reader, STEPS_OF_CALL + parameters->count * (1 + (int64_t)arguments.count / 16));
    for (int i = first ? -1 : 0; i < arguments.count && !reader_failed(reader); i++) {
        const char *name = i < 0 ? NULL : call->operands.items[i]->label;
        if (name && !parameters_have(parameters, name))
            reader_fail(reader, "it has no parameter %s", string_quote(reader->arena, name));
        else if (!name && position == parameters->count)
            reader_fail(reader, "it takes only %d arguments", parameters->count);
        else
            scope_set(&scope, name ? name : parameters->items[position++].name,
                      i < 0 ? *first : arguments.items[i]);
    }
    LIST_EACH (parameter, parameters) {
        if (reader_failed(reader) || table_get_name(&scope.items, parameter->name))
            continue;
        if (parameter->fallback)
            scope_set(&scope, parameter->name,
                      evaluate(reader, &(Scope){.is_built_in = true}, parameter->fallback));
        else
            reader_fail(reader, "the argument %s is missing",
                        string_quote(reader->arena, parameter->name));
    }
    return scope;
}

/* A small constant needs no nodes, but quantized weights stay as they are stored. */
static Value *settle(Builder *builder, Value *value) {
    if (!value->constant || !value->producer || value->producer->op->flags & OPERATOR_QUANTIZING)
        return value;
    Value *constant = build_constant(builder, value->constant);
    value_replace_uses(value, constant);
    return constant;
}

static Item run_routine(Reader *reader, const Routine *routine, Scope scope, const char *generic) {
    const Operation *operation = routine->operation;
    if (routine->meaning) {
        scope.is_built_in = true;
        scope_set(&scope, "in_tract", (Item){ITEM_LOGICAL, .integer = reader->document.is_tracts});
        return evaluate(reader, &scope, routine->meaning);
    }
    Builder *builder = reader->builder;
    int first_new_node = builder->created.count;
    Call call = {reader, builder, operation, &routine->parameters, generic, scope};
    Item result = operation->read ? operation->read(&call) : read_plain(&call);
    for (int i = first_new_node; i < builder->created.count && reader_spend(reader, 0); i++)
        if (builder->created.items[i]->output_count && builder->created.items[i]->outputs[0]->uses)
            settle(builder, builder->created.items[i]->outputs[0]);
    if (result.kind != ITEM_TENSOR || reader_failed(reader))
        return result;
    if (!type_is_ranked(&result.tensor->type))
        return reader_fail(reader, "the rank of the result is not known");
    return item_of_tensor(settle(builder, result.tensor));
}

Item invoke(Reader *reader, const Scope *scope, const Expression *call, const Item *first) {
    bool was_in_external = reader->is_in_external;
    reader->is_in_external |=
        string_position_among(call->name, "external|tract_core_external") >= 0;
    Item arguments = evaluate_operands(reader, scope, call);
    Item result = {0};
    bool is_done =
        reader_failed(reader) ||
        (call->is_operator
             ? compute_operator(reader, call->name, arguments.items, arguments.count, &result)
             : arguments.count == 1 &&
                   compute_function(reader, call->name, arguments.items[0], &result));
    reader->is_in_external = was_in_external;
    if (is_done)
        return result;

    /* A file's own fragment hides an operation, but not from the rows that are defined by it. */
    const Fragment *fragment = scope->is_built_in || call->is_operator
                                   ? NULL
                                   : table_get_name(&reader->document.fragments, call->name);
    const Routine *routine = fragment ? NULL : find_routine(reader, call->name);
    if (!fragment && !routine)
        return reader_fail(reader, "the operation %s is not supported, and no fragment defines it",
                           string_quote(reader->arena, call->name));
    Scope inner = bind(reader, fragment ? &fragment->parameters : &routine->parameters, call,
                       arguments, first);
    if (!reader_failed(reader) && fragment) {
        result = run_fragment(reader, fragment, &inner);
        result = result.count == 1 ? result.items[0] : result;
    } else if (!reader_failed(reader)) {
        result = run_routine(reader, routine, inner, call->generic);
    }
    if (reader_failed(reader) && !reader->is_located && !scope->is_built_in)
        error_locate(reader->builder->error, "%s", string_printable(reader->arena, call->name));
    return result;
}

/* The sequences are walked side by side. */
static Item comprehend(Reader *reader, const Scope *scope, const Expression *expression) {
    Expression *const *parts = expression->operands.items;
    ptrdiff_t loops = expression->operands.count / 2 - 1;
    Item *sequences = ARENA_ARRAY(reader->arena, Item, loops);
    for (ptrdiff_t i = 0; i < loops; i++) {
        sequences[i] = evaluate(reader, scope, parts[2 * i + 1]);
        if (sequences[i].kind != ITEM_ARRAY)
            return reader_fail_kind(reader, "an array", sequences[i]);
        if (sequences[i].count != sequences[0].count)
            return reader_fail(reader, "the arrays have %d and %d items", sequences[0].count,
                               sequences[i].count);
    }
    Scope inner = {{.arena = reader->arena}, scope, scope->is_built_in};
    LIST(Item) items = {0};
    reader_spend(reader, STEPS_OF_CALL);
    for (int position = 0; position < sequences[0].count && reader_spend(reader, loops);
         position++) {
        for (ptrdiff_t i = 0; i < loops; i++)
            assign(reader, &inner, parts[2 * i], sequences[i].items[position]);
        if (parts[2 * loops] && !item_integer(reader, evaluate(reader, &inner, parts[2 * loops])))
            continue;
        Item item = evaluate(reader, &inner, parts[2 * loops + 1]);
        LIST_PUSH(reader->arena, &items, item);
    }
    return (Item){ITEM_ARRAY, items.count, .items = items.items};
}

static Item evaluate_kind(Reader *reader, const Scope *scope, const Expression *expression) {
    Expression *const *parts = expression->operands.items;
    switch (expression->kind) {
    case EXPRESSION_LITERAL:
        return expression->literal;
    case EXPRESSION_NAME:
        return look_up(reader, scope, expression->name);
    case EXPRESSION_CALL:
        return invoke(reader, scope, expression, NULL);
    case EXPRESSION_CHOICE:
        return evaluate(reader, scope,
                        parts[item_integer(reader, evaluate(reader, scope, parts[1])) ? 0 : 2]);
    case EXPRESSION_COMPREHENSION:
        return comprehend(reader, scope, expression);
    default:
        break;
    }
    Item list = evaluate_operands(reader, scope, expression);
    if (expression->kind == EXPRESSION_SUBSCRIPT)
        return compute_subscript(reader, list.items[0], list.items[1]);
    if (expression->kind == EXPRESSION_RANGE)
        return compute_range(reader, list.items[0], parts[1] ? &list.items[1] : NULL,
                             parts[2] ? &list.items[2] : NULL);
    return list;
}

Item evaluate(Reader *reader, const Scope *scope, const Expression *expression) {
    if (reader_failed(reader))
        return (Item){0};
    Item item = {0};
    if (++reader->expansion->depth > MAX_EVALUATION_DEPTH)
        reader_fail(reader, "expressions and calls nest deeper than the limit of %d",
                    MAX_EVALUATION_DEPTH);
    else if (reader_spend(reader, 1 + (int64_t)strlen(expression->name) / BYTES_OF_STEP))
        item = evaluate_kind(reader, scope, expression);
    reader_spend_on_text(reader, item);
    reader->expansion->depth--;
    if (reader_failed(reader) && !reader->is_located && !scope->is_built_in) {
        syntax_locate(&reader->document.scanner, expression->position);
        reader->is_located = true;
    }
    return reader_failed(reader) ? (Item){0} : item;
}
