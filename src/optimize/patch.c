#include "optimize/patch.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/cost.h"
#include "graph/spelling.h"
#include "optimize/decompose.h"
#include "optimize/fold.h"

/* Shape constants and the like never count as growth. */
enum { NEGLIGIBLE_GROWTH = 512 };

void patch_replace(Patch *patch, Value *original, Value *value) {
    if (original != value)
        LIST_PUSH(patch->scratch, &patch->replacements, (Replacement){original, value});
}

void patch_replace_node(Patch *patch, Node *node, Value *const *values) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            patch_replace(patch, node->outputs[i], values[i]);
}

void patch_decline(Patch *patch, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(patch->builder.error, format, arguments);
    va_end(arguments);
}

static void undo(Patch *patch) {
    builder_undo(&patch->builder);
    patch->builder.graph->initializers.count = patch->first_initializer;
    patch->replacements.count = 0;
}

void patch_restart(Patch *patch) {
    undo(patch);
    patch->builder.error->failed = false;
}

Table *patch_memory(Patch *patch) {
    Table *memories = &patch->optimizer->memory;
    void **slot = table_pointer_slot(memories, patch->rule);
    if (!*slot)
        *slot = ARENA_COPY(memories->arena, Table, &(Table){.arena = memories->arena}, 1);
    return *slot;
}

bool patch_can_use(const Patch *patch, const char *name) {
    const Model *model = patch->optimizer->model;
    const Operator *op = vocabulary_find(model->vocabulary, "", name, 0);
    return op && (patch->optimizer->options->for_runtime ||
                  op->since <= opsets_version(&model->opsets, ""));
}

void optimizer_mark_readers(Optimizer *optimizer, const Value *value) {
    VALUE_EACH_USE (use, value) {
        Node *reader = node_within(use->node, value->graph);
        if (reader)
            *table_pointer_slot(&optimizer->stale, reader) = reader;
    }
}

/* What applying a patch would come to. */
typedef struct Outcome {
    Patch *patch;
    Table replaced, kept; /* sets of values: the originals, and what replaces them */
    Table gone;           /* the set of nodes in `dying` and `folded`, and of their constants */
    LIST(Node *) dying;   /* readers before producers */
    LIST(Node *) folded;
    LIST(Node *) pending;
    int64_t growth;
} Outcome;

static bool contains(const Table *set, const void *member) {
    return table_get_pointer(set, member);
}

static void insert(Table *set, void *member) {
    *table_pointer_slot(set, member) = member;
}

static bool loses_all_readers(const Outcome *outcome, const Value *value) {
    if (contains(&outcome->replaced, value))
        return true;
    if (contains(&outcome->kept, value))
        return false;
    VALUE_EACH_USE (use, value) {
        if (!contains(&outcome->gone, node_within(use->node, value->graph)))
            return false;
    }
    return true;
}

static void push_producer(void *user, Value *value) {
    Outcome *outcome = user;
    if (value->producer)
        LIST_PUSH(outcome->patch->scratch, &outcome->pending, value->producer);
}

static void find_dying(Outcome *outcome) {
    while (outcome->pending.count) {
        Node *node = outcome->pending.items[--outcome->pending.count];
        bool dies = !contains(&outcome->gone, node);
        for (int i = 0; i < node->output_count && dies; i++)
            dies = loses_all_readers(outcome, node->outputs[i]);
        if (!dies)
            continue;
        insert(&outcome->gone, node);
        LIST_PUSH(outcome->patch->scratch, &outcome->dying, node);
        node_visit_reads(node, push_producer, outcome);
    }
}

static bool will_fold(const Outcome *outcome, const Node *node) {
    bool known = true;
    for (int i = 0; i < node->output_count; i++)
        known &= node->outputs[i]->constant != NULL;
    for (int i = 0; i < node->input_count && !known; i++) {
        const Value *input = node_input(node, i);
        if (input && !value_has_weights(input) && !contains(&outcome->gone, input->producer))
            return false;
    }
    return known || node_may_fold(outcome->patch->optimizer, node);
}

static void count_freed(void *user, Value *value) {
    Outcome *outcome = user;
    if (value_is_initializer(value) && !contains(&outcome->gone, value) &&
        loses_all_readers(outcome, value)) {
        insert(&outcome->gone, value);
        outcome->growth -= value_bytes(value);
    }
}

static void find_growth(Outcome *outcome) {
    const Graph *graph = outcome->patch->builder.graph;
    for (int i = outcome->patch->first_initializer; i < graph->initializers.count; i++) {
        Value *constant = graph->initializers.items[i];
        if (!loses_all_readers(outcome, constant))
            outcome->growth += value_bytes(constant);
        insert(&outcome->gone, constant);
    }
    LIST_EACH (node, &outcome->folded) {
        node_visit_reads(*node, count_freed, outcome);
        for (int i = 0; i < (*node)->output_count; i++)
            if (!loses_all_readers(outcome, (*node)->outputs[i]))
                outcome->growth += value_bytes((*node)->outputs[i]);
    }
    LIST_EACH (node, &outcome->dying) {
        node_visit_reads(*node, count_freed, outcome);
        /* A Constant node's tensor is in the file already. */
        if (node_is(*node, "Constant"))
            outcome->growth -= value_bytes((*node)->outputs[0]);
    }
}

static Outcome foresee(Patch *patch) {
    Arena *scratch = patch->scratch;
    Outcome outcome = {patch, .replaced.arena = scratch, .kept.arena = scratch,
                       .gone.arena = scratch};
    LIST_EACH (replacement, &patch->replacements) {
        insert(&outcome.replaced, replacement->original);
        insert(&outcome.kept, replacement->value);
    }
    for (int i = patch->builder.created.count - 1; i >= 0; i--) {
        Node *node = patch->builder.created.items[i];
        bool unused = node->graph && node_is_dead(node);
        for (int output = 0; output < node->output_count && unused; output++)
            unused = !contains(&outcome.kept, node->outputs[output]);
        if (unused)
            node_remove(node);
    }
    LIST_EACH (node, &patch->builder.created) {
        if ((*node)->graph && will_fold(&outcome, *node)) {
            insert(&outcome.gone, *node);
            LIST_PUSH(scratch, &outcome.folded, *node);
            node_visit_reads(*node, push_producer, &outcome);
        }
    }
    LIST_EACH (replacement, &patch->replacements) {
        push_producer(&outcome, replacement->original);
    }
    find_dying(&outcome);
    find_growth(&outcome);
    return outcome;
}

static bool same_type(const Type *original, const Type *type, bool trusted) {
    if (trusted && (!type_is_ranked(original) || !type_is_ranked(type)))
        return true;
    if (!type_is_ranked(original) || original->container != type->container ||
        original->element != type->element || original->shape.rank != type->shape.rank)
        return false;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        Truth equal = dim_compare_equal(original->shape.dims[axis], type->shape.dims[axis]);
        if (trusted ? equal == TRUTH_NO : equal != TRUTH_YES)
            return false;
    }
    return true;
}

static bool is_drawn(const Value *value) {
    return value->producer && value->producer->op && value->producer->op->flags & OPERATOR_RANDOM;
}

static bool check_replacements(Patch *patch) {
    Error *error = patch->builder.error;
    LIST_EACH (replacement, &patch->replacements) {
        const Type *original = &replacement->original->type;
        const Type *type = &replacement->value->type;
        if (!same_type(original, type, patch->rule->flags & RULE_REFINES))
            return error_set(error, "the result would be %s, not %s",
                             type_text(type, patch->scratch), type_text(original, patch->scratch));
        /* Verification gives two random nodes the same draws by the name of their result. */
        if (is_drawn(replacement->value) && value_is_output(replacement->original))
            return error_set(error, "it would rename a random draw");
    }
    return true;
}

static bool check_new_node(const Outcome *outcome, const Node *node) {
    const Optimizer *optimizer = outcome->patch->optimizer;
    Error *error = outcome->patch->builder.error;
    for (int i = 0; i < node->input_count; i++)
        if (contains(&outcome->replaced, node_input(node, i)))
            return error_set(error, "a new node would read what the patch replaces");
    if (node->op && node->op->flags & OPERATOR_RANDOM)
        return error_set(error, "it would rename a random draw");
    const Target *target = optimizer->options->target;
    /* A rule that refines only brings out nodes that were there. */
    if (target && !(outcome->patch->rule->flags & RULE_REFINES) &&
        !target->accepts(target, node, error))
        return false;
    return optimizer->options->for_runtime ||
           node_fits_opset(node, opsets_version(&optimizer->model->opsets, node->domain), error);
}

static bool adds_transposes(const Outcome *outcome) {
    int added = 0;
    LIST_EACH (node, &outcome->patch->builder.created)
        added += (*node)->graph && !contains(&outcome->gone, *node) && node_is(*node, "Transpose");
    LIST_EACH (node, &outcome->dying)
        added -= node_is(*node, "Transpose");
    return added > 0;
}

static bool check(Patch *patch, Outcome *outcome) {
    Error *error = patch->builder.error;
    if (error->failed || !patch->replacements.count || !check_replacements(patch))
        return false;
    *outcome = foresee(patch);
    if (patch->rule->flags & RULE_MOVES_VIEWS && !patch->optimizer->options->for_runtime &&
        adds_transposes(outcome))
        return error_set(error, "the result would have more Transposes");
    bool weigh = !(patch->rule->flags & RULE_ANY_COST);
    Cost before = {0};
    Cost after = {0};
    LIST_EACH (node, &patch->builder.created) {
        if (!(*node)->graph || contains(&outcome->gone, *node))
            continue;
        if (!check_new_node(outcome, *node))
            return false;
        after = weigh ? cost_add(after, node_cost(*node, patch->scratch)) : after;
    }
    for (int i = 0; i < outcome->dying.count && weigh; i++)
        before = cost_add(before, node_cost(outcome->dying.items[i], patch->scratch));
    if (weigh && !cost_is_lower(after, before))
        return error_set(error, outcome->dying.count > 1
                                    ? "the result would cost no less"
                                    : "the result would cost no less, as what it reads stays");
    if (outcome->growth > integer_max(patch->optimizer->growth_left, NEGLIGIBLE_GROWTH))
        return error_set(error, "the file would grow by %lld bytes", (long long)outcome->growth);
    return true;
}

bool patch_check(Patch *patch) {
    Outcome outcome;
    return check(patch, &outcome);
}

/* Leaves each result in its value's `constant`, so that a failure can still be undone. */
static bool compute_folded(const Outcome *outcome) {
    LIST_EACH (node, &outcome->folded) {
        const Tensor **results =
            node_fold(outcome->patch->optimizer, *node, outcome->patch->builder.error);
        for (int i = 0; results && i < (*node)->output_count; i++)
            (*node)->outputs[i]->constant = results[i];
        if (!results)
            return false;
    }
    return true;
}

static void turn_into_initializers(Node *node) {
    Graph *graph = node->graph;
    for (int i = 0; i < node->output_count; i++) {
        Value *value = node->outputs[i];
        value->producer = NULL;
        value->contents = NULL;
        value->type = type_of_tensor(value->constant, graph->model->arena);
        LIST_PUSH(graph->model->arena, &graph->initializers, value);
    }
    node_remove(node);
}

/* A new node takes over the name and metadata of a dying one of its kind, else of the one whose
 * result it makes. */
static void pass_on_names(const Outcome *outcome) {
    Patch *patch = outcome->patch;
    Table heirs = {.arena = patch->scratch};
    LIST_EACH (node, &patch->builder.created) {
        if ((*node)->graph && !*(*node)->name)
            *table_pointer_slot(&heirs, (*node)->op) = *node;
    }
    Table bequeathed = {.arena = patch->scratch};
    LIST_EACH (node, &outcome->dying) {
        Node *heir = table_get_pointer(&heirs, (*node)->op);
        if (heir && !*heir->name) {
            heir->name = (*node)->name;
            heir->origin = (*node)->origin;
            insert(&bequeathed, *node);
        }
    }
    LIST_EACH (replacement, &patch->replacements) {
        Node *old = replacement->original->producer;
        Value *value = replacement->value;
        if (value->id < patch->first_value)
            continue;
        if (replacement->original->name)
            value->name = replacement->original->name;
        if (value->producer && !*value->producer->name && contains(&outcome->gone, old) &&
            !contains(&bequeathed, old)) {
            value->producer->name = old->name;
            insert(&bequeathed, old);
        }
    }
}

static const char *summarize(const Outcome *outcome) {
    const Patch *patch = outcome->patch;
    Text text = {.arena = patch->optimizer->model->arena};
    for (int i = outcome->dying.count - 1; i >= 0; i--)
        text_format(&text, "%s%s", string_printable(text.arena, outcome->dying.items[i]->op_type),
                    i ? ", " : "");
    const char *separator = " became ";
    LIST_EACH (node, &patch->builder.created) {
        if ((*node)->graph) {
            text_format(&text, "%s%s", separator, string_printable(text.arena, (*node)->op_type));
            separator = ", ";
        }
    }
    if (*separator == ' ')
        text_append(&text, patch->replacements.items[0].value->constant ? " became a constant"
                                                                        : " removed");
    return text_string(&text);
}

static bool is_better_known(const Value *value, const Value *original) {
    return (value->constant && !original->constant) || (value->contents && !original->contents) ||
           value->type.element != original->type.element ||
           (value->type.shape.rank != RANK_UNKNOWN &&
            !shape_equal(&value->type.shape, &original->type.shape));
}

bool patch_apply(Patch *patch) {
    Outcome outcome;
    if (!check(patch, &outcome) || !compute_folded(&outcome)) {
        undo(patch);
        return false;
    }
    LIST_EACH (node, &outcome.folded) {
        turn_into_initializers(*node);
    }
    pass_on_names(&outcome);
    if (patch->optimizer->options->explain)
        patch->summary = summarize(&outcome);
    LIST_EACH (replacement, &patch->replacements) {
        if (is_better_known(replacement->value, replacement->original))
            optimizer_mark_readers(patch->optimizer, replacement->original);
        value_replace_uses(replacement->original, replacement->value);
    }
    LIST_EACH (node, &outcome.dying) {
        if ((*node)->graph)
            node_remove(*node);
    }
    patch->optimizer->growth_left -= outcome.growth;
    return true;
}
