/* The expression for one element of a node's output, from its index map and its formulas. */
#include "export/integers.h"
#include "export/tabulate.h"
#include "export/translate.h"
#include "formula/block.h"
#include "ops/arithmetic_parts.h"

static bool is_gather(const Node *node) {
    return node_is(node, "Gather") || node_is(node, "GatherElements") || node_is(node, "GatherND");
}

static bool is_linear_code(const Node *node) {
    return node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear");
}

bool node_reduces(const Node *node) {
    return node_has_kind(node, OPERATOR_REDUCTION) || (node->op && node->op->arithmetic.reducer);
}

bool node_translates(const Node *node, Arena *arena) {
    NodeFormulas formulas;
    if (node_has_flag(node, OPERATOR_RECURS))
        return true;
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]->uses)
            continue;
        const IndexMap *map = node_index_map(node, i, arena);
        if (!map || !index_map_is_constant(map) || map->loops.count - map->rank > MAX_RANK ||
            (!map->is_view && i > 0))
            return false;
        if (!map->is_view && !is_gather(node) && !is_linear_code(node) && !node_is(node, "Cast") &&
            !node_formulas(node, &formulas, arena))
            return false;
    }
    return true;
}

/* The map's own loops past the output's axes, and what stands for each of its loops. */
typedef struct Site {
    Translator *translator;
    Pool *pool;
    const Node *node;
    const IndexMap *map;
    Shape inner;
    Dim loops[MAX_LOOPS];
} Site;

static const Scalar *read_access(const Site *site, const Access *access) {
    Dim index[MAX_RANK];
    for (int axis = 0; axis < access->shape.rank; axis++)
        index[axis] = dim_substitute_loops(access->index[axis], site->loops);
    return translator_read(site->translator, node_input(site->node, access->input), index);
}

static const Scalar *access_domain(const Site *site, const Access *access) {
    return scalar_substitute(site->pool, scalar_domain(site->pool, access), site->loops,
                             site->map->loops.count);
}

static const Scalar *define_view(const Site *site, ElementType element) {
    const Scalar *result = NULL;
    for (int i = site->map->accesses.count - 1; i >= 0; i--) {
        const Access *access = site->map->accesses.items[i];
        const Scalar *piece = access->input == INPUT_ZERO ? scalar_number(site->pool, element, 0)
                                                          : read_access(site, access);
        Scalar guard = {.kind = SCALAR_GUARD,
                        element,
                        .operands = {access_domain(site, access), piece, result}};
        result = result ? scalar_make(site->pool, &guard) : piece;
    }
    return result;
}

/* Each loop that the data chooses becomes a symbol, which an index from input 1 binds. */
static const Scalar *define_gather(Site *site) {
    const IndexMap *map = site->map;
    const Access *data = index_map_find_access(map, 0), *chooser = index_map_find_access(map, 1);
    Dim *inner = site->loops + map->rank;
    int count = __builtin_popcountll(index_map_loops_of_kind(map, LOOP_DATA));
    for (int i = 0; i < count; i++)
        inner[i] = dim_fresh_size(site->pool->symbols);
    const Scalar *result = read_access(site, data);
    for (int i = 0; i < count; i++) {
        inner[count] = dim_of(i); /* GatherND's loop along a tuple */
        Scalar pick = {.kind = SCALAR_PICK,
                       result->element,
                       .dim_count = 2,
                       .operands = {read_access(site, chooser), result},
                       .dims = {inner[i], site->inner.dims[i]}};
        result = scalar_make(site->pool, &pick);
    }
    return result;
}

/* Integers stay exact unless a real comes into it. */
static ElementType working_element(const Site *site, const NodeFormulas *formulas) {
    ElementType element = ELEMENT_BOOL;
    LIST_EACH (access, &site->map->accesses) {
        if ((*access)->input == INPUT_ZERO)
            continue;
        ElementType own = element_widened(node_element(site->node, (*access)->input));
        int lead = element_is(own, CLASS_REAL) - element_is(element, CLASS_REAL);
        if (lead > 0 || (lead == 0 && element_bits(own) > element_bits(element)))
            element = own;
    }
    if (element_is(element, CLASS_REAL))
        return element_is(site->node->outputs[0]->type.element, CLASS_INTEGER) ? ELEMENT_DOUBLE
                                                                               : element;
    bool is_integral =
        formula_is_integral(&formulas->formula) && formula_is_integral(&formulas->finish);
    return is_integral ? element_promoted(element) : ELEMENT_DOUBLE;
}

static const Scalar *define_total(const Site *site, const NodeFormulas *formulas,
                                  const Scalar **inputs, ElementType element) {
    Pool *pool = site->pool;
    const Scalar *domain = scalar_integer(pool, ELEMENT_BOOL, 1);
    LIST_EACH (access, &site->map->accesses)
        if (formula_find_input(&formulas->formula, (*access)->input) >= 0)
            domain = scalar_binary(pool, FORMULA_AND, domain, access_domain(site, *access));
    if (formula_find_input(&formulas->finish, FINISH_COUNT) >= 0) {
        const Access *counted = index_map_find_access(site->map, INPUT_ZERO);
        inputs[FINISH_COUNT] = scalar_count(pool, counted ? access_domain(site, counted) : domain,
                                            &site->inner, element);
    }
    if (dim_is(shape_count(&site->inner), 0))
        return scalar_identity(pool, formulas->reducer,
                               element_widened(site->node->outputs[0]->type.element));
    const Scalar *term = scalar_of_formula(pool, &formulas->formula, element, inputs);
    return integers_reduce(pool, formulas->reducer, scalar_convert(pool, term, element), domain,
                           &site->inner);
}

static const Scalar *define_arithmetic(const Site *site, ElementType result) {
    const Node *node = site->node;
    Pool *pool = site->pool;
    const Scalar **inputs =
        ARENA_ARRAY(pool->arena, const Scalar *, node->input_count + FINISH_COUNT + 1);
    LIST_EACH (access, &site->map->accesses)
        if ((*access)->input != INPUT_ZERO)
            inputs[(*access)->input] = read_access(site, *access);
    if (node_is(node, "Cast"))
        return inputs[0];
    if (node_is(node, "QuantizeLinear"))
        return integers_quantize(pool, inputs[0], inputs[1],
                                 inputs[2] ? inputs[2] : scalar_number(pool, result, 0));
    if (node_is(node, "DequantizeLinear"))
        return integers_dequantize(pool, inputs[0], inputs[1],
                                   inputs[2] ? inputs[2]
                                             : scalar_number(pool, inputs[0]->element, 0));

    NodeFormulas formulas;
    node_formulas(node, &formulas, pool->arena);
    ElementType element = working_element(site, &formulas);
    if (!node_reduces(node))
        return scalar_of_formula(pool, &formulas.formula, element, inputs);
    inputs[FINISH_TOTAL] = define_total(site, &formulas, inputs, element);
    return scalar_of_formula(pool, &formulas.finish, element, inputs);
}

const Scalar *translator_define(Translator *translator, const Node *node, int output) {
    Pool *pool = translator->pool;
    const Type *type = &node->outputs[output]->type;
    if (dim_is(shape_count(&type->shape), 0))
        return scalar_number(pool, type->element, 0);
    const IndexMap *map = node_index_map(node, output, pool->arena);
    Site site = {translator, pool, node, .map = map};
    pool_variables(pool, &type->shape, site.loops);
    for (int loop = map->rank; loop < map->loops.count; loop++) {
        Dim extent = map->loops.items[loop].extent;
        site.loops[loop] = dim_loop(pool->symbols, FIRST_REDUCING + site.inner.rank, extent);
        shape_append(&site.inner, extent);
    }
    const Scalar *result = map->is_view      ? define_view(&site, type->element)
                           : is_gather(node) ? define_gather(&site)
                                             : define_arithmetic(&site, type->element);
    return scalar_convert(pool, result, type->element);
}
