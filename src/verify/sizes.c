#include "verify/sizes.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/inference.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* A search may infer the whole model so many times, and so many nodes besides. */
enum { FIND_PASSES = 24, FIND_NODES = 100000, VARY_PASSES = 3, VARY_NODES = 2000 };

/* Sizes grow no further than inputs of this many elements, and at most this much for room. */
enum { MAX_GROWN_ELEMENTS = 1 << 24, MAX_ROOM_FACTOR = 32, MAX_SUMMANDS = 8 };

enum { ACCEPTED = INT_MAX };

static const int64_t first_sizes[] = {2, 3, 5, 7, 4, 6, 9, 8, 11, 10, 13, 12};
static const int64_t factors[] = {2, 4, 3, 8, 5, 7, 16, 32, 64, 128, 256, 1024, 4096};

/* What models with a fully connected head are usually built for. */
static const int64_t usual_sizes[] = {2,   4,   8,   16,  28,  32,  48,  64,  96,  112, 128, 160,
                                      192, 224, 227, 256, 299, 320, 384, 416, 512, 640, 1};

static SizeSymbol **find_symbol(const Sizer *sizer, Dim dim) {
    const int *number = table_get(&sizer->by_dim, &dim, sizeof dim);
    return number ? &sizer->symbols.items[*number] : NULL;
}

static void collect_symbols(Sizer *sizer, const Type *type) {
    if (type->container != CONTAINER_TENSOR) {
        if (type->item)
            collect_symbols(sizer, type->item);
        return;
    }
    for (int axis = 0; axis < type->shape.rank; axis++) {
        SizeSymbol symbol = {type->shape.dims[axis], axis, -1};
        if (dim_is_constant(symbol.dim) || find_symbol(sizer, symbol.dim))
            continue;
        *table_slot(&sizer->by_dim, &symbol.dim, sizeof symbol.dim) =
            ARENA_COPY(sizer->arena, int, &sizer->symbols.count, 1);
        LIST_PUSH(sizer->arena, &sizer->symbols, ARENA_COPY(sizer->arena, SizeSymbol, &symbol, 1));
    }
}

Sizer sizer_create(const Model *model, const Tensor *const *given, Arena *arena) {
    Sizer sizer = {model, model_clone(model, arena), .by_dim.arena = arena, .arena = arena};
    LIST_EACH (input, &model->graph->inputs)
        collect_symbols(&sizer, &(*input)->type);
    for (int position = 0; position < model->graph->inputs.count; position++) {
        const Value *input = model->graph->inputs.items[position];
        const Tensor *tensor = given[position] ? given[position] : input->fallback;
        if (tensor && tensor->container == CONTAINER_TENSOR) {
            Shape shape = tensor_shape(tensor);
            sizer_pin(&sizer, position, &shape);
        }
    }
    return sizer;
}

void sizer_pin(Sizer *sizer, int input, const Shape *shape) {
    const Type *type = &sizer->model->graph->inputs.items[input]->type;
    if (type->container != CONTAINER_TENSOR || type->shape.rank != shape->rank)
        return;
    for (int axis = 0; axis < shape->rank; axis++) {
        SizeSymbol **symbol = find_symbol(sizer, type->shape.dims[axis]);
        if (symbol && (*symbol)->pinned < 0 && dim_is_constant(shape->dims[axis]))
            (*symbol)->pinned = shape->dims[axis].constant;
    }
}

typedef struct Binding {
    const Sizer *sizer;
    const int64_t *sizes;
} Binding;

static Dim bound_size(void *user, Dim variable) {
    const Binding *binding = user;
    SizeSymbol **symbol = find_symbol(binding->sizer, variable);
    return dim_of(symbol ? binding->sizes[symbol - binding->sizer->symbols.items] : 1);
}

/* A computed entry of a Reshape target is taken as the size that it names. Where it is 0 and ONNX
 * would copy another size, the model is outside what Gimbal promises to preserve. */
static bool copies_by_accident(const Node *symbolic, const Node *node) {
    const Value *target = node_is(node, "Reshape") ? node_input(symbolic, 1) : NULL;
    const Tensor *entries = target && !target->constant ? node_tensor(node, 1) : NULL;
    const Shape *shape = entries ? &node->outputs[0]->type.shape : NULL;
    bool infers = false; /* beside a size of 0, a -1 could be anything */
    for (int axis = 0; shape && axis < shape->rank; axis++)
        infers |= tensor_integer(entries, axis) == -1;
    for (int axis = 0; shape && axis < shape->rank; axis++)
        if (tensor_integer(entries, axis) == 0 && (infers || !dim_is(shape->dims[axis], 0)) &&
            !(target->contents && dim_is(target->contents[axis], 0)))
            return true;
    return false;
}

/* How far inference comes with a binding. */
typedef struct Outcome {
    int progress;       /* nodes before the first that fails, or ACCEPTED */
    const Node *failed; /* in the probe */
    int collapsed;      /* symbolic axes inside the model that have one element or none */
} Outcome;

static int count_collapsed(const Node *symbolic, const Node *node) {
    int count = 0;
    for (int port = 0; port < node->output_count; port++) {
        const Shape *before = &symbolic->outputs[port]->type.shape;
        const Shape *after = &node->outputs[port]->type.shape;
        for (int axis = 0; before->rank == after->rank && axis < after->rank; axis++)
            count += !dim_is_constant(before->dims[axis]) && dim_is_constant(after->dims[axis]) &&
                     after->dims[axis].constant < 2;
    }
    return count;
}

static Outcome probe(Sizer *sizer, const int64_t *sizes) {
    sizer->applied = ARENA_COPY(sizer->arena, int64_t, sizes, sizer->symbols.count);
    const Graph *graph = sizer->probe->graph;
    for (int position = 0; position < graph->inputs.count; position++) {
        Value *input = graph->inputs.items[position];
        input->type = type_substitute(&sizer->model->graph->inputs.items[position]->type,
                                      bound_size, &(Binding){sizer, sizes}, sizer->arena);
        input->contents = NULL;
    }
    Outcome outcome = {0};
    const Node *symbolic = sizer->model->graph->first;
    Error error;
    error.failed = false;
    GRAPH_EACH_NODE (node, graph) {
        if (!node_infer(node, &error) || copies_by_accident(symbolic, node)) {
            outcome.failed = node;
            return outcome;
        }
        outcome.progress++;
        outcome.collapsed += count_collapsed(symbolic, node);
        symbolic = symbolic->next;
    }
    outcome.progress = ACCEPTED;
    return outcome;
}

void sizer_apply(Sizer *sizer, const int64_t *sizes) {
    size_t size = (size_t)sizer->symbols.count * sizeof *sizes;
    if (!sizer->applied || memcmp(sizer->applied, sizes, size) != 0)
        probe(sizer, sizes);
}

static bool is_too_large(const Sizer *sizer, const int64_t *sizes) {
    LIST_EACH (input, &sizer->model->graph->inputs) {
        const Type *type = &(*input)->type;
        if (!type_is_ranked(type) || type_is_static(type))
            continue;
        Type bound = type_substitute(type, bound_size, &(Binding){sizer, sizes}, sizer->arena);
        if (shape_count(&bound.shape).constant > MAX_GROWN_ELEMENTS)
            return true;
    }
    return false;
}

/* A greedy search: a change to the sizes is kept if inference then comes further. */
typedef struct Search {
    Sizer *sizer;
    int count;
    int64_t *sizes, *trial;
    bool *is_settled;    /* pinned, or found to need its size */
    Outcome outcome;     /* of `sizes` */
    LIST(int64_t) hints; /* the sizes that meet at the node that fails */
    int64_t nodes_left;
} Search;

static void adopt(Search *search, Outcome outcome) {
    search->outcome = outcome;
    search->hints.count = 0;
    for (int input = 0; outcome.failed && input < outcome.failed->input_count; input++) {
        const Value *value = node_input(outcome.failed, input);
        for (int axis = 0; value && axis < value->type.shape.rank; axis++)
            if (dim_is_constant(value->type.shape.dims[axis]))
                LIST_PUSH(search->sizer->arena, &search->hints,
                          value->type.shape.dims[axis].constant);
    }
    memcpy(search->sizes, search->trial, (size_t)search->count * sizeof *search->sizes);
}

/* Tries `trial`, and leaves it equal to `sizes` again. */
static bool attempt(Search *search) {
    size_t size = (size_t)search->count * sizeof *search->sizes;
    if (search->nodes_left-- > 0 && memcmp(search->trial, search->sizes, size) != 0 &&
        !is_too_large(search->sizer, search->trial)) {
        Outcome outcome = probe(search->sizer, search->trial);
        search->nodes_left -=
            search->count + integer_min(outcome.progress, search->sizer->model->node_count);
        if (outcome.progress > search->outcome.progress ||
            (outcome.progress == ACCEPTED && outcome.collapsed < search->outcome.collapsed)) {
            adopt(search, outcome);
            return true;
        }
    }
    memcpy(search->trial, search->sizes, size);
    return false;
}

static Search start_search(Sizer *sizer, int passes, int nodes) {
    int count = sizer->symbols.count;
    Search search = {sizer,
                     count,
                     ARENA_ARRAY(sizer->arena, int64_t, count),
                     ARENA_ARRAY(sizer->arena, int64_t, count),
                     ARENA_ARRAY(sizer->arena, bool, count),
                     .nodes_left = nodes + (int64_t)passes * sizer->model->node_count};
    for (int i = 0; i < count; i++)
        search.is_settled[i] = sizer->symbols.items[i]->pinned >= 0;
    return search;
}

/* Sets each free size on an axis from `first_axis` on to `factor` times itself plus `addend`. */
static bool try_all(Search *search, int first_axis, int64_t factor, int64_t addend) {
    for (int i = 0; i < search->count; i++)
        if (!search->is_settled[i] && search->sizer->symbols.items[i]->axis >= first_axis)
            search->trial[i] = integer_multiply(search->sizes[i], factor) + addend;
    return attempt(search);
}

/* Unnamed sizes on the same axis of different inputs usually have to be equal. */
static bool try_tying_axes(Search *search) {
    int64_t by_axis[MAX_RANK] = {0};
    for (int i = 0; i < search->count; i++) {
        int64_t *size = &by_axis[search->sizer->symbols.items[i]->axis];
        if (!*size)
            *size = search->sizes[i];
        else if (!search->is_settled[i])
            search->trial[i] = *size;
    }
    return attempt(search);
}

/* A batch comes first and rarely has to grow. */
static bool try_growing(Search *search) {
    for (int first_axis = 1; first_axis >= 0; first_axis--)
        for (int row = 0; row < COUNT_OF(factors); row++)
            if (try_all(search, first_axis, factors[row], 0))
                return true;
    return false;
}

static bool try_usual_sizes(Search *search) {
    for (int first_axis = 1; first_axis >= 0; first_axis--)
        for (int row = 0; row < COUNT_OF(usual_sizes); row++)
            if (try_all(search, first_axis, 0, usual_sizes[row]))
                return true;
    return false;
}

/* Images whose channels are symbolic too, first or last, in colour or grey. */
static bool try_images(Search *search) {
    for (int row = 0; row < 4 * COUNT_OF(usual_sizes); row++) {
        int channel_axis = row % 2 ? 3 : 1;
        int64_t channels = row % 4 < 2 ? 3 : 1;
        for (int i = 0; i < search->count; i++) {
            int axis = search->sizer->symbols.items[i]->axis;
            if (!search->is_settled[i] && axis > 0)
                search->trial[i] = axis == channel_axis ? channels : usual_sizes[row / 4];
        }
        if (attempt(search))
            return true;
    }
    return false;
}

static bool try_one(Search *search, int symbol, int64_t size) {
    search->trial[symbol] = size;
    search->is_settled[symbol] = attempt(search);
    return search->is_settled[symbol];
}

/* One size takes another from the failing node, or the sum of two: a mask as long as the past and
 * the new tokens together. A size of 1 would only hide the fault by broadcasting. */
static bool try_relating(Search *search) {
    int summands = (int)integer_min(search->count, MAX_SUMMANDS);
    for (int i = search->count - 1; i >= 0 && search->nodes_left > 0; i--) {
        if (search->is_settled[i])
            continue;
        for (int hint = 0; hint < search->hints.count; hint++)
            if (search->hints.items[hint] != 1 && try_one(search, i, search->hints.items[hint]))
                return true;
        for (int a = 0; a < summands; a++)
            for (int b = a; a != i && b < summands; b++)
                if (b != i && try_one(search, i, search->sizes[a] + (a < b ? search->sizes[b] : 0)))
                    return true;
    }
    return false;
}

static bool try_single_ones(Search *search) {
    for (int i = 0; i < search->count; i++)
        if (!search->is_settled[i] && try_one(search, i, 1))
            return true;
    return false;
}

const int64_t *sizer_find(Sizer *sizer) {
    Search search = start_search(sizer, FIND_PASSES, FIND_NODES);
    for (int i = 0; i < search.count; i++)
        search.trial[i] = search.is_settled[i] ? sizer->symbols.items[i]->pinned
                                               : first_sizes[i % COUNT_OF(first_sizes)];
    bool is_large = is_too_large(sizer, search.trial);
    for (int i = 0; is_large && i < search.count; i++)
        search.trial[i] = search.is_settled[i] ? search.trial[i] : 2;
    adopt(&search, probe(sizer, search.trial));
    while (search.outcome.progress != ACCEPTED &&
           (try_growing(&search) || try_tying_axes(&search) || try_relating(&search) ||
            try_usual_sizes(&search) || try_images(&search) || try_single_ones(&search)))
        continue;
    bool accepted = search.outcome.progress == ACCEPTED;
    for (int64_t total = 2, factor = 2;
         accepted && search.outcome.collapsed && total <= MAX_ROOM_FACTOR; total *= 2)
        factor = try_all(&search, 1, factor, 0) ? 2 : 2 * factor;
    return search.sizes;
}

const int64_t *sizer_vary(Sizer *sizer, const int64_t *sizes, int64_t from, int64_t to) {
    Search search = start_search(sizer, VARY_PASSES, VARY_NODES);
    bool changed = false;
    for (int i = 0; i < search.count; i++) {
        bool varies = !search.is_settled[i] && sizes[i] == from && from != to;
        search.trial[i] = varies ? to : sizes[i];
        search.is_settled[i] |= varies;
        changed |= varies;
    }
    if (!changed || is_too_large(sizer, search.trial))
        return NULL;
    adopt(&search, probe(sizer, search.trial));
    while (search.outcome.progress != ACCEPTED && try_relating(&search))
        continue;
    return search.outcome.progress == ACCEPTED ? search.sizes : NULL;
}

const char *sizer_text(const Sizer *sizer, const int64_t *sizes, Arena *arena) {
    Text text = {.arena = arena};
    for (int i = 0; i < sizer->symbols.count; i++)
        text_format(&text, "%s%s=%" PRId64, i ? ", " : "",
                    dim_text(sizer->symbols.items[i]->dim, arena), sizes[i]);
    return text_string(&text);
}
