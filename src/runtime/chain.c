/* Which steps to chain, and in bands of what height. Costs are in bytes that travel between a
 * core's own cache and the next level, or what could travel in the same time. */
#include "runtime/chain.h"

#include "base/integer.h"

#include <math.h>

static const double BYTES_PER_OPERATION = 0.15, CALL_COST = 10e3, BARRIER_COST = 60e3;
/* What each call of a kernel wastes: rows of its last tile, or whole tiles of Winograd's. */
static const double WASTED_ROWS = 4, WASTED_TILES = 3;

/* The shares of the cache from which data that is written once, or used in each band, leaves it. */
static const double EVICTED_FROM = 0.15, SPILLED_FROM = 0.4;

enum { MOST_BANDS = 1 << 16 }; /* as each is listed in the plan */

typedef struct Machine {
    double cache_size;
    int threads;
} Machine;

static const Buffer *result_of(const Step *step) {
    return step->operands.items[step->written].buffer;
}

/* Whether the operand takes the source's result row for row, or line for line through a window. */
static bool follows_rows(const Step *step, int position, const Link *source) {
    const Lines *lines = position == 0 ? step->lines : NULL;
    int64_t rows = lines ? lines->images * lines->axis.input * lines->input_width : step->rows;
    return position != step->written && rows == source->step->rows &&
           step->operands.items[position].row_stride == source->row_size;
}

/* Whether the step's result is its own, and dense. */
static bool may_be_inside(const Step *step, int number) {
    const Operand *result = &step->operands.items[step->written];
    return result->buffer->kind == BUFFER_WORKING && result->buffer->first == number &&
           result->row_stride * step->rows == (int64_t)result->buffer->size;
}

static bool add_link(Chain *chain, const Step *step) {
    if (chain->count == MOST_LINKS || step->rows == 0 || step->operands.count > MOST_BAND_OPERANDS)
        return false;
    Link link = {step, .row_size = step->operands.items[step->written].row_stride};
    for (int i = 0; i < step->operands.count; i++) {
        int source = chain->count - 1;
        while (source >= 0 &&
               result_of(chain->links[source].step) != step->operands.items[i].buffer)
            source--;
        if (source >= 0 && !follows_rows(step, i, &chain->links[source]))
            return false;
        link.sources[i] = source;
    }
    chain->links[chain->count++] = link;
    return true;
}

/* Finds the images, and the unit of rows that begins a line in every window. */
static bool find_geometry(Chain *chain) {
    int64_t units[MOST_LINKS] = {0};
    chain->images = 0;
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        const Lines *lines = link->step->lines;
        units[i] = lines ? lines->width : 1;
        for (int k = 0; k < link->step->operands.count; k++) {
            int64_t unit = link->sources[k] < 0 ? 1 : units[link->sources[k]];
            int64_t given = !lines ? units[i] : k == 0 ? lines->input_width : lines->width;
            if (!lines && given == 1)
                units[i] = unit;
            else if (given % unit != 0)
                return false;
        }
        if (lines && chain->images && chain->images != lines->images)
            return false;
        chain->images = lines ? lines->images : chain->images;
    }
    chain->images = integer_max(chain->images, 1);
    chain->unit = units[chain->count - 1];
    for (int i = 0; i < chain->count; i++)
        chain->links[i].rows = chain->links[i].step->rows / chain->images;
    return true;
}

/* What a chain's choice of band depends on. */
typedef struct Totals {
    double results, halos, weights; /* bytes: inside it for each image, and kept between bands */
    double saved;
    double band_cost, task_cost; /* of one more band, and of starting in the middle of an image */
    int64_t granule;             /* of units, that whole tiles cover */
} Totals;

/* How much of this many bytes has left the cache by the time that they are read. */
static double share_lost(double size, double threshold, const Machine *machine) {
    return fmin(fmax(2 * (size / machine->cache_size - threshold), 0), 1);
}

static Totals add_up(const Chain *chain, const Machine *machine) {
    Totals totals = {.granule = 1};
    double upstream_cost = 0;
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        const Step *step = link->step;
        double size = (double)result_of(step)->size, cost = step->flops * BYTES_PER_OPERATION;
        if (i + 1 < chain->count) {
            totals.results += size / (double)chain->images;
            totals.saved += 2 * size * share_lost(size / machine->threads, EVICTED_FROM, machine) +
                            (machine->threads > 1) * BARRIER_COST;
        }
        totals.weights += step->weight_bytes;
        const Lines *lines = step->lines;
        int64_t granule = lines ? lines->granule : 1;
        double wasted = granule > 1 ? WASTED_TILES * (double)(granule * granule) : WASTED_ROWS;
        totals.band_cost += CALL_COST + cost * wasted / (double)step->rows;
        if (lines && link->sources[0] >= 0) {
            const ConvolutionAxis *axis = &lines->axis;
            double halo =
                (double)integer_max((axis->taps - 1) * axis->dilation + 1 - axis->stride, 0);
            totals.halos +=
                halo * (double)(lines->input_width * chain->links[link->sources[0]].row_size);
            totals.task_cost += upstream_cost * halo / (double)(axis->input * chain->images);
        }
        totals.granule = integer_max(totals.granule, granule);
        upstream_cost += cost + size;
    }
    totals.band_cost += totals.halos / 2;
    return totals;
}

/* Chooses the height of the bands, and returns what the chain then gains. */
static double choose_bands(Chain *chain, const Machine *machine) {
    Totals totals = add_up(chain, machine);
    int64_t units = chain->links[chain->count - 1].rows / chain->unit, all = units * chain->images;
    chain->tasks = machine->threads;
    int64_t each = integer_ceil_divide(all, chain->tasks), most = integer_min(units, each);
    double flops = 0, best = -INFINITY;
    for (int i = 0; i < chain->count; i++)
        flops += chain->links[i].step->flops;
    double uneven = flops * BYTES_PER_OPERATION * ((double)(each * chain->tasks) / (double)all - 1);
    double restarts = chain->images % chain->tasks ? chain->tasks * totals.task_cost / 2 : 0;
    for (int64_t height = totals.granule; height < 2 * most;
         height += integer_round_up(height / 3 + 1, totals.granule)) {
        int64_t bands = chain->tasks * integer_ceil_divide(each, integer_min(height, most));
        double held =
            totals.halos + totals.results * (double)integer_min(height, most) / (double)units;
        double spilled = share_lost(held + totals.weights, SPILLED_FROM, machine);
        double kept = 1 - share_lost(held, SPILLED_FROM, machine);
        double gain = totals.saved * kept - (double)bands * totals.band_cost - uneven - restarts -
                      (double)(bands - 1) * totals.weights * spilled;
        if (gain > best && bands <= MOST_BANDS) {
            best = gain;
            chain->band_rows = height * chain->unit;
        }
    }
    return best;
}

/* The best way to run the steps from one on. */
typedef struct Choice {
    double gain;
    Chain *chain; /* that begins at it, or NULL */
} Choice;

static void choose_from(const Plan *plan, int first, const Machine *machine, Choice *choices,
                        Arena *scratch) {
    choices[first] = (Choice){choices[first + 1].gain, NULL};
    Chain chain;
    chain.count = 0;
    int last_read = 0; /* of the results so far */
    for (int last = first; last < plan->steps.count; last++) {
        const Step *step = &plan->steps.items[last];
        if (!add_link(&chain, step))
            return;
        double gain = last > first && last_read <= last && find_geometry(&chain)
                          ? choose_bands(&chain, machine)
                          : 0;
        if (gain > 0 && gain + choices[last + 1].gain > choices[first].gain)
            choices[first] =
                (Choice){gain + choices[last + 1].gain, ARENA_COPY(scratch, Chain, &chain, 1)};
        if (!may_be_inside(step, last) || result_of(step)->last == last)
            return;
        last_read = result_of(step)->last > last_read ? result_of(step)->last : last_read;
    }
}

void plan_form_chains(Plan *plan, const Workers *workers, Arena *arena, Arena *scratch) {
    Machine machine = {(double)workers->cache_size, thread_pool_size(workers->pool)};
    plan_find_lifetimes(plan);
    Choice *choices = ARENA_ARRAY(scratch, Choice, plan->steps.count + 1);
    for (int first = plan->steps.count - 1; first >= 0; first--)
        choose_from(plan, first, &machine, choices, scratch);
    int kept = 0;
    for (int first = 0; first < plan->steps.count;) {
        const Chain *chain = choices[first].chain;
        plan->steps.items[kept++] =
            chain ? chain_schedule(chain, workers, arena) : plan->steps.items[first];
        first += chain ? chain->count : 1;
    }
    plan->steps.count = kept;
}
