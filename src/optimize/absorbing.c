/* Views that a contraction, a reduction or its weights can take in. */
#include "base/text.h"
#include "index/compose.h"
#include "index/view.h"
#include "ops/arithmetic_parts.h"
#include "optimize/fold.h"
#include "optimize/relayout.h"
#include "optimize/sizes.h"
#include "optimize/view_plan.h"

#include <string.h>

enum { MAX_ABSORBED = 2 };

/* A product between views: its operands seen from further up, and its result from further down. */
typedef struct Product {
    Node *node;
    Source operands[2];
    Value *result;
    const IndexMap *result_view; /* reads the node's output; NULL if that is the result */
} Product;

static bool product_matches(const Patch *patch, const Product *product, const Value *candidate,
                            bool swaps) {
    IndexMap *old = node_index_map(product->node, 0, patch->scratch);
    const IndexMap *new = node_index_map(candidate->producer, 0, patch->scratch);
    for (int input = 0; old && input < 2; input++)
        old = index_map_compose(old, input, product->operands[input].view, NULL);
    if (old && product->result_view)
        old = index_map_view_of(product->result_view, old);
    if (!old || !new)
        return false;
    LIST_EACH (access, &old->accesses)
        (*access)->input ^= swaps && (*access)->input < 2;
    return index_map_compare(old, new) == TRUTH_YES;
}

static Dim contracted_size(const Value *value, bool is_last) {
    const Shape *shape = &value->type.shape;
    return shape->dims[is_last || shape->rank == 1 ? shape->rank - 1 : shape->rank - 2];
}

/* Bits of a way to spell a product. */
enum { SWAPS = 1, TRANSPOSES_A = 2, TRANSPOSES_B = 4, SPELLINGS = 8 };

/* NULL where the shapes already rule it out. */
static Value *build_product(Patch *patch, const Product *product, int spelling) {
    const Node *node = product->node;
    Value *a = product->operands[spelling & SWAPS].value;
    Value *b = product->operands[!(spelling & SWAPS)].value;
    bool is_gemm = spelling > SWAPS || node_is(node, "Gemm");
    int rank = value_rank(product->result);
    if (!value_rank(a) || !value_rank(b) ||
        !dim_equal(contracted_size(a, !(spelling & TRANSPOSES_A)),
                   contracted_size(b, spelling & TRANSPOSES_B)))
        return NULL;
    if (!is_gemm)
        return value_rank(a) <= rank + 1 && value_rank(b) <= rank + 1
                   ? build(&patch->builder, "MatMul", VALUES(a, b))
                   : NULL;
    /* Runtimes have Gemm for real numbers only. */
    if (value_rank(a) != 2 || value_rank(b) != 2 || rank != 2 ||
        !element_is(a->type.element, CLASS_REAL))
        return NULL;
    Attributes flags = ATTRIBUTES(attribute_int("transA", (spelling & TRANSPOSES_A) != 0),
                                  attribute_int("transB", (spelling & TRANSPOSES_B) != 0));
    return node_is(node, "Gemm")
               ? build_like(&patch->builder, node, VALUES(a, b, node_input(node, 2)), flags)[0]
               : build_with(&patch->builder, "Gemm", VALUES(a, b), flags);
}

static bool try_product(Patch *patch, const Product *product, bool *is_near) {
    for (int spelling = 0; spelling < SPELLINGS; spelling++) {
        patch_restart(patch);
        Value *candidate = build_product(patch, product, spelling);
        if (!candidate || patch->builder.error->failed ||
            !shape_equal(&candidate->type.shape, &product->result->type.shape))
            continue;
        *is_near = true;
        if (!product_matches(patch, product, candidate, spelling & SWAPS))
            continue;
        patch_replace(patch, product->result, candidate);
        if (patch_check(patch))
            return true;
    }
    return false;
}

/* Stores the operand as it is and through each view before it, and returns how many. */
static int trace_operand(Value *value, Source *sources, Arena *arena) {
    int count = 1;
    sources[0] = source_of(value, arena);
    for (Source source = sources[0]; count <= MAX_ABSORBED && source_step(&source, arena);)
        sources[count++] = source;
    return count;
}

/* The same for the views that alone read the result. */
static int trace_result(Node *node, Product *products, Arena *arena) {
    products[0] = (Product){node, .result = node->outputs[0]};
    int count = 1;
    for (const Node *reader;
         count <= MAX_ABSORBED && (reader = value_only_reader(products[count - 1].result)) &&
         reader->output_count == 1 && node_input(reader, 0) == products[count - 1].result;
         count++) {
        const IndexMap *view = value_view(reader->outputs[0], arena);
        if (view && view_sole_access(view) && view_sole_access(view)->input == 0 && count > 1)
            view = index_map_view_of(view, products[count - 1].result_view);
        if (!view || !view_sole_access(view) || view_sole_access(view)->input != 0)
            break;
        products[count] = (Product){node, .result = reader->outputs[0], .result_view = view};
    }
    return count;
}

static void absorb_into_product(Patch *patch, Node *node) {
    if (!node_is(node, "MatMul") && !node_is(node, "Gemm"))
        return;
    Source left[MAX_ABSORBED + 1];
    Source right[MAX_ABSORBED + 1];
    Product products[MAX_ABSORBED + 1];
    int left_count = trace_operand(node_input(node, 0), left, patch->scratch);
    int right_count = trace_operand(node_input(node, 1), right, patch->scratch);
    int choices = left_count * right_count * trace_result(node, products, patch->scratch);
    bool is_near = false;
    for (int choice = choices - 1; choice > 0; choice--) {
        Product product = products[choice / (left_count * right_count)];
        product.operands[0] = left[choice % left_count];
        product.operands[1] = right[choice / left_count % right_count];
        if (try_product(patch, &product, &is_near))
            return;
    }
    patch_restart(patch);
    if (is_near)
        patch_decline(patch, "without the views the shape is the same, but other elements are "
                             "multiplied or nothing is saved");
}

/* False unless the node is a Transpose. */
static bool read_permutation(const Node *node, int *permutation, Arena *arena) {
    const IndexMap *view = node_is(node, "Transpose") ? value_view(node->outputs[0], arena) : NULL;
    return view && view_is_permutation(view, permutation);
}

/* Moves the letters of one term to before a Transpose that feeds it, or to after one. */
static bool permute_term(char *term, const Node *transpose, bool is_result, Arena *arena) {
    int permutation[MAX_RANK];
    size_t length = strcspn(term, ",-");
    if (!read_permutation(transpose, permutation, arena) ||
        (int)length != value_rank(transpose->outputs[0]))
        return false;
    const char *letters = string_from_bytes(arena, term, length);
    for (int axis = 0; axis < (int)length; axis++)
        term[is_result ? axis : permutation[axis]] = letters[is_result ? permutation[axis] : axis];
    return true;
}

static void absorb_into_einsum(Patch *patch, Node *node) {
    if (!node_is(node, "Einsum"))
        return;
    char *equation = string_copy(patch->scratch, node_string(node, "equation"));
    if (strpbrk(equation, ". ") || !strchr(equation, '>'))
        return;
    Value **inputs = ARENA_ARRAY(patch->scratch, Value *, node->input_count);
    bool changed = false;
    char *term = equation;
    for (int i = 0; i < node->input_count; i++, term += strcspn(term, ",>") + 1) {
        inputs[i] = node_input(node, i);
        if (permute_term(term, inputs[i]->producer, false, patch->scratch)) {
            inputs[i] = node_input(inputs[i]->producer, 0);
            changed = true;
        }
    }
    Node *reader = value_only_reader(node->outputs[0]);
    Node *last = permute_term(term, reader, true, patch->scratch) ? reader : node;
    if (changed || last != node)
        patch_replace_node(patch, last,
                           build_like(&patch->builder, node, (Values){inputs, node->input_count},
                                      ATTRIBUTES(attribute_string("equation", equation))));
}

/* Engines have faster kernels for MatMul, but for fewer types. */
static void einsum_to_product(Patch *patch, Node *node) {
    if (!node_is(node, "Einsum") || node->input_count != 2 ||
        node->outputs[0]->type.element != ELEMENT_FLOAT)
        return;
    Product product = {node,
                       {source_of(node_input(node, 0), patch->scratch),
                        source_of(node_input(node, 1), patch->scratch)},
                       .result = node->outputs[0]};
    if (!try_product(patch, &product, &(bool){false}))
        patch_restart(patch);
}

/* Keeping or dropping the reduced axes gives the elements in the same order. */
static void absorb_into_reduction(Patch *patch, Node *node) {
    if (!node_is_reshaping(node))
        return;
    const Node *reduction = node_input(node, 0)->producer;
    if (!reduction || !reduction->op || !operator_find_spec(reduction->op, "keepdims") ||
        reduction->output_count != 1 || !value_only_reader(reduction->outputs[0]) ||
        *operator_domain(reduction->op))
        return;
    Value *result =
        build_like(&patch->builder, reduction, node_inputs(reduction, patch->scratch),
                   ATTRIBUTES(attribute_int("keepdims", !node_int(reduction, "keepdims"))))[0];
    if (shape_equal(&result->type.shape, &node->outputs[0]->type.shape))
        patch_replace(patch, node->outputs[0], result);
}

/* The axis of a product's constant matrix that is contracted, or -1 if it has no such matrix. */
static int weight_axis(const Node *node) {
    return value_has_weights(node_input(node, 1)) ? product_weight_axis(node) : -1;
}

/* flatten(transpose(x)) @ w is flatten(x) @ w with the rows of w reordered. */
static void absorb_into_rows(Patch *patch, Node *node) {
    int axis = weight_axis(node);
    const Node *flatten = axis < 0 ? NULL : node_input(node, 0)->producer;
    const Node *transpose = node_is_reshaping(flatten) ? node_input(flatten, 0)->producer : NULL;
    int permutation[MAX_RANK];
    if (!read_permutation(transpose, permutation, patch->scratch))
        return;
    Value *weights = node_input(node, 1);
    const Shape *moved = &transpose->outputs[0]->type.shape;
    int first = 0;
    while (first < moved->rank && permutation[first] == first &&
           !dim_equal(shape_product(moved, first, moved->rank), weights->type.shape.dims[axis]))
        first++;
    if (!dim_equal(shape_product(moved, first, moved->rank), weights->type.shape.dims[axis]) ||
        moved->rank - first > MAX_RANK - 2 || dim_is(shape_count(&weights->type.shape), 0))
        return;
    Shape parts = {0};
    Order inverse = {.rank = moved->rank - first};
    for (int i = first; i < moved->rank; i++) {
        shape_append(&parts, moved->dims[i]);
        inverse.axes[permutation[i] - first] = (int8_t)(i - first);
    }
    Values inputs =
        VALUES(patch_reshape(patch, node_input(transpose, 0), node_input_shape(node, 0)),
               build_reordered_within(&patch->builder, weights, axis, &parts, inverse),
               node_input(node, 2));
    patch_replace_node(patch, node, build_like(&patch->builder, node, inputs, NO_ATTRIBUTES));
}

/* Some columns of x @ w are x @ those columns of w. */
static void absorb_into_columns(Patch *patch, Node *node) {
    const Node *product = node_is(node, "Slice") ? node_input(node, 0)->producer : NULL;
    if (!node_is(product, "MatMul") || weight_axis(product) < 0 ||
        !value_only_reader(product->outputs[0]))
        return;
    const IndexMap *view = value_view(node->outputs[0], patch->scratch);
    Dim starts[MAX_RANK];
    int64_t steps[MAX_RANK];
    if (!view || !view_is_slice(view, starts, steps))
        return;
    int last = view->rank - 1;
    for (int axis = 0; axis < last; axis++)
        if (steps[axis] != 1 || !dim_is(starts[axis], 0) ||
            !dim_equal(view->loops.items[axis].extent, node_input_shape(node, 0)->dims[axis]))
            return;
    Shape shape = {2, {node_input_shape(product, 1)->dims[0], view->loops.items[last].extent}};
    ViewPlan plan = {
        .count = 1,
        .steps = {{STEP_SLICE, shape, {1, steps[last]}, .starts = {dim_of(0), starts[last]}}}};
    Values inputs =
        VALUES(node_input(product, 0), view_build(patch, &plan, node_input(product, 1)));
    patch_replace(patch, node->outputs[0], build(&patch->builder, "MatMul", inputs));
}

const Rule absorbing_rules[] = {
    {"absorb-into-product",
     "Removes the views around a MatMul or Gemm where the composed maps agree", absorb_into_product,
     0, NULL},
    {"absorb-into-einsum", "Writes the Transposes around an Einsum into its equation",
     absorb_into_einsum, 0, NULL},
    {"einsum-to-product", "Writes an Einsum that is a plain product as MatMul or Gemm",
     einsum_to_product, RULE_ANY_COST, NULL},
    {"absorb-into-reduction", "Lets a reduction keep or drop its axes in place of a Reshape",
     absorb_into_reduction, 0, NULL},
    {"absorb-into-rows", "Reorders constant weights in place of the Transpose before a Flatten",
     absorb_into_rows, 0, NULL},
    {"absorb-into-columns", "Slices constant weights in place of their product",
     absorb_into_columns, 0, NULL},
    {0},
};
