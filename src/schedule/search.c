#include "schedule/search.h"

#include "base/integer.h"
#include "base/thread_pool.h"
#include "schedule/moves.h"
#include "schedule/seed.h"
#include "schedule/simulator.h"

#include <math.h>
#include <string.h>

/* Effort is counted in the layers that are planned, and the tasks, reads and copies that are
 * simulated. */
enum {
    PLANS_PER_LAYER = 30,
    FEWEST_PLANS = 700,
    MOST_EFFORT = 100000000,
    CHAIN_COUNT = 4, /* but with a time budget, one for each thread if that is more */
    ROUND_EFFORT = 400000,
    ROUND_MOVES = 12,
    ROUNDS_PER_WEIGHING = 3,
};

/* The last of the effort goes to the two ends of the front. */
static const double FRONT_FROM = 0.88;

static const double TILE_PENALTY = 0.005;

typedef struct Worker {
    Arena *arena;
    Catalog *catalog;
    Simulator *simulator;
    bool lacks_memory;
} Worker;

typedef struct Chain {
    struct Searcher *searcher;
    Worker *worker;
    int number;
    Random random;
    Point current;
    LayerPlan *trial;
    double emphasis;
    Front front;
    int64_t effort, plan_count, try_count;
    Error error;
} Chain;

typedef struct Searcher {
    const Problem *problem;
    size_t plan_size;
    Worker *workers;
    Chain *chains;
    int chain_count;
    bool (*work)(void *chain);
    LayerPlan *seeds[SEED_COUNT];
    double *burdens;
    Point shared; /* where every chain began this round */
    double temperature;
    Front *front;
} Searcher;

/* Of two plans that are nearly as good, the one with fewer tiles is quicker to improve on. */
static double badness(const Chain *chain, const Point *point) {
    int64_t tiles = 1;
    for (int layer = 0; layer < chain->searcher->problem->layer_count; layer++)
        tiles +=
            cuts_count(point->plan[layer].cuts.steps) * cuts_count(point->plan[layer].cuts.splits);
    return chain->emphasis * log(point->score.cycles + 1) +
           (1 - chain->emphasis) * log(point->score.energy + 1) + TILE_PENALTY * log((double)tiles);
}

static bool simulate(Chain *chain, const LayerPlan *plan, Score *score, Error *error) {
    Simulator *simulator = chain->worker->simulator;
    catalog_trim(chain->worker->catalog);
    if (!simulator_run(simulator, plan, score, NULL, error))
        return false;
    const Agenda *agenda = simulator_agenda(simulator);
    chain->effort += agenda->tasks.count + agenda->reads.count + agenda->copies.count;
    chain->plan_count++;
    if (!front_covers(chain->searcher->front, *score))
        front_offer(&chain->front, *score, plan);
    return true;
}

static bool start_chain(void *argument) {
    Chain *chain = argument;
    Arena *scratch = arena_create(chain->worker->arena);
    bool is_built = seed_build(chain->worker->catalog, chain->number, chain->current.plan, scratch,
                               &chain->error);
    arena_destroy(scratch);
    if (!is_built || !simulate(chain, chain->current.plan, &chain->current.score, &chain->error))
        chain->current.score = (Score){INFINITY, INFINITY};
    return true;
}

/* Takes the trial plan if it is less than `tolerance` worse. */
static void try_plan(Chain *chain, double tolerance) {
    Point trial = {.plan = chain->trial};
    chain->try_count++;
    chain->effort += chain->searcher->problem->layer_count;
    if (!memcmp(trial.plan, chain->current.plan, chain->searcher->plan_size) ||
        !simulate(chain, trial.plan, &trial.score, NULL) ||
        badness(chain, &trial) > badness(chain, &chain->current) + tolerance)
        return;
    chain->trial = chain->current.plan;
    chain->current = trial;
}

static bool anneal(void *argument) {
    Chain *chain = argument;
    const Searcher *searcher = chain->searcher;
    int64_t until = chain->effort + ROUND_EFFORT;

    for (int move = 0; move < ROUND_MOVES && chain->effort < until; move++) {
        memcpy(chain->trial, chain->current.plan, searcher->plan_size);
        moves_apply(searcher->problem, chain->current.plan, chain->trial,
                    &(MoveHints){searcher->burdens, searcher->seeds, SEED_COUNT}, &chain->random);
        try_plan(chain, -searcher->temperature * log(1 - random_uniform(&chain->random)));
    }
    return true;
}

static void run_chain(void *job, int64_t task, int thread) {
    Searcher *searcher = job;
    Chain *chain = &searcher->chains[task];
    chain->worker = &searcher->workers[thread];
    /* A worker that ran out of memory may have left its catalog half changed. */
    Worker *worker = chain->worker;
    worker->lacks_memory = worker->lacks_memory || !arena_guard(searcher->work, chain, &(Error){0});
}

static void run_chains(Searcher *searcher, ThreadPool *pool, int count) {
    thread_pool_run(pool, count, run_chain, searcher);
    for (int thread = 0; thread < thread_pool_size(pool); thread++)
        if (searcher->workers[thread].lacks_memory)
            arena_out_of_memory();
}

static void copy_point(const Searcher *searcher, Point *to, const Point *from) {
    to->score = from->score;
    memmove(to->plan, from->plan, searcher->plan_size);
}

static void collect_fronts(Searcher *searcher) {
    for (Chain *chain = searcher->chains; chain < searcher->chains + searcher->chain_count;
         chain++) {
        for (int point = 0; point < chain->front.count; point++)
            front_offer(searcher->front, chain->front.points[point].score,
                        chain->front.points[point].plan);
        chain->front.count = 0;
    }
}

static void restart_chains(Searcher *searcher, const Point *point) {
    copy_point(searcher, &searcher->shared, point);
    for (int chain = 0; chain < searcher->chain_count; chain++)
        copy_point(searcher, &searcher->chains[chain].current, &searcher->shared);
}

/* The best chain takes over the changes of each other that gained, where they help it too. */
static void pool_gains(Searcher *searcher) {
    Chain *best = searcher->chains;
    Chain *end = searcher->chains + searcher->chain_count;

    for (Chain *chain = best; chain < end; chain++)
        best = badness(chain, &chain->current) < badness(best, &best->current) ? chain : best;
    best->worker = searcher->workers;
    for (const Chain *chain = searcher->chains; chain < end; chain++) {
        if (chain == best || badness(chain, &chain->current) >= badness(chain, &searcher->shared))
            continue;
        for (int layer = 0; layer < searcher->problem->layer_count; layer++) {
            bool is_changed = memcmp(&chain->current.plan[layer], &searcher->shared.plan[layer],
                                     sizeof(LayerPlan)) != 0;
            best->trial[layer] = (is_changed ? chain : best)->current.plan[layer];
        }
        problem_conform(searcher->problem, best->trial);
        try_plan(best, 0);
    }
    restart_chains(searcher, &best->current);
}

static Searcher searcher_create(const Problem *problem, const SearchOptions *options,
                                int thread_count, Front *front, Arena *arena) {
    int count = problem->layer_count;
    Searcher searcher = {problem,
                         sizeof(LayerPlan) * (size_t)count,
                         .workers = ARENA_ARRAY(arena, Worker, thread_count),
                         .chain_count = (int)integer_max(SEED_COUNT, thread_count),
                         .burdens = ARENA_ARRAY(arena, double, count),
                         .shared.plan = ARENA_ARRAY(arena, LayerPlan, count),
                         .front = front};
    for (Worker *worker = searcher.workers; worker < searcher.workers + thread_count; worker++) {
        worker->arena = arena_create(arena);
        worker->catalog = catalog_create(problem, worker->arena);
        worker->simulator = simulator_create(worker->catalog, worker->arena);
    }
    searcher.chains = ARENA_ARRAY(arena, Chain, searcher.chain_count);
    Random seeder = {options->seed};
    for (int number = 0; number < searcher.chain_count; number++)
        searcher.chains[number] =
            (Chain){.number = number,
                    .random = {random_bits(&seeder)},
                    .current.plan = ARENA_ARRAY(arena, LayerPlan, count),
                    .trial = ARENA_ARRAY(arena, LayerPlan, count),
                    .emphasis = objective_emphasis(problem->objective),
                    .front = {arena_create(arena), count, .objective = problem->objective}};
    return searcher;
}

/* A seed that fails is passed over, unless all do. */
static bool plant_seeds(Searcher *searcher, ThreadPool *pool, int count, Arena *arena,
                        Error *error) {
    searcher->work = start_chain;
    run_chains(searcher, pool, count);
    collect_fronts(searcher);
    if (!searcher->front->count)
        return error_set(error, "%s", searcher->chains->error.message);
    for (int seed = 0; seed < count; seed++) {
        Chain *chain = &searcher->chains[seed];
        const LayerPlan *plan =
            chain->error.failed ? front_best(searcher->front)->plan : chain->current.plan;
        searcher->seeds[seed] = ARENA_COPY(arena, LayerPlan, plan, searcher->problem->layer_count);
        chain->error = (Error){0};
    }
    restart_chains(searcher, front_best(searcher->front));
    return true;
}

/* From 0 to 1. */
static double progress_of(const Searcher *searcher, const SearchOptions *options, double elapsed) {
    if (options->seconds >= 0)
        return elapsed < options->seconds ? elapsed / options->seconds : 1;
    double effort = 0;
    double tries = 0;
    for (int chain = 0; chain < searcher->chain_count; chain++) {
        effort += (double)searcher->chains[chain].effort;
        tries += (double)searcher->chains[chain].try_count;
    }
    double plans = FEWEST_PLANS + (double)searcher->problem->layer_count * PLANS_PER_LAYER;
    return fmin(fmax(effort / MOST_EFFORT, tries / plans), 1);
}

/* Finds which layers the shared plan spends most on. */
static void weigh_layers(Searcher *searcher) {
    Simulator *simulator = searcher->workers->simulator;
    double emphasis = objective_emphasis(searcher->problem->objective);
    Score total;
    simulator_run(simulator, searcher->shared.plan, &total, NULL, NULL);
    for (int layer = 0; layer < searcher->problem->layer_count; layer++) {
        Score own = simulator_layer_scores(simulator)[layer];
        searcher->burdens[layer] =
            emphasis * own.cycles / total.cycles + (1 - emphasis) * own.energy / (total.energy + 1);
    }
}

static void turn_to_ends(Searcher *searcher) {
    static const double emphases[] = {0.98, 0.02, 0.8, 0.2};
    restart_chains(searcher, front_best(searcher->front));
    for (int chain = 0; chain < searcher->chain_count; chain++)
        searcher->chains[chain].emphasis = emphases[chain % COUNT_OF(emphases)];
}

static void improve(Searcher *searcher, ThreadPool *pool, const SearchOptions *options,
                    double start, SearchResult *result) {
    bool is_at_ends = false;
    searcher->work = anneal;
    searcher->chain_count = (int)integer_max(CHAIN_COUNT, thread_pool_size(pool));
    for (int round = 0;; round++) {
        double progress = progress_of(searcher, options, clock_seconds() - start);
        monitor_progress(options->monitor, "searching", progress);
        result->was_interrupted = !monitor_continue(options->monitor, &(Error){0});
        if (progress >= 1 || result->was_interrupted)
            return;
        if (progress >= FRONT_FROM && !is_at_ends)
            turn_to_ends(searcher);
        is_at_ends = progress >= FRONT_FROM;
        searcher->temperature = 0.05 / (searcher->problem->layer_count + 4) *
                                pow(fmax(1 - progress / FRONT_FROM, 0), 2);
        if (round % ROUNDS_PER_WEIGHING == 0)
            weigh_layers(searcher);
        run_chains(searcher, pool, searcher->chain_count);
        if (!is_at_ends)
            pool_gains(searcher);
        collect_fronts(searcher);
    }
}

bool search_run(const Problem *problem, const SearchOptions *options, SearchResult *result,
                Arena *arena, Error *error) {
    double start = clock_seconds();
    bool has_choice = false;
    for (int layer = 0; layer < problem->layer_count; layer++)
        has_choice |= rules_leave_choice(problem->layers[layer].rules);
    int threads = options->threads ? options->threads : thread_pool_default_size();
    Arena *pool_arena = arena_create(arena);
    ThreadPool *pool = thread_pool_create(
        options->seconds < 0 ? (int)integer_min(threads, CHAIN_COUNT) : threads, pool_arena);
    *result =
        (SearchResult){.front = {arena, problem->layer_count, .objective = problem->objective}};
    Searcher searcher =
        searcher_create(problem, options, thread_pool_size(pool), &result->front, arena);

    for (int chain = 0; chain < searcher.chain_count; chain++)
        searcher.chains[chain].searcher = &searcher;
    monitor_progress(options->monitor, "searching", 0);
    bool is_done = plant_seeds(&searcher, pool, has_choice ? SEED_COUNT : 1, arena, error);
    if (is_done && has_choice)
        improve(&searcher, pool, options, start, result);
    for (int chain = 0; chain < SEED_COUNT || chain < searcher.chain_count; chain++)
        result->plan_count += searcher.chains[chain].plan_count;
    arena_destroy(pool_arena);
    return is_done;
}
