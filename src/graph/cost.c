#include "graph/cost.h"

#include "base/integer.h"

Dim node_multiply_adds(const Node *node, Arena *scratch) {
    if (!node_has_kind(node, OPERATOR_REDUCTION) || node->input_count < 2)
        return dim_of(0);
    const IndexMap *map = node_index_map(node, 0, scratch);
    return map && index_map_find_access(map, 1) ? index_map_work(map) : dim_of(0);
}

int64_t value_bytes(const Value *value) {
    if (!value || !type_is_ranked(&value->type))
        return 0;
    int64_t count = 1;
    for (int axis = 0; axis < value->type.shape.rank; axis++)
        count = integer_multiply(count, integer_max(dim_nominal(value->type.shape.dims[axis]), 0));
    return (int64_t)element_storage(value->type.element, count);
}

Cost cost_add(Cost a, Cost b) {
    return (Cost){integer_add(a.multiply_adds, b.multiply_adds), integer_add(a.bytes, b.bytes),
                  integer_add(a.nodes, b.nodes)};
}

bool cost_is_lower(Cost a, Cost b) {
    if (a.multiply_adds != b.multiply_adds)
        return a.multiply_adds < b.multiply_adds;
    return a.bytes != b.bytes ? a.bytes < b.bytes : a.nodes < b.nodes;
}

Cost node_cost(const Node *node, Arena *scratch) {
    Cost cost = {dim_nominal(node_multiply_adds(node, scratch)), 0, 1};
    for (int i = 0; i < node->output_count; i++)
        cost.bytes = integer_add(cost.bytes, value_bytes(node->outputs[i]));
    /* A view reads what it writes, whatever the size of its inputs. */
    if (node_has_kind(node, OPERATOR_VIEW) || node_is(node, "Gather"))
        cost.bytes = integer_multiply(cost.bytes, 2);
    else if (!node_has_flag(node, OPERATOR_MEASURES))
        for (int i = 0; i < node->input_count; i++)
            cost.bytes = integer_add(cost.bytes, value_bytes(node_input(node, i)));
    const Graph *subgraph = NULL;
    for (int i = 0; (subgraph = node_subgraph(node, i)); i++) {
        GRAPH_EACH_NODE (inner, subgraph) {
            cost = cost_add(cost, node_cost(inner, scratch));
        }
    }
    return cost;
}
