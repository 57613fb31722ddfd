#include "optimize/rule_check.h"

#include "base/text.h"
#include "evaluate/interpreter.h"
#include "graph/numbers.h"
#include "optimize/rule_instance.h"
#include "verify/compare.h"

#include <stdlib.h>

typedef enum Finding {
    FINDING_INVALID, /* the pattern cannot run, or the condition does not hold */
    FINDING_AGREES,
    FINDING_FAILS,
    FINDING_RANK,
    FINDING_TYPE,
    FINDING_VALUES,
    FINDING_COUNT,
} Finding;

static const char *const faults[FINDING_COUNT] = {
    [FINDING_FAILS] = "the replacement cannot be computed",
    [FINDING_RANK] = "the replacement has another rank",
    [FINDING_TYPE] = "the replacement has another shape or type",
    [FINDING_VALUES] = "the replacement has other values",
};

typedef struct Trial {
    const UserRule *rule;
    Arena *arena; /* reset for each case */
    Instance instance;
    Finding finding;
    bool is_empty;
    const char *detail;
} Trial;

static const Tensor **draw_inputs(const Trial *trial, uint64_t seed) {
    const Graph *graph = trial->instance.graph;
    const Tensor **inputs = ARENA_ARRAY(trial->arena, const Tensor *, graph->inputs.count);
    Random random = {seed};
    for (int i = 0; i < graph->inputs.count; i++) {
        Tensor *tensor = tensor_create_like(trial->arena, &graph->inputs.items[i]->type);
        bool is_real = element_is(tensor->element, CLASS_REAL);
        for (int64_t at = 0; at < tensor_count(tensor); at++)
            tensor_set_real(tensor, at,
                            is_real ? 3 * random_normal(&random)
                            : tensor->element == ELEMENT_BOOL
                                ? (double)random_between(&random, 0, 1)
                                : (double)random_between(&random, -7, 7));
        inputs[i] = tensor;
    }
    return inputs;
}

static Finding compare(Trial *trial, const Tensor *expected, const Tensor *actual) {
    Tolerance tolerance = {TOLERANCE_DEFAULT, TOLERANCE_DEFAULT, ELEMENT_UNKNOWN};
    Difference difference = tensor_compare(expected, actual, &tolerance, trial->arena);
    trial->detail = difference.fault;
    if (!difference.fault)
        return FINDING_AGREES;
    if (difference.comparable)
        return FINDING_VALUES;
    return expected->rank == actual->rank ? FINDING_TYPE : FINDING_RANK;
}

static Finding judge(Trial *trial, uint64_t seed) {
    const UserRule *rule = trial->rule;
    Graph *graph = trial->instance.graph;
    Error *error = ARENA_NEW(trial->arena, Error);
    Builder builder = {.graph = graph, .error = error};
    if (!user_rule_holds(rule, &trial->instance.bindings, &builder))
        return FINDING_INVALID;
    builder_undo(&builder);
    int count = graph->outputs.count;
    const Tensor **inputs = draw_inputs(trial, seed);
    const Tensor **results = ARENA_ARRAY(trial->arena, const Tensor *, 2 * (size_t)count);
    if (!interpret_graph(&(Interpreter){0}, graph, inputs, results, trial->arena, error))
        return FINDING_INVALID;
    Value **outputs =
        user_rule_build(rule, &rule->replacement, &trial->instance.bindings, &builder);
    for (int i = 0; i < count && !error->failed; i++)
        graph_add_output(graph, graph->outputs.items[i], outputs[i]);
    trial->detail = error->message;
    if (error->failed ||
        !interpret_graph(&(Interpreter){0}, graph, inputs, results, trial->arena, error))
        return FINDING_FAILS;
    Finding finding = FINDING_AGREES;
    for (int i = 0; i < count && finding == FINDING_AGREES; i++)
        finding = compare(trial, results[i], results[count + i]);
    return finding;
}

static void play(Trial *trial, Choices *choices) {
    arena_reset(trial->arena);
    trial->finding = FINDING_INVALID;
    if (!instance_choose(trial->rule, choices, &trial->instance, trial->arena))
        return;
    trial->is_empty = false;
    LIST_EACH (input, &trial->instance.graph->inputs) {
        trial->is_empty |= dim_is(shape_count(&(*input)->type.shape), 0);
    }
    /* The numbers follow from the choices, so that a case plays the same each time. */
    uint64_t seed = 0;
    for (int i = 0; i < choices->count; i++)
        seed = seed * 31 + choices->made[i] + 1;
    trial->finding = judge(trial, seed);
}

/* The smallest case so far that goes wrong in one way. */
typedef struct Smallest {
    Trial *trial;
    Finding finding;
    bool is_empty;
    Choices choices;
} Smallest;

static bool goes_wrong_alike(void *user, Choices *choices) {
    const Smallest *smallest = user;
    play(smallest->trial, choices);
    return smallest->trial->finding == smallest->finding &&
           smallest->trial->is_empty == smallest->is_empty;
}

/* Returns whether the case is valid. */
static bool attempt(Trial *trial, Choices *choices, Smallest *all) {
    play(trial, choices);
    Smallest *smallest = &all[2 * trial->finding + trial->is_empty];
    if (faults[trial->finding] &&
        (!smallest->trial || choices_size(choices) < choices_size(&smallest->choices)))
        *smallest = (Smallest){trial, trial->finding, trial->is_empty, *choices};
    return trial->finding != FINDING_INVALID;
}

static const char *numbers_text(const Tensor *tensor, Arena *arena) {
    Text text = {.arena = arena};
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        text_format(&text, "%s%g", i ? "," : "", tensor_real(tensor, i));
    return string_format(arena, tensor->rank ? "[%s]" : "%s", text_string(&text));
}

static Counterexample describe(Smallest *smallest, Arena *arena) {
    Trial *trial = smallest->trial;
    Choices replay = smallest->choices;
    replay.given = replay.count;
    replay.count = 0;
    play(trial, &replay);
    Counterexample example = {faults[trial->finding], trial->is_empty,
                              .detail = string_copy(arena, trial->detail)};
    for (int i = 0; i < trial->rule->pattern.body->inputs.count; i++) {
        const Value *input = trial->instance.bindings.inputs[i];
        const char *name = string_printable(arena, input->name);
        LIST_PUSH(arena, &example.bindings,
                  input->constant
                      ? string_format(arena, "%s = %s", name, numbers_text(input->constant, arena))
                      : string_format(arena, "%s is %s", name, type_text(&input->type, arena)));
    }
    LIST_EACH (variable, &trial->instance.bindings.variables.attributes) {
        LIST_PUSH(arena, &example.bindings,
                  string_format(arena, "%s = %s", string_printable(arena, variable->name),
                                variable->type == ATTRIBUTE_STRING
                                    ? variable->string
                                    : numbers_text(attribute_to_tensor(variable, arena), arena)));
    }
    return example;
}

static int compare_sizes(const void *a, const void *b) {
    const Smallest *left = a;
    const Smallest *right = b;
    int order = choices_size(&left->choices) - choices_size(&right->choices);
    order = order ? order : (int)left->finding - (int)right->finding;
    return left->is_empty != right->is_empty ? left->is_empty - right->is_empty : order;
}

bool rule_check(const UserRule *rule, int64_t attempts, uint64_t seed, const Monitor *monitor,
                RuleCheck *check, Arena *arena, Error *error) {
    enum { WAYS = 2 * FINDING_COUNT };
    Trial trial = {.rule = rule, .arena = arena_create(arena)};
    Smallest *all = ARENA_ARRAY(arena, Smallest, WAYS);
    Random random = {seed};
    Choices choices = {0};
    *check = (RuleCheck){0};
    for (int64_t done = 0, size = 0; done < attempts; done++) {
        if (!monitor_continue(monitor, error))
            return false;
        monitor_progress(monitor, "checking", (double)done / (double)attempts);
        if (done >= attempts / 2) {
            choices = (Choices){.random = &random};
            check->drawn += attempt(&trial, &choices, all);
            continue;
        }
        /* Each pass plays the smaller cases again, on the way to those of its own size. */
        check->listed += attempt(&trial, &choices, all) && choices_size(&choices) == size;
        if (!choices_advance(&choices, (int)size)) {
            choices = (Choices){0};
            size++;
        }
    }
    for (int way = 0; way < WAYS; way++)
        if (all[way].trial)
            choices_shrink(&all[way].choices, goes_wrong_alike, &all[way]);
    qsort(all, WAYS, sizeof *all, compare_sizes);
    for (int way = 0; way < WAYS; way++) {
        if (!all[way].trial)
            continue;
        Counterexample example = describe(&all[way], arena);
        LIST_PUSH(arena, &check->counterexamples, example);
    }
    return true;
}
