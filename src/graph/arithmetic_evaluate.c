/* Evaluation from a map and formulas. A reduction is two passes: one over all points gathers the
 * totals, and one over the output finishes them. An element-wise operator is only the second. */
#include "graph/arithmetic.h"

#include "base/integer.h"
#include "formula/block.h"
#include "graph/evaluation.h"
#include "graph/numbers.h"
#include "graph/product.h"
#include "index/linear.h"
#include "index/walk.h"

#include <math.h>
#include <string.h>

enum { RUNS_BETWEEN_POLLS = 4096 };

/* What starting a run costs, and a point whose position is not linear, in strided loads. */
enum { RUN_COST = 32, LISTED_COST = 16 };

typedef struct Task {
    Evaluation *evaluation;
    const Tensor **inputs;
    int input_count;
    Tensor *output;
    const IndexMap *map;
    NodeFormulas formulas;
    NumberKind kind;
    Number *totals;  /* of a reduction, for each output element */
    int64_t *counts; /* the same, if its finish needs them */
    int64_t runs;
} Task;

/* A formula and the walk over the accesses that it reads. */
typedef struct Pass {
    const Formula *formula;
    Block *blocks;
    IndexMap map;
    const Walk *walk;
    int read_count; /* after these accesses comes the INPUT_ZERO one, if there is one */
    Block **targets;
    Track *tracks;
    Block *offsets;
} Pass;

/* The points of a run that lie in every domain: those from `begin` on, or else those listed. */
typedef struct Points {
    int64_t begin;
    int count;
    bool is_listed;
    int listed[BLOCK_SIZE];
} Points;

static bool is_strided(const Access *access, int loop) {
    for (int axis = 0; axis < access->shape.rank; axis++)
        if (dim_loops(access->index[axis]) >> loop & 1)
            return shape_product(&access->shape, axis + 1, access->shape.rank).constant > 1;
    return false;
}

static uint64_t nonlinear_loops(const IndexMap *map) {
    uint64_t loops = 0;
    LIST_EACH (access, &map->accesses) {
        Linear linear;
        index_linear_form(access_position(*access), &linear);
        loops |= dim_loops(linear.rest);
    }
    return loops;
}

/* The loops in their own order, but with the one whose runs cost least per point last. */
static void order_loops(const IndexMap *map, int *order) {
    int best = 0;
    double lowest_cost = INFINITY;
    uint64_t listed = nonlinear_loops(map);
    for (int loop = 0; loop < map->loops.count; loop++) {
        double cost = RUN_COST / ((double)map->loops.items[loop].extent.constant + 1);
        cost += listed >> loop & 1 ? LISTED_COST : 0;
        LIST_EACH (access, &map->accesses)
            cost += is_strided(*access, loop);
        if (cost <= lowest_cost) {
            lowest_cost = cost;
            best = loop;
        }
    }
    for (int place = 0; place < map->loops.count; place++)
        order[place] = place == map->loops.count - 1 ? best : place + (place >= best);
}

static Pass pass_create(const Task *task, const Formula *formula, bool reduces) {
    Arena *arena = task->evaluation->scratch;
    Pass pass = {.formula = formula,
                 .blocks = formula_blocks(formula, task->kind, arena),
                 .map = *task->map};
    pass.map.loops.count = reduces ? pass.map.loops.count : pass.map.rank;
    memset(&pass.map.accesses, 0, sizeof pass.map.accesses);
    pass.targets = ARENA_ARRAY(arena, Block *, task->map->accesses.count);
    int input_count = task->totals && !reduces ? FINISH_TOTAL : task->input_count;
    Block **blocks = ARENA_ARRAY(arena, Block *, input_count);
    LIST_EACH (step, &formula->steps)
        if (step->opcode == FORMULA_INPUT && step->input < input_count)
            blocks[step->input] = &pass.blocks[step - formula->steps.items];
    LIST_EACH (access, &task->map->accesses) {
        int input = (*access)->input;
        if (input == INPUT_ZERO || input >= input_count || !blocks[input])
            continue;
        pass.targets[pass.read_count++] = blocks[input];
        LIST_PUSH(arena, &pass.map.accesses, *access);
    }
    const Access *counted = reduces ? index_map_find_access(task->map, INPUT_ZERO) : NULL;
    if (counted)
        LIST_PUSH(arena, &pass.map.accesses, (Access *)counted);
    pass.tracks = ARENA_ARRAY(arena, Track, pass.map.accesses.count);
    pass.offsets = arena_reserve(arena, (size_t)pass.map.accesses.count, sizeof(Block));
    int order[MAX_LOOPS];
    if (reduces)
        order_loops(&pass.map, order);
    pass.walk = walk_create(&pass.map, reduces ? order : NULL, arena);
    return pass;
}

/* Follows the accesses in [first, last) along the run. */
static void find_points(const Pass *pass, const Run *run, int first, int last, Points *points) {
    int64_t begin = 0, end = run->count;
    points->is_listed = false;
    for (int access = first; access < last; access++) {
        Track track = pass->tracks[access] = run_track(run, access, pass->offsets[access].integers);
        points->is_listed |= track.offsets != NULL;
        begin = track.offsets ? begin : integer_max(begin, track.begin);
        end = track.offsets ? end : integer_min(end, track.end);
    }
    points->begin = begin;
    points->count = points->is_listed ? 0 : (int)integer_max(end - begin, 0);
    for (int64_t k = begin; points->is_listed && k < end; k++) {
        bool inside = true;
        for (int access = first; access < last; access++)
            inside &= track_position(&pass->tracks[access], k) >= 0;
        points->listed[points->count] = (int)k;
        points->count += inside;
    }
}

static int64_t point_position(const Points *points, const Track *track, int i) {
    return track_position(track, points->is_listed ? points->listed[i] : points->begin + i);
}

/* Computes the formula at the run's points. */
static bool pass_run(Task *task, const Pass *pass, const Run *run, Points *points) {
    if (++task->runs % RUNS_BETWEEN_POLLS == 0 && !evaluation_continue(task->evaluation))
        return false;
    find_points(pass, run, 0, pass->read_count, points);
    for (int access = 0; access < pass->read_count && points->count; access++) {
        const Tensor *tensor = task->inputs[pass->map.accesses.items[access]->input];
        const Track *track = &pass->tracks[access];
        if (!points->is_listed)
            tensor_load_numbers(tensor, task->kind, point_position(points, track, 0), track->step,
                                points->count, pass->targets[access]->numbers);
        for (int i = 0; points->is_listed && i < points->count; i++)
            tensor_load_numbers(tensor, task->kind, point_position(points, track, i), 0, 1,
                                pass->targets[access]->numbers + i);
    }
    return formula_run(pass->formula, task->kind, pass->blocks, points->count) ||
           evaluation_fail(task->evaluation, "an integer is divided by zero");
}

/* The total of no terms. */
static Number identity(const Task *task) {
    FormulaOpcode reducer = task->formulas.reducer;
    ElementType element = task->output->element;
    bool is_real = task->kind == NUMBERS_REAL;
    if (reducer == FORMULA_MAX)
        return is_real ? (Number){.real = -INFINITY} : (Number){.integer = element_lowest(element)};
    if (reducer == FORMULA_MIN && task->kind == NUMBERS_UNSIGNED)
        return (Number){.integer = -1};
    if (reducer == FORMULA_MIN)
        return is_real ? (Number){.real = INFINITY} : (Number){.integer = element_highest(element)};
    int unit = reducer == FORMULA_MULTIPLY;
    return is_real ? (Number){.real = unit} : (Number){.integer = unit};
}

static void add_terms(Task *task, const Points *points, const Track *output, const Block *terms) {
    FormulaOpcode reducer = task->formulas.reducer;
    if (!points->is_listed || output->step == 0) {
        if (points->count)
            numbers_reduce(reducer, task->kind, task->totals + point_position(points, output, 0),
                           output->step, terms->numbers, points->count);
        return;
    }
    for (int i = 0; i < points->count; i++)
        numbers_reduce(reducer, task->kind, task->totals + point_position(points, output, i), 0,
                       terms->numbers + i, 1);
}

/* Whether the terms are the products of the first two accesses, and are only added up. */
static bool sums_products(const Task *task) {
    const Formula *term = &task->formulas.formula;
    Access *const *accesses = task->map->accesses.items;
    return task->formulas.reducer == FORMULA_ADD && !task->counts && term->steps.count == 3 &&
           term->steps.items[term->result].opcode == FORMULA_MULTIPLY &&
           formula_find_input(term, 0) >= 0 && formula_find_input(term, 1) >= 0 &&
           accesses[0]->input == 0 && accesses[1]->input == 1;
}

static bool gather_totals(Task *task) {
    Arena *arena = task->evaluation->scratch;
    int64_t size = tensor_count(task->output);
    Number start = identity(task);
    task->totals = arena_reserve(arena, (size_t)size, sizeof(Number));
    for (int64_t i = 0; i < size; i++)
        task->totals[i] = start;
    if (formula_find_input(&task->formulas.finish, FINISH_COUNT) >= 0)
        task->counts = ARENA_ARRAY(arena, int64_t, (size_t)size);

    if (index_map_work(task->map).constant > MAX_SUMMED_TERMS)
        return evaluation_fail(task->evaluation, "the work is past the limit of 2^48 terms");
    if (sums_products(task) && product_fits(task->map))
        return product_add(task->evaluation, task->map, task->inputs, task->kind, task->totals);
    Pass pass = pass_create(task, &task->formulas.formula, true);
    Points points;
    for (Run run = walk_start(pass.walk, 0, pass.walk->point_count, BLOCK_SIZE); walk_next(&run);) {
        if (!pass_run(task, &pass, &run, &points))
            return false;
        Track output = run_output(&run);
        add_terms(task, &points, &output, &pass.blocks[pass.formula->result]);
        if (pass.map.accesses.count > pass.read_count)
            find_points(&pass, &run, pass.read_count, pass.read_count + 1, &points);
        for (int i = 0; task->counts && i < points.count; i++)
            task->counts[point_position(&points, &output, i)]++;
    }
    return true;
}

static void load_totals(const Task *task, const Pass *pass, const Run *run) {
    int total = formula_find_input(pass->formula, FINISH_TOTAL);
    int count = formula_find_input(pass->formula, FINISH_COUNT);
    memcpy(&pass->blocks[total], task->totals + run->first, (size_t)run->count * sizeof(Number));
    for (int i = 0; count >= 0 && i < run->count; i++) {
        int64_t terms = task->counts[run->first + i];
        pass->blocks[count].numbers[i] = task->kind == NUMBERS_REAL
                                             ? (Number){.real = (double)terms}
                                             : (Number){.integer = terms};
    }
}

static bool fill_output(Task *task, const Formula *formula) {
    Pass pass = pass_create(task, formula, false);
    const Block *result = &pass.blocks[formula->result];
    Points points;
    for (Run run = walk_start(pass.walk, 0, pass.walk->point_count, BLOCK_SIZE); walk_next(&run);) {
        if (task->totals)
            load_totals(task, &pass, &run);
        if (!pass_run(task, &pass, &run, &points))
            return false;
        tensor_store_numbers(task->output, task->kind, run.first, run.count, result->numbers);
    }
    return true;
}

/* Integers stay exact unless a real comes into it. */
static NumberKind choose_kind(const Task *task) {
    NumberKind kind = NUMBERS_SIGNED;
    LIST_EACH (access, &task->map->accesses) {
        if ((*access)->input == INPUT_ZERO)
            continue;
        ElementType element = task->inputs[(*access)->input]->element;
        if (element_is(element, CLASS_REAL))
            return NUMBERS_REAL;
        kind = element == ELEMENT_UINT64 ? NUMBERS_UNSIGNED : kind;
    }
    bool is_integral =
        formula_is_integral(&task->formulas.formula) && formula_is_integral(&task->formulas.finish);
    return is_integral ? kind : NUMBERS_REAL;
}

/* Strings are only compared and selected, so numbers stand in for them: equal for equal ones. */
typedef struct Dictionary {
    Table numbers;
    LIST(Bytes) strings;
} Dictionary;

static Tensor *number_strings(Dictionary *dictionary, const Tensor *strings, Arena *arena) {
    Tensor *numbers = tensor_reserve(arena, ELEMENT_INT64, strings->dims, strings->rank);
    for (int64_t i = 0; i < tensor_count(strings); i++) {
        Bytes string = ((const Bytes *)strings->data)[i];
        int64_t *number = (int64_t *)numbers->data + i;
        void **first = table_slot(&dictionary->numbers,
                                  string.size ? (const void *)string.data : "", string.size);
        *number = *first ? *(int64_t *)*first : dictionary->strings.count;
        if (!*first) {
            *first = number;
            LIST_PUSH(arena, &dictionary->strings, string);
        }
    }
    return numbers;
}

bool arithmetic_evaluate(Evaluation *evaluation, const Node *node) {
    Arena *arena = evaluation->scratch;
    Tensor *output = evaluation->outputs[0];
    if (output && tensor_count(output) == 0)
        return true;
    Task task = {.evaluation = evaluation,
                 .output = output,
                 .input_count = node->input_count,
                 .map = node_index_map(node, 0, arena),
                 .inputs = ARENA_ARRAY(arena, const Tensor *, node->input_count)};
    if (!output || !task.map || !node_formulas(node, &task.formulas, arena))
        return evaluation_fail(evaluation, "this use of %s is not supported", node->op_type);

    Dictionary dictionary = {.numbers = {.arena = arena}};
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = node_tensor(node, i);
        bool has_strings = input && input->element == ELEMENT_STRING;
        task.inputs[i] = has_strings ? number_strings(&dictionary, input, arena) : input;
    }
    if (output->element == ELEMENT_STRING)
        task.output = tensor_reserve(arena, ELEMENT_INT64, output->dims, output->rank);
    task.kind = choose_kind(&task);

    bool done = node_has_kind(node, OPERATOR_REDUCTION)
                    ? gather_totals(&task) && fill_output(&task, &task.formulas.finish)
                    : fill_output(&task, &task.formulas.formula);
    for (int64_t i = 0;
         done && dictionary.strings.items && task.output != output && i < tensor_count(output); i++)
        ((Bytes *)output->data)[i] = dictionary.strings.items[tensor_integer(task.output, i)];
    return done;
}
