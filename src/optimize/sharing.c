/* Equal constants and equal nodes are kept once. */
#include "optimize/sharing.h"

#include "base/integer.h"
#include "graph/cost.h"
#include "optimize/fold.h"
#include "optimize/recipe.h"

#include <string.h>
#include <xxhash.h>

const Rule rule_share_constants = {
    .name = "share-constants",
    .description = "Keeps one of each equal initializer",
};

typedef struct Key {
    const Graph *graph;
    uint64_t hash;
} Key;

/* Weights that differ mostly do so at once, which spares reading all of them. */
static uint64_t sample_hash(const Tensor *tensor) {
    Tensor start = *(tensor->maker ? recipe_sample(tensor) : tensor);
    start.rank = 1;
    start.dims[0] = integer_min(tensor_count(tensor), RECIPE_SAMPLE);
    return XXH3_64bits_withSeed(tensor->dims, tensor->rank * sizeof *tensor->dims,
                                tensor_hash(&start));
}

static bool are_equal(Optimizer *optimizer, Value *value, Value *other) {
    value_compute_weights(optimizer, value);
    value_compute_weights(optimizer, other);
    return tensor_equal(value->constant, other->constant);
}

/* An equal constant under this hash, else the value itself if it can be filed there, else NULL. */
static Value *find_equal(Optimizer *optimizer, Value *value, uint64_t hash) {
    Table *seen = patch_memory(&(Patch){.optimizer = optimizer, .rule = &rule_share_constants});
    for (const Graph *graph = value->graph; graph;
         graph = graph->owner ? graph->owner->graph : NULL) {
        Value *other = table_get(seen, &(Key){graph, hash}, sizeof(Key));
        if (other == value || (other && other->uses && are_equal(optimizer, value, other)))
            return other;
    }
    void **slot = table_slot(seen, &(Key){value->graph, hash}, sizeof(Key));
    if (*slot && ((Value *)*slot)->uses)
        return NULL;
    return *slot = value;
}

void share_constant_inputs(Optimizer *optimizer, Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node_input(node, i);
        if (!value_has_weights(value) || !value_is_initializer(value))
            continue;
        Value *equal = find_equal(optimizer, value, sample_hash(value->constant));
        if (!equal)
            equal = find_equal(optimizer, value, ~tensor_hash(value->constant));
        if (equal && equal != value) {
            value_replace_uses(value, equal);
            optimizer->growth_left += value_bytes(value);
        }
    }
}

static bool has_attributes_of(const Node *node, const Node *other) {
    LIST_EACH (attribute, &other->attributes) {
        Attribute own = node_value(node, attribute->name);
        /* What an absent attribute means may depend on more than its default. */
        if (!node_attribute(node, attribute->name) || !attribute_equal(&own, attribute))
            return false;
    }
    return true;
}

static bool computes_the_same(const Node *node, const Node *other) {
    if (other->graph != node->graph || other->op != node->op || other->function != node->function ||
        other->input_count != node->input_count || other->output_count != node->output_count ||
        other->attributes.count != node->attributes.count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) != node_input(other, i))
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (other->outputs[i]->is_omitted != node->outputs[i]->is_omitted)
            return false;
    return has_attributes_of(node, other);
}

/* Of the operator, the inputs and the attributes' values, whatever their order. */
static uint64_t node_hash(const Node *node, Arena *scratch) {
    uint64_t hash = (uintptr_t)node->op + (uintptr_t)node->function + node->output_count;
    for (int i = 0; i < node->input_count; i++)
        hash = XXH3_64bits_withSeed(&node->inputs[i].value, sizeof(Value *), hash);
    LIST_EACH (attribute, &node->attributes) {
        hash += XXH3_64bits_withSeed(attribute->name, strlen(attribute->name),
                                     tensor_hash(attribute_to_tensor(attribute, scratch)));
    }
    return hash;
}

static void share_nodes(Patch *patch, Node *node) {
    if (node_subgraph(node, 0) || !node_is_pure(node))
        return;
    Key key = {node->graph, node_hash(node, patch->scratch)};
    void **slot = table_slot(patch_memory(patch), &key, sizeof key);
    Node *other = *slot;
    if (other && other != node && computes_the_same(node, other))
        patch_replace_node(patch, node, other->outputs);
    else
        *slot = node;
}

const Rule sharing_rules[] = {
    {"share-nodes", "Keeps one of the nodes that compute the same from the same inputs",
     share_nodes, RULE_UNRANKED | RULE_REFINES, NULL},
    {0},
};
