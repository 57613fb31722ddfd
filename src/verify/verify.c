#include "verify/verify.h"

#include "base/integer.h"
#include "base/text.h"
#include "evaluate/runnable.h"
#include "graph/cost.h"
#include "graph/operator.h"
#include "verify/attempt.h"
#include "verify/draw.h"
#include "verify/inputs.h"
#include "verify/recheck.h"
#include "verify/sizes.h"

enum { MAX_VARIED_SIZES = 8, MAX_ROUNDS = 8, GROWTH = 6 };

/* Rounds beyond the first may together cost about this many multiply-adds. Moving a byte and
 * starting a node count as these. */
#define SPARE_WORK INT64_C(3000000000)
enum { WORK_PER_BYTE = 4, WORK_PER_NODE = 20000 };

/* Contractions in other types than float have no tuned kernels. */
enum { UNTUNED_SLOWDOWN = 100 };

/* An rms error past this fraction of a result's scale could hide any fault. */
#define NOISE_FRACTION 0.02

/* Tried in turn while the original rejects the inputs or answers with NaNs or infinities. */
static const Draw styles[] = {
    {.amplitude = 1, .low = -9, .high = 9},
    {.amplitude = 0, .low = 1, .high = 4},
    {.amplitude = 0, .low = 1, .high = 1},
    {.amplitude = 0, .low = 0, .high = 0},
};

/* Reaches past the bounds of Clips and the knees of activations. */
static const Draw extreme_style = {.amplitude = 8, .low = -9, .high = 9, .is_extreme = true};

typedef struct Verifier {
    Pair pair;
    const VerifyOptions *options;
    Sizer sizer;
    bool *is_shared; /* for each input of the original: whether the other takes it too */
    int first_style; /* the first that the original has accepted */
    int draws;
    Attempts attempts;
    int64_t elements, not_numbers; /* that have been compared */
    const char *refusal;           /* why the original first rejected inputs */
    Verification *result;
    Arena *arena;
} Verifier;

/* A trial is unclear if the original gives NaNs or infinities, or mostly noise. */
typedef enum Trial { TRIAL_REJECTED, TRIAL_UNCLEAR, TRIAL_DONE } Trial;

typedef enum Excuse { EXCUSE_NONE, EXCUSE_ROUNDING, EXCUSE_NOISE } Excuse;

static bool is_over(const Verifier *verifier) {
    Error error;
    error.failed = false;
    return verifier->result->verdict == VERDICT_DIFFERENT || verifier->attempts.is_over_budget ||
           !monitor_continue(verifier->pair.executor->monitor, &error);
}

static void conclude(const Verifier *verifier, Verdict verdict, const char *reason) {
    verifier->result->verdict = verdict;
    verifier->result->reason = reason ? string_copy(verifier->arena, reason) : NULL;
}

static Trial reject(Verifier *verifier, const char *why) {
    verifier->result->rejected++;
    if (!verifier->refusal)
        verifier->refusal = string_copy(verifier->arena, why);
    return TRIAL_REJECTED;
}

/* A copy that outlives the trial. */
static ValueDifference keep_row(const Verifier *verifier, const ValueDifference *row) {
    ValueDifference kept = *row;
    kept.name = string_copy(verifier->arena, row->name);
    kept.op_type = string_copy(verifier->arena, row->op_type);
    kept.node = string_copy(verifier->arena, row->node);
    if (row->difference.fault)
        kept.difference.fault = string_copy(verifier->arena, row->difference.fault);
    return kept;
}

static void keep_nodes(const Verifier *verifier, const ValueDifferences *rows) {
    verifier->result->nodes.count = 0;
    LIST_EACH (row, rows)
        LIST_PUSH(verifier->arena, &verifier->result->nodes, keep_row(verifier, row));
}

/* The errors of a run that rounding explains stand only until a plain run replaces them. */
static void count_run(Verifier *verifier, const ValueDifferences *rows, bool is_excused) {
    ValueDifferences *kept = &verifier->result->outputs;
    LIST_EACH (row, rows) {
        verifier->elements += row->difference.count;
        verifier->not_numbers += row->difference.not_numbers;
    }
    verifier->result->rechecked += is_excused;
    int plain_runs = ++verifier->result->runs - verifier->result->rechecked;
    if (is_excused && kept->count)
        return;
    if (plain_runs == 1)
        kept->count = 0;
    for (int position = 0; position < rows->count; position++) {
        ValueDifference row = rows->items[position];
        row.difference.fault = is_excused ? NULL : row.difference.fault;
        if (position == kept->count)
            LIST_PUSH(verifier->arena, kept, keep_row(verifier, &row));
        else if (row.difference.fault ||
                 row.difference.largest_error > kept->items[position].difference.largest_error)
            kept->items[position] = keep_row(verifier, &row);
    }
}

static void report_difference(const Verifier *verifier, const ValueDifference *output,
                              const ValueDifferences *nodes) {
    Arena *arena = verifier->arena;
    const ValueDifference *first = first_fault(nodes) ? first_fault(nodes) : output;
    keep_nodes(verifier, nodes);
    verifier->result->first_node = first->node[0] ? string_copy(arena, first->node) : NULL;
    conclude(verifier, VERDICT_DIFFERENT,
             string_format(arena, "output %s: %s", string_quote(arena, output->name),
                           output->difference.fault));
}

static bool has_large_error(const ValueDifferences *outputs) {
    LIST_EACH (row, outputs) {
        double bound = NOISE_FRACTION * row->difference.scale;
        if (row->difference.fault &&
            row->difference.squared_error > bound * bound * (double)row->difference.count)
            return true;
    }
    return false;
}

/* Reports the outputs' faults if nothing explains them. Tolerances that the user set are taken at
 * their word. */
static Excuse find_excuse(const Verifier *verifier, const Tensor *const *inputs,
                          const Tensor *const *expected, const ValueDifferences *outputs,
                          Arena *arena) {
    const Pair *pair = &verifier->pair;
    bool is_sensitive = pair->tolerance.absolute < 0 && pair->tolerance.relative < 0 &&
                        recheck_conditioning(pair, inputs, expected, outputs, arena);
    if (is_sensitive && !has_large_error(outputs))
        return EXCUSE_ROUNDING;
    Recheck recheck = recheck_values(pair, inputs, true, arena);
    if (recheck.agrees || is_sensitive)
        return recheck.agrees ? EXCUSE_ROUNDING : EXCUSE_NOISE;
    report_difference(verifier, first_fault(outputs), &recheck.nodes);
    return EXCUSE_NONE;
}

/* Extreme inputs that overflow the original prove nothing, as a rewrite may overflow less. */
static Trial compare_on(Verifier *verifier, const Tensor *const *inputs, bool is_extreme,
                        Arena *arena) {
    const Pair *pair = &verifier->pair;
    Error error = {0};
    int runs = verifier->result->runs;
    monitor_progress(pair->executor->monitor, "verifying", runs / (runs + 2.0));
    const Tensor **expected = attempt_run(&verifier->attempts, pair->original,
                                          pair->prepared_original, inputs, arena, &error);
    if (!expected)
        return reject(verifier, error.message);
    const Tensor **actual = attempt_run(&verifier->attempts, pair->other, pair->prepared_other,
                                        pair_other_inputs(pair, inputs, 0, arena), arena, &error);
    if (verifier->attempts.is_over_budget)
        return reject(verifier, error.message);
    if (!actual) {
        error_locate(&error, "it fails on inputs that the original accepts");
        conclude(verifier, VERDICT_DIFFERENT, error.message);
        return TRIAL_DONE;
    }
    ValueDifferences outputs = pair_compare_outputs(pair, expected, actual, arena);
    Trial trial = TRIAL_DONE;
    LIST_EACH (row, &outputs)
        trial = row->difference.not_finite ? TRIAL_UNCLEAR : trial;
    if (is_extreme && trial == TRIAL_UNCLEAR)
        return trial;
    Excuse excuse = first_fault(&outputs) ? find_excuse(verifier, inputs, expected, &outputs, arena)
                                          : EXCUSE_NONE;
    if (excuse == EXCUSE_NOISE) {
        reject(verifier, "a rounding error in the original's inputs changes its results as much");
        return TRIAL_UNCLEAR;
    }
    count_run(verifier, &outputs, excuse == EXCUSE_ROUNDING);
    if (runs == 0 && verifier->options->per_node && !verifier->result->nodes.count) {
        Recheck recheck = recheck_values(pair, inputs, false, arena);
        keep_nodes(verifier, &recheck.nodes);
    }
    return trial;
}

/* Which inputs that have a fallback are drawn all the same. */
typedef enum Overriding { OVERRIDE_NONE, OVERRIDE_REALS, OVERRIDE_ALL } Overriding;

static bool is_drawn(const Verifier *verifier, int position, Overriding overriding) {
    const Tensor *fallback = verifier->pair.original->graph->inputs.items[position]->fallback;
    return !fallback || (verifier->is_shared[position] && overriding != OVERRIDE_NONE &&
                         (overriding == OVERRIDE_ALL || element_is(fallback->element, CLASS_REAL)));
}

static Trial try_draw(Verifier *verifier, const int64_t *sizes, Draw draw, Overriding overriding) {
    Arena *arena = arena_create(verifier->sizer.arena);
    const Graph *graph = verifier->sizer.probe->graph;
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, graph->inputs.count);
    Error error = {0};
    draw.random.state = verifier->pair.executor->seed + (uint64_t)verifier->draws++;
    sizer_apply(&verifier->sizer, sizes);
    for (int position = 0; position < graph->inputs.count && !error.failed; position++)
        if (is_drawn(verifier, position, overriding))
            inputs[position] = draw_input(graph->inputs.items[position], &draw, arena, &error);
    Trial trial = error.failed ? reject(verifier, error.message)
                               : compare_on(verifier, inputs, draw.is_extreme, arena);
    if (verifier->result->verdict == VERDICT_DIFFERENT)
        verifier->result->sizes = sizer_text(&verifier->sizer, sizes, verifier->arena);
    arena_destroy(arena);
    return trial;
}

static bool has_input_of(const Graph *graph, unsigned classes) {
    LIST_EACH (input, &graph->inputs)
        if (element_is((*input)->type.element, classes))
            return true;
    return false;
}

/* Returns whether the original accepted any style. */
static bool try_styles(Verifier *verifier, const int64_t *sizes, int round, Overriding overriding) {
    int count = has_input_of(verifier->pair.original->graph, CLASS_INTEGER) ? COUNT_OF(styles) : 2;
    bool ran = false;
    for (int style = verifier->first_style; style < count && !is_over(verifier); style++) {
        Draw draw = styles[style];
        draw.round = round;
        bool is_first = verifier->result->runs == 0;
        Trial trial = try_draw(verifier, sizes, draw, overriding);
        if (trial != TRIAL_REJECTED && is_first)
            verifier->first_style = style;
        ran |= trial != TRIAL_REJECTED;
        if (trial == TRIAL_DONE || (ran && draw.amplitude == 0))
            break;
    }
    return ran;
}

static void try_overrides(Verifier *verifier, const int64_t *sizes) {
    bool any = false;
    for (int position = 0; position < verifier->pair.original->graph->inputs.count; position++)
        any |= is_drawn(verifier, position, OVERRIDE_ALL) !=
               is_drawn(verifier, position, OVERRIDE_NONE);
    if (any && !try_styles(verifier, sizes, 1, OVERRIDE_ALL))
        try_styles(verifier, sizes, 0, OVERRIDE_REALS);
}

/* Symbols that share a size have to, so they change together. */
static void try_each_size(Verifier *verifier, const int64_t *sizes, int64_t factor,
                          int64_t addend) {
    Sizer *sizer = &verifier->sizer;
    int64_t varied[MAX_VARIED_SIZES];
    int count = 0;
    for (int i = 0; i < sizer->symbols.count && count < MAX_VARIED_SIZES && !is_over(verifier);
         i++) {
        int earlier = 0;
        while (earlier < count && varied[earlier] != sizes[i])
            earlier++;
        if (earlier < count || sizer->symbols.items[i]->pinned >= 0)
            continue;
        varied[count++] = sizes[i];
        const int64_t *changed = sizer_vary(sizer, sizes, sizes[i], sizes[i] * factor + addend);
        if (changed)
            try_styles(verifier, changed, count % 2, OVERRIDE_NONE);
    }
}

/* How many more runs the spare work pays for, with the probe's sizes. */
static int64_t affordable_runs(const Sizer *sizer) {
    Arena *scratch = arena_create(sizer->arena);
    int64_t total = WORK_PER_NODE;
    GRAPH_EACH_NODE (node, sizer->probe->graph) {
        Cost cost = node_cost(node, scratch);
        int64_t work = integer_add(integer_multiply(cost.bytes, WORK_PER_BYTE), cost.multiply_adds);
        const Value *input = node_input(node, 0);
        if (input && input->type.element != ELEMENT_FLOAT &&
            (cost.multiply_adds || (node->op && node->op->expand)))
            work = integer_multiply(work, UNTUNED_SLOWDOWN);
        total = integer_add(total, integer_add(work, cost.nodes * WORK_PER_NODE));
    }
    arena_destroy(scratch);
    return SPARE_WORK / total;
}

static void verify_drawn(Verifier *verifier) {
    const Graph *graph = verifier->pair.original->graph;
    const int64_t *sizes = sizer_find(&verifier->sizer);
    try_styles(verifier, sizes, 0, OVERRIDE_NONE);
    int64_t spare = affordable_runs(&verifier->sizer);
    int64_t rounds = integer_clamp(1 + spare, 1 + has_input_of(graph, CLASS_BOOL), MAX_ROUNDS);
    for (int round = 1; round < rounds && !is_over(verifier); round++) {
        Draw extreme = extreme_style;
        extreme.round = round;
        if (round % 2 == 0 || try_draw(verifier, sizes, extreme, OVERRIDE_NONE) != TRIAL_DONE)
            try_styles(verifier, sizes, round, OVERRIDE_NONE);
    }
    try_overrides(verifier, sizes);
    try_each_size(verifier, sizes, 0, 1);
    try_each_size(verifier, sizes, 0, 0);
    if (spare >= (int64_t)GROWTH * GROWTH * verifier->sizer.symbols.count)
        try_each_size(verifier, sizes, GROWTH, 1);
}

/* Where the other model takes only one size, the original is run on that. */
static void start_sizer(Verifier *verifier, Arena *scratch) {
    const Pair *pair = &verifier->pair;
    int count = pair->original->graph->inputs.count;
    verifier->sizer =
        sizer_create(pair->original, ARENA_ARRAY(scratch, const Tensor *, count), scratch);
    verifier->is_shared = ARENA_ARRAY(scratch, bool, count);
    for (int position = 0; position < pair->other->graph->inputs.count; position++) {
        const Type *type = &pair->other->graph->inputs.items[position]->type;
        int source = pair->input_sources[position];
        if (source >= 0)
            verifier->is_shared[source] = true;
        if (source >= 0 && type_is_ranked(type))
            sizer_pin(&verifier->sizer, source, &type->shape);
    }
}

static bool verify_given(Verifier *verifier, Arena *scratch, Error *error) {
    const Model *model = verifier->pair.original;
    const Tensor **inputs =
        ARENA_COPY(scratch, const Tensor *, verifier->options->inputs, model->graph->inputs.count);
    return inputs_complete(model, inputs, verifier->pair.executor->seed, scratch, error) &&
           (compare_on(verifier, inputs, false, scratch) != TRIAL_REJECTED ||
            error_set(error, "%s", verifier->refusal));
}

static bool has_given_inputs(const Verifier *verifier) {
    const Tensor *const *inputs = verifier->options->inputs;
    for (int position = 0; inputs && position < verifier->pair.original->graph->inputs.count;
         position++)
        if (inputs[position])
            return true;
    return false;
}

/* Concludes, and returns false, if the models cannot be run side by side. */
static bool prepare(Verifier *verifier, Arena *scratch) {
    Pair *pair = &verifier->pair;
    Attempts *attempts = &verifier->attempts;
    Error error = {0};
    Verdict verdict = VERDICT_NOT_VERIFIED;
    if (!pair_match(pair, scratch, &error))
        verdict = VERDICT_DIFFERENT;
    else if (model_check_runnable(pair->original, &error) &&
             model_check_runnable(pair->other, &error))
        pair->prepared_original = attempt_prepare(attempts, pair->original, scratch, &error);
    if (pair->prepared_original) {
        pair->prepared_other = attempt_prepare(attempts, pair->other, scratch, &error);
        verdict = attempts->is_over_budget ? VERDICT_NOT_VERIFIED : VERDICT_DIFFERENT;
    }
    if (!pair->prepared_other)
        conclude(verifier, verdict, error.message);
    return pair->prepared_other;
}

static void conclude_runs(const Verifier *verifier) {
    if (verifier->result->runs == 0)
        conclude(verifier, VERDICT_NOT_VERIFIED,
                 string_format(verifier->arena, "none of the inputs tried allows a comparison: %s",
                               verifier->refusal ? verifier->refusal : "interrupted"));
    else if (verifier->elements && verifier->not_numbers == verifier->elements)
        conclude(verifier, VERDICT_NOT_VERIFIED,
                 "the original gives only NaNs on the inputs tried");
    else
        conclude(verifier, VERDICT_SAME, NULL);
}

static void locate_difference(Verification *result, Arena *arena) {
    Text text = {.arena = arena};
    text_append(&text, result->reason);
    if (result->first_node)
        text_format(&text, "\n  the first to differ is %s", result->first_node);
    if (result->sizes[0])
        text_format(&text, "\n  with the sizes %s", result->sizes);
    result->reason = text_string(&text);
}

bool verify_models(const Model *original, const Model *other, const VerifyOptions *options,
                   const Executor *executor, Verification *verification, Arena *arena,
                   Error *error) {
    *verification = (Verification){.sizes = ""};
    Verifier verifier = {{original, other, .tolerance = options->tolerance, .executor = executor},
                         options,
                         .result = verification,
                         .arena = arena};
    verifier.attempts = (Attempts){executor, .is_bounded = !has_given_inputs(&verifier)};
    Arena *scratch = arena_create(arena);
    bool done = true;
    if (prepare(&verifier, scratch)) {
        if (has_given_inputs(&verifier)) {
            done = verify_given(&verifier, scratch, error);
        } else {
            start_sizer(&verifier, scratch);
            verify_drawn(&verifier);
        }
        if (verification->verdict == VERDICT_DIFFERENT)
            locate_difference(verification, arena);
        else
            conclude_runs(&verifier);
    }
    arena_destroy(scratch);
    return done && monitor_continue(executor->monitor, error);
}
