#include "adapt/shuffles.h"

#include "adapt/weights.h"
#include "ops/moving_parts.h"

#include <stdlib.h>

enum { MAX_CHANNELS = 1 << 13, MAX_RUNS = 16 };

/* Where a channel was computed, and where the value at hand has it. */
typedef struct Channel {
    Value *source;
    int64_t position, place;
} Channel;

typedef struct Route {
    Channel *channels;
    int64_t count;
    bool is_shuffled;
} Route;

typedef struct Router {
    Table routes; /* of each value that only moves channels */
    Error *error;
} Router;

/* 0 unless the value has a constant number of channels that is worth following. */
static int64_t channel_count(const Value *value) {
    bool has_channels = type_is_ranked(&value->type) && value_rank(value) > 2;
    Dim count = has_channels ? value->type.shape.dims[1] : dim_of(0);
    return dim_is_constant(count) && count.constant <= MAX_CHANNELS ? count.constant : 0;
}

static Route *add_route(Router *router, const Value *value) {
    Route *route = *table_pointer_slot(&router->routes, value) =
        ARENA_NEW(router->routes.arena, Route);
    route->count = channel_count(value);
    route->channels = ARENA_ARRAY(router->routes.arena, Channel, route->count);
    return route;
}

static void follow(Router *router, Route *route, int64_t place, Value *input, int64_t position) {
    const Route *before = table_get_pointer(&router->routes, input);
    route->channels[place] = before ? before->channels[position] : (Channel){input, position, 0};
    route->channels[place].place = place;
    route->is_shuffled |= before && before->is_shuffled;
}

static void route_join(Router *router, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!channel_count(node_input(node, i)))
            return;
    Route *route = add_route(router, node->outputs[0]);
    for (int i = 0, place = 0; i < node->input_count; i++)
        for (int64_t position = 0; position < channel_count(node_input(node, i)); position++)
            follow(router, route, place++, node_input(node, i), position);
}

static void route_parts(Router *router, const Node *node) {
    for (int i = 0, position = 0; i < node->output_count && channel_count(node->outputs[i]); i++) {
        Route *route = add_route(router, node->outputs[i]);
        for (int64_t place = 0; place < route->count; place++)
            follow(router, route, place, node_input(node, 0), position++);
    }
}

/* A shuffle splits the channels into two axes, exchanges those, and merges them again. */
static void route_shuffle(Router *router, const Node *merge) {
    const Node *transpose = node_input(merge, 0)->producer;
    const Node *split = node_is(transpose, "Transpose") ? node_input(transpose, 0)->producer : NULL;
    const Shape *whole = &merge->outputs[0]->type.shape;
    if (!node_is(split, "Reshape") || !node_inputs_are_ranked(split) ||
        !node_inputs_are_ranked(transpose) || !shape_equal(node_input_shape(split, 0), whole))
        return;
    const Shape *parts = node_input_shape(transpose, 0);
    for (int axis = 0; axis + 1 < parts->rank; axis++) {
        Order exchange = order_identity(parts->rank);
        exchange.axes[axis]++;
        exchange.axes[axis + 1]--;
        if (!order_equal(exchange, transpose_order(transpose)) ||
            !dim_equal(shape_product(parts, 0, axis), whole->dims[0]) ||
            !dim_equal(shape_product(parts, axis, axis + 2), whole->dims[1]) ||
            !dim_is_constant(parts->dims[axis]))
            continue;
        Route *route = add_route(router, merge->outputs[0]);
        int64_t groups = parts->dims[axis].constant;
        for (int64_t place = 0; place < route->count; place++)
            follow(router, route, place, node_input(split, 0),
                   place % groups * (route->count / groups) + place / groups);
        route->is_shuffled = true;
    }
}

static int compare_channels(const void *first, const void *second) {
    const Channel *a = first;
    const Channel *b = second;
    return a->source != b->source ? a->source->id - b->source->id
                                  : (int)(a->position - b->position);
}

static bool starts_run(const Channel *channels, int64_t i) {
    return !i || channels[i].source != channels[i - 1].source ||
           channels[i].position != channels[i - 1].position + 1;
}

/* The channels side by side, or NULL if they lie in too many runs. */
static Value *build_runs(Builder *builder, const Channel *channels, int64_t count) {
    int64_t starts[MAX_RUNS + 1];
    int runs = 0;
    for (int64_t i = 0; i < count && runs <= MAX_RUNS; i++)
        if (starts_run(channels, i))
            starts[runs++] = i;
    if (runs > MAX_RUNS)
        return NULL;
    starts[runs] = count;
    Value *parts[MAX_RUNS];
    for (int run = 0; run < runs; run++) {
        const Channel *first = &channels[starts[run]];
        parts[run] = build_slice(builder, first->source, 1, first->position,
                                 first->position + starts[run + 1] - starts[run]);
    }
    return build_concat(builder, (Values){parts, runs}, 1);
}

static bool is_convolution(const Node *node, int64_t groups) {
    return node_is(node, "Conv") && node->is_inferred && node_int(node, "group") == groups &&
           node_tensor(node, 1) && (!node_input(node, 2) || node_tensor(node, 2));
}

/* The Conv that sums over the channels: this node, or the one after it if it is depthwise. */
static Node *find_sum(Node *node, int64_t channels) {
    if (is_convolution(node, 1))
        return node;
    if (!is_convolution(node, channels) || channel_count(node->outputs[0]) != channels)
        return NULL;
    Node *next = value_only_reader(node->outputs[0]);
    return is_convolution(next, 1) ? next : NULL;
}

static void reorder_weights(Builder *builder, Node *node, int input, int axis, Value *places) {
    Value *weights = node_input(node, input);
    if (weights)
        node_set_input(node, input,
                       build_computed(builder, build_gather(builder, weights, places, axis)));
}

static void absorb(Router *router, Node *node) {
    const Route *route = table_get_pointer(&router->routes, node_input(node, 0));
    Node *sum = route && route->is_shuffled ? find_sum(node, route->count) : NULL;
    if (!sum)
        return;
    Channel *sorted = ARENA_COPY(router->routes.arena, Channel, route->channels, route->count);
    qsort(sorted, route->count, sizeof *sorted, compare_channels);
    Builder builder = {node->graph, node, .error = router->error};
    Value *joined = build_runs(&builder, sorted, route->count);
    if (!joined || builder.error->failed)
        return;
    int64_t *places = ARENA_ARRAY(router->routes.arena, int64_t, route->count);
    for (int64_t i = 0; i < route->count; i++)
        places[i] = sorted[i].place;
    Value *order = build_integers(&builder, places, (int)route->count);
    node_set_input(node, 0, joined);
    reorder_weights(&builder, sum, 1, 1, order);
    if (sum == node)
        return;
    reorder_weights(&builder, node, 1, 0, order);
    reorder_weights(&builder, node, 2, 0, order);
    node->outputs[0]->name = NULL;
}

static bool absorb_in_graph(void *user, Graph *graph) {
    Router *router = user;
    GRAPH_EACH_NODE (node, graph) {
        if (!node->is_inferred || !node_input(node, 0) || !node->output_count ||
            !channel_count(node->outputs[0]))
            continue;
        bool joins = node_is(node, "Concat");
        if (node_is(node, "Reshape"))
            route_shuffle(router, node);
        else if (!joins && !node_is(node, "Split"))
            absorb(router, node);
        else if (channel_count(node_input(node, 0)) &&
                 node_axis(node, "axis", value_rank(node->outputs[0])) == 1)
            (joins ? route_join : route_parts)(router, node);
    }
    return !router->error->failed;
}

bool model_absorb_shuffles(Model *model, Error *error) {
    Router router = {{.arena = arena_create(model->arena)}, error};
    graph_visit(model->graph, absorb_in_graph, &router);
    arena_destroy(router.routes.arena);
    model_remove_dead(model);
    return !error->failed;
}
