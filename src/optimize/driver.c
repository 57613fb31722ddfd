/* Sweeps over the model, offering each node to each rule, until a sweep changes nothing. Each patch
 * lowers the cost, so this ends; what a patch builds is offered at once, so it ends soon. */
#include "optimize/optimize.h"

#include "base/suggestion.h"
#include "base/text.h"
#include "graph/cost.h"
#include "graph/inference.h"
#include "optimize/fold.h"
#include "optimize/half.h"
#include "optimize/opset.h"
#include "optimize/patch.h"
#include "optimize/sharing.h"

/* Folding may add this much to a model's constants, and a twentieth of what they were. */
enum { GROWTH_ALLOWANCE = 256 << 10, GROWTH_ALLOWANCE_AT_RUN_TIME = 256 << 20 };

/* Rules that apply at any cost could undo each other. Real models need fewer than 3 rewrites a
 * node, and the model is valid after each, so past this many the driver just stops. */
enum { REWRITES_PER_NODE = 64, SPARE_REWRITES = 100000 };

typedef struct Driver {
    Optimizer optimizer;
    OptimizeReport *report;
    Arena *scratch;
    Error *error;
    LIST(Node *) fresh;
    Table explained;
    int64_t applied, most_rewrites;
    bool shares_constants;
    int own_rules;    /* how many of the rules, from the first, are the user's */
    bool is_own_turn; /* those may raise the cost, so they get one sweep to themselves */
} Driver;

static bool is_listed(const char *const *names, const char *name) {
    for (; names && *names; names++)
        if (string_equal(*names, name))
            return true;
    return false;
}

static bool check_names(const char *const *names, const Rules *rules, Arena *arena, Error *error) {
    for (; names && *names; names++) {
        bool found = false;
        Suggestion suggestion = {.typed = *names};
        LIST_EACH (rule, rules) {
            found |= string_equal((*rule)->name, *names);
            suggestion_consider(&suggestion, (*rule)->name);
        }
        if (!found)
            return error_set(error, "there is no rule %s%s", string_quote(arena, *names),
                             suggestion_text(&suggestion, arena));
    }
    return true;
}

static bool choose_rules(Driver *driver) {
    const OptimizeOptions *options = driver->optimizer.options;
    Arena *arena = driver->optimizer.model->arena;
    Rules rules = {0};
    Rules standard = rules_standard(arena);
    LIST_EACH (rule, &options->extra) {
        LIST_PUSH(arena, &rules, *rule);
    }
    LIST_EACH (rule, &standard) {
        LIST_PUSH(arena, &rules, *rule);
    }
    bool restricted = options->only && *options->only;
    for (int i = 0; i < rules.count; i++) {
        const Rule *rule = rules.items[i];
        bool is_named =
            is_listed(options->only, rule->name) || is_listed(options->also, rule->name);
        if (is_listed(options->skip, rule->name) ||
            (!is_named && (restricted || rule->flags & RULE_ON_REQUEST)))
            continue;
        LIST_PUSH(arena, &driver->report->counts, (RuleCount){rule, 0});
        driver->own_rules += i < options->extra.count;
        driver->shares_constants |= rule == &rule_share_constants;
    }
    return check_names(options->skip, &rules, arena, driver->error) &&
           check_names(options->also, &rules, arena, driver->error) &&
           check_names(options->only, &rules, arena, driver->error);
}

static bool is_finished(const Driver *driver) {
    const OptimizeOptions *options = driver->optimizer.options;
    return driver->error->failed || driver->applied >= driver->most_rewrites ||
           (options->has_limit && driver->applied >= options->stop_after);
}

/* A near match is met again in each sweep, and told once. */
static void explain(Driver *driver, const Rule *rule, const Node *node, const char *text,
                    bool applied) {
    Arena *arena = driver->optimizer.model->arena;
    const void *key[] = {rule, node};
    void **told = table_slot(&driver->explained, key, sizeof key);
    if (applied || !*told)
        LIST_PUSH(
            arena, &driver->report->explanations,
            (Explanation){rule->name, node_label(node, arena), string_copy(arena, text), applied});
    *told = (void *)rule;
}

static bool try_rule(Driver *driver, RuleCount *count, Node *node) {
    Error refusal;
    refusal.failed = false;
    Patch patch = {
        .builder = {.graph = node->graph, .before = node, .error = &refusal},
        .optimizer = &driver->optimizer,
        .rule = count->rule,
        .scratch = driver->scratch,
        .first_value = node->graph->model->value_count,
        .first_initializer = node->graph->initializers.count,
    };
    count->rule->propose(&patch, node);
    bool applied = patch_apply(&patch);
    if (driver->optimizer.options->explain && (applied || refusal.failed))
        explain(driver, count->rule, node, applied ? patch.summary : refusal.message, applied);
    for (int i = patch.builder.created.count - 1; i >= 0 && !driver->is_own_turn; i--)
        LIST_PUSH(driver->optimizer.arena, &driver->fresh, patch.builder.created.items[i]);
    if (applied && (node->function || driver->is_own_turn))
        driver->most_rewrites += (int64_t)REWRITES_PER_NODE * patch.builder.created.count;
    count->applied += applied;
    driver->applied += applied;
    arena_reset(driver->scratch);
    return applied;
}

/* What was inferred before stays true, so a failure here only loses detail. */
static void refresh(Driver *driver, Node *node) {
    Optimizer *optimizer = &driver->optimizer;
    if (!table_get_pointer(&optimizer->stale, node))
        return;
    *table_pointer_slot(&optimizer->stale, node) = NULL;
    Error ignored;
    ignored.failed = false;
    node_infer(node, &ignored);
    for (int i = 0; i < node->output_count; i++)
        optimizer_mark_readers(optimizer, node->outputs[i]);
}

static bool is_ranked(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!type_is_ranked(&node->outputs[i]->type))
            return false;
    return node_inputs_are_ranked(node);
}

static void offer(Driver *driver, Node *node) {
    if (!node->graph)
        return;
    if (node_is_dead(node)) {
        node_remove(node);
        return;
    }
    /* A node that inference has not passed may be malformed. */
    if (!node->op || !node->is_inferred || !node->output_count)
        return;
    node_compute_weights(&driver->optimizer, node);
    if (driver->shares_constants && !driver->is_own_turn)
        share_constant_inputs(&driver->optimizer, node);
    bool ranked = is_ranked(node);
    int end = driver->is_own_turn ? driver->own_rules : driver->report->counts.count;
    for (int i = driver->is_own_turn ? 0 : driver->own_rules; i < end && !is_finished(driver);
         i++) {
        RuleCount *count = &driver->report->counts.items[i];
        if (count->rule->propose && (ranked || count->rule->flags & RULE_UNRANKED) &&
            try_rule(driver, count, node))
            return;
    }
}

static void sweep(Driver *driver, Graph *graph) {
    int64_t before = driver->applied;
    for (Node *node = graph->first; node && !is_finished(driver); node = node->next) {
        if (!node->graph)
            continue;
        refresh(driver, node);
        Graph *subgraph = NULL;
        for (int i = 0; node->op && !node->function && (subgraph = node_subgraph(node, i)); i++)
            sweep(driver, subgraph);
        offer(driver, node);
        while (driver->fresh.count)
            offer(driver, driver->fresh.items[--driver->fresh.count]);
        monitor_continue(driver->optimizer.options->monitor, driver->error);
    }
    if (driver->applied > before)
        graph_sort(graph, driver->error);
}

static int64_t growth_allowance(const Model *model, const OptimizeOptions *options) {
    if (options->for_runtime)
        return GROWTH_ALLOWANCE_AT_RUN_TIME;
    int64_t weights = 0;
    LIST_EACH (initializer, &model->graph->initializers) {
        weights += value_bytes(*initializer);
    }
    return GROWTH_ALLOWANCE + weights / 20;
}

static void settle(Driver *driver) {
    Model *model = driver->optimizer.model;
    for (int64_t before = -1; driver->applied > before && !is_finished(driver);) {
        before = driver->applied;
        driver->optimizer.memory = (Table){.arena = arena_create(driver->optimizer.arena)};
        sweep(driver, model->graph);
        model_remove_dead(model);
        arena_destroy(driver->optimizer.memory.arena);
    }
}

bool optimize_model(Model *model, const OptimizeOptions *options, OptimizeReport *report,
                    Error *error) {
    Arena *arena = arena_create(model->arena);
    OptimizeReport unwanted;
    Driver driver = {
        .optimizer = {model, options, arena, growth_allowance(model, options),
                      .stale.arena = arena},
        .report = report ? report : &unwanted,
        .scratch = arena_create(arena),
        .error = error,
        .most_rewrites = SPARE_REWRITES + (int64_t)REWRITES_PER_NODE * model->node_count,
        .explained.arena = arena,
    };
    *driver.report = (OptimizeReport){0};
    monitor_progress(options->monitor, "optimizing", 0);
    choose_rules(&driver);
    model_remove_dead(model);
    if (driver.own_rules) {
        driver.is_own_turn = true;
        sweep(&driver, model->graph);
        driver.is_own_turn = false;
    }
    settle(&driver);
    if (options->opset && !error->failed && model_convert_opset(model, options->opset, error))
        settle(&driver);
    if (options->in_half && !error->failed && model_convert_to_half(model, options->monitor, error))
        settle(&driver);
    arena_destroy(arena);
    return !error->failed;
}
