#include "export/spelling.h"

#include "export/names.h"

#include "graph/numbers.h"

/* How tightly an operator binds. Bit operators and the mixing of && and || always get brackets. */
typedef enum Binding {
    BINDS_CHOICE,
    BINDS_LOGIC,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_PREFIX,
    BINDS_ATOM
} Binding;

typedef struct Phrase {
    const char *text;
    Binding binding;
} Phrase;

static Phrase atom(const char *text) {
    return (Phrase){text, *text == '-' ? BINDS_PREFIX : BINDS_ATOM};
}

static const char *bracketed(const Speller *speller, Phrase phrase, Binding needed) {
    return phrase.binding >= needed ? phrase.text
                                    : string_format(speller->arena, "(%s)", phrase.text);
}

static Phrase infix(const Speller *speller, Phrase a, const char *sign, Phrase b, Binding binding) {
    Binding left = binding < BINDS_SUM ? binding + 1 : binding;
    return (Phrase){string_format(speller->arena, "%s %s %s", bracketed(speller, a, left), sign,
                                  bracketed(speller, b, binding + 1)),
                    binding};
}

static Phrase prefix(const Speller *speller, const char *sign, Phrase operand) {
    Binding needed = *sign == '(' ? BINDS_PREFIX : BINDS_ATOM;
    return (Phrase){
        string_format(speller->arena, "%s%s", sign, bracketed(speller, operand, needed)),
        BINDS_PREFIX};
}

static Phrase cast(const Speller *speller, ElementType element, Phrase operand) {
    return prefix(speller, string_format(speller->arena, "(%s)", element_c_type(element)), operand);
}

/* `b` has no text for a function of one argument. */
static Phrase call(const Speller *speller, const char *function, Phrase a, Phrase b) {
    return atom(string_format(speller->arena, "%s(%s%s%s)", function, a.text, b.text ? ", " : "",
                              b.text ? b.text : ""));
}

static Phrase number(const Speller *speller, int64_t integer) {
    return atom(integer_literal(integer, ELEMENT_INT64, speller->arena));
}

/* The first array to be named is the result. */
static const char *name_array(Speller *speller, Array *array) {
    if (array->role == ARRAY_PATCH)
        return "patch";
    array = array_owner(array);
    LIST_EACH (parameter, &speller->parameters)
        if (parameter->array == array)
            return parameter->name;
    bool is_constant = array->role == ARRAY_CONSTANT;
    const char *name =
        speller->parameters.count
            ? string_format(speller->arena, "%c%d", is_constant ? 'w' : 'x',
                            is_constant ? speller->constant_count++ : speller->input_count++)
            : "y";
    LIST_PUSH(speller->arena, &speller->parameters, (Parameter){array, name});
    return name;
}

static Phrase index_phrase(Speller *speller, Dim index);

static Phrase table_phrase(Speller *speller, const DimNode *node) {
    Array *array = table_get_pointer(&speller->tables, node->entries);
    if (!array) {
        Tensor *entries =
            tensor_wrap(speller->arena, ELEMENT_INT64, &node->entry_count, 1, node->entries);
        array = array_of_constant(NULL, tensor_convert(speller->arena, entries, ELEMENT_INT32),
                                  speller->arena);
        *table_pointer_slot(&speller->tables, node->entries) = array;
    }
    Dim entry = dim_min(dim_max(node->a, dim_of(0)), dim_of(node->entry_count - 1));
    const char *name = name_array(speller, array);
    return atom(string_format(speller->arena, "%s[%s]", name, spell_index(speller, entry)));
}

static bool is_negated(Dim term) {
    DimNode node = dim_node(term);
    return node.kind == DIM_CONSTANT ? term.constant < 0
                                     : node.kind == DIM_MULTIPLY && node.b.constant < 0;
}

/* Addends come in the order of their loops, and the constant last. */
static int addend_rank(Dim addend) {
    return dim_is_constant(addend) ? MAX_LOOPS + 3
                                   : 64 - __builtin_clzll(dim_loops(addend) << 1 | 1);
}

static Phrase sum_phrase(Speller *speller, Dim sum) {
    LIST(Dim) addends = {0};
    for (DimNode node = dim_node(sum); node.kind == DIM_ADD; node = dim_node(sum)) {
        LIST_PUSH(speller->arena, &addends, node.b);
        sum = node.a;
    }
    LIST_PUSH(speller->arena, &addends, sum);
    Phrase phrase = {0};
    for (Dim *items = addends.items; addends.count;) {
        int next = 0;
        for (int i = 1; i < addends.count; i++) {
            int lead = phrase.text ? 0 : is_negated(items[next]) - is_negated(items[i]);
            next =
                lead > 0 || (!lead && addend_rank(items[i]) < addend_rank(items[next])) ? i : next;
        }
        bool subtracts = phrase.text && is_negated(items[next]);
        Phrase addend = index_phrase(speller, dim_scale(items[next], subtracts ? -1 : 1));
        phrase =
            phrase.text ? infix(speller, phrase, subtracts ? "-" : "+", addend, BINDS_SUM) : addend;
        items[next] = items[--addends.count];
    }
    return phrase;
}

static Phrase binary_index_phrase(Speller *speller, const DimNode *node) {
    bool is_natural = dim_lowest(node->a) >= 0;
    Phrase a = index_phrase(speller, node->a), b = index_phrase(speller, node->b);
    if (node->kind == DIM_MULTIPLY)
        return dim_is(node->b, -1) ? prefix(speller, "-", a)
                                   : infix(speller, a, "*", b, BINDS_PRODUCT);
    if (is_natural && (node->kind == DIM_DIVIDE || node->kind == DIM_MODULO))
        return infix(speller, a, node->kind == DIM_DIVIDE ? "/" : "%", b, BINDS_PRODUCT);
    static const char *const names[] = {[DIM_DIVIDE] = "floor_divide",
                                        [DIM_MODULO] = "modulo",
                                        [DIM_MIN] = "min",
                                        [DIM_MAX] = "max",
                                        [DIM_BROADCAST] = "max"};
    return call(speller, helper_use(speller->helpers, names[node->kind], ELEMENT_INT32), a, b);
}

static Phrase index_phrase(Speller *speller, Dim index) {
    DimNode node = dim_node(index);
    if (node.kind == DIM_CONSTANT)
        return number(speller, index.constant);
    if (node.kind == DIM_LOOP)
        return atom(speller->loops[dim_loop_number(index)]);
    if (node.kind == DIM_TABLE)
        return table_phrase(speller, &node);
    DimNode extreme = dim_node((Dim){0, index.terms});
    if (extreme.kind == DIM_MIN || extreme.kind == DIM_MAX) {
        extreme.a = dim_offset(extreme.a, index.constant); /* max(1 - i, 0), not max(-i, -1) + 1 */
        extreme.b = dim_offset(extreme.b, index.constant);
        return binary_index_phrase(speller, &extreme);
    }
    if (node.kind == DIM_ADD)
        return sum_phrase(speller, index);
    if (node.kind > DIM_ADD)
        return binary_index_phrase(speller, &node);
    const Phrase *picked = table_get_pointer(&speller->picks, index.terms);
    speller->uses_line |= !picked;
    return picked ? *picked : atom("line");
}

const char *spell_index(Speller *speller, Dim index) {
    return index_phrase(speller, index).text;
}

static Phrase scalar_phrase(Speller *speller, const Scalar *scalar);

static Phrase constant_phrase(const Speller *speller, const Scalar *constant) {
    return atom(element_is(constant->element, CLASS_REAL)
                    ? real_literal(constant->real, constant->element, speller->arena)
                    : integer_literal(constant->integer, constant->element, speller->arena));
}

static Phrase inside_phrase(Speller *speller, Dim value, Dim limit) {
    Phrase index = index_phrase(speller, value);
    Phrase above = infix(speller, index, ">=", atom("0"), BINDS_COMPARISON);
    Phrase below = infix(speller, index, "<", number(speller, limit.constant), BINDS_COMPARISON);
    if (dim_lowest(value) >= 0 || dim_highest(value) < limit.constant)
        return dim_lowest(value) >= 0 ? below : above;
    return infix(speller, above, "&&", below, BINDS_LOGIC);
}

static Phrase choice(const Speller *speller, const Phrase *operands) {
    return (Phrase){string_format(speller->arena, "%s ? %s : %s",
                                  bracketed(speller, operands[0], BINDS_LOGIC),
                                  bracketed(speller, operands[1], BINDS_LOGIC),
                                  bracketed(speller, operands[2], BINDS_LOGIC)),
                    BINDS_CHOICE};
}

static Phrase function_phrase(Speller *speller, FormulaOpcode opcode, ElementType element,
                              const Phrase *operands) {
    static const char *const libm[] = {[FORMULA_REMAINDER] = "fmod",
                                       [FORMULA_POWER] = "pow",
                                       [FORMULA_ABS] = "fabs",
                                       [FORMULA_ROUND] = "rint"};
    const char *name = formula_opcode_name(opcode),
               *helper = helper_use(speller->helpers, name, element);
    if (helper)
        return call(speller, helper, operands[0], operands[1]);
    if (!element_is(element, CLASS_REAL))
        return operands[0]; /* the rounding of an integer */
    name = (int)opcode < COUNT_OF(libm) && libm[opcode] ? libm[opcode] : name;
    return call(speller,
                string_format(speller->arena, "%s%s", name, element == ELEMENT_FLOAT ? "f" : ""),
                operands[0], operands[1]);
}

/* `element` is that of the last operand. */
static Phrase opcode_phrase(Speller *speller, FormulaOpcode opcode, ElementType element,
                            const Phrase *operands) {
    static const Phrase signs[] = {[FORMULA_ADD] = {"+", BINDS_SUM},
                                   [FORMULA_SUBTRACT] = {"-", BINDS_SUM},
                                   [FORMULA_MULTIPLY] = {"*", BINDS_PRODUCT},
                                   [FORMULA_DIVIDE] = {"/", BINDS_PRODUCT},
                                   [FORMULA_EQUAL] = {"==", BINDS_COMPARISON},
                                   [FORMULA_LESS] = {"<", BINDS_COMPARISON},
                                   [FORMULA_LESS_EQUAL] = {"<=", BINDS_COMPARISON},
                                   [FORMULA_AND] = {"&&", BINDS_LOGIC},
                                   [FORMULA_OR] = {"||", BINDS_LOGIC},
                                   [FORMULA_BIT_AND] = {"&", BINDS_CHOICE},
                                   [FORMULA_BIT_OR] = {"|", BINDS_CHOICE},
                                   [FORMULA_BIT_XOR] = {"^", BINDS_CHOICE},
                                   [FORMULA_NOT] = {"!", BINDS_PREFIX},
                                   [FORMULA_BIT_NOT] = {"~", BINDS_PREFIX},
                                   [FORMULA_NEGATE] = {"-", BINDS_PREFIX}};
    if (opcode == FORMULA_SELECT)
        return choice(speller, operands);
    Phrase sign = (int)opcode < COUNT_OF(signs) ? signs[opcode] : (Phrase){0};
    if (!sign.text || (opcode == FORMULA_DIVIDE && !element_is(element, CLASS_REAL)))
        return function_phrase(speller, opcode, element, operands);
    if (sign.binding == BINDS_PREFIX)
        return (Phrase){prefix(speller, sign.text, operands[0]).text,
                        opcode == FORMULA_NOT ? BINDS_COMPARISON : BINDS_PREFIX};
    if (sign.binding != BINDS_CHOICE)
        return infix(speller, operands[0], sign.text, operands[1], sign.binding);
    return infix(speller, atom(bracketed(speller, operands[0], BINDS_PREFIX)), sign.text,
                 atom(bracketed(speller, operands[1], BINDS_PREFIX)), BINDS_CHOICE);
}

static Phrase convert_phrase(Speller *speller, const Scalar *scalar, Phrase operand) {
    ElementType from = scalar->operands[0]->element, to = scalar->element;
    if (to == ELEMENT_BOOL)
        return infix(speller, operand, "!=", atom("0"), BINDS_COMPARISON);
    if (to == element_promoted(from) && from != ELEMENT_BOOL)
        return operand;
    bool may_wrap = element_is(from, CLASS_REAL) && element_bits(to) < 32;
    return cast(speller, to, may_wrap ? cast(speller, ELEMENT_INT32, operand) : operand);
}

static Phrase rescale_phrase(Speller *speller, const Scalar *scalar, Phrase operand) {
    Phrase bits = number(speller, scalar->dims[0].constant);
    if (scalar->opcode == FORMULA_ROUND)
        return call(speller, helper_use(speller->helpers, "rescale", scalar->element), operand,
                    bits);
    Phrase sum = atom(bracketed(speller, operand, BINDS_PREFIX));
    return cast(speller, scalar->element, infix(speller, sum, ">>", bits, BINDS_CHOICE));
}

static Phrase pick_phrase(Speller *speller, const Scalar *pick) {
    const Scalar *position = pick->operands[0];
    Phrase *index = ARENA_NEW(speller->arena, Phrase);
    *index = scalar_phrase(speller, position);
    if (position->low < 0 || position->high >= (double)pick->dims[1].constant)
        *index = call(speller, helper_use(speller->helpers, "pick", ELEMENT_INT32), *index,
                      number(speller, pick->dims[1].constant));
    *table_pointer_slot(&speller->picks, pick->dims[0].terms) = index;
    return scalar_phrase(speller, pick->operands[1]);
}

static Phrase scalar_phrase(Speller *speller, const Scalar *scalar) {
    const char *name = table_get_pointer(&speller->names, scalar);
    if (name)
        return atom(name);
    if (scalar->kind == SCALAR_PICK)
        return pick_phrase(speller, scalar);
    Phrase operands[3] = {0};
    int count = 0;
    for (; count < 3 && scalar->operands[count]; count++)
        operands[count] = scalar_phrase(speller, scalar->operands[count]);
    switch (scalar->kind) {
    case SCALAR_LOAD:
        name = name_array(speller, scalar->array);
        return atom(
            string_format(speller->arena, "%s[%s]", name, spell_index(speller, scalar->dims[0])));
    case SCALAR_INDEX:
        return index_phrase(speller, scalar->dims[0]);
    case SCALAR_INSIDE:
        return inside_phrase(speller, scalar->dims[0], scalar->dims[1]);
    case SCALAR_APPLY:
        return opcode_phrase(speller, scalar->opcode, scalar->operands[count - 1]->element,
                             operands);
    case SCALAR_CONVERT:
        return convert_phrase(speller, scalar, operands[0]);
    case SCALAR_RESCALE:
        return rescale_phrase(speller, scalar, operands[0]);
    case SCALAR_GUARD:
        return choice(speller, operands);
    default:
        return constant_phrase(speller, scalar);
    }
}

const char *spell_scalar(Speller *speller, const Scalar *scalar) {
    return scalar_phrase(speller, scalar).text;
}

const char *spell_accumulation(Speller *speller, const Scalar *reduction, const char *total) {
    Phrase operands[3] = {atom(total), scalar_phrase(speller, reduction->operands[0])};
    if (reduction->opcode == FORMULA_ADD)
        return string_format(speller->arena, "%s += %s", total, operands[1].text);
    return string_format(
        speller->arena, "%s = %s", total,
        opcode_phrase(speller, reduction->opcode, reduction->element, operands).text);
}
