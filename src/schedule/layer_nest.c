/* From a layer's index map to the loop nest that a core runs, with Stream's names for the loops. */
#include "schedule/workload.h"

#include "base/integer.h"
#include "base/text.h"
#include "index/linear.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Stream runs a Softmax as four layers; every operator that needs an axis whole is charged so. */
enum { STATISTICS_PASSES = 4 };

typedef struct Describer {
    Layer *layer;
    const IndexMap *map;
    uint64_t kinds[LOOP_DATA + 1]; /* the map's loops of each kind */
    const Access *accesses[2];     /* of the nest's inputs; NULL without a map */
    int input_count;               /* of those */
} Describer;

static Reading reading_of(const Describer *describer, int input) {
    const Work *output = describer->layer->output;
    Reading reading = {.input = input, .operand = OPERAND_WEIGHT, .per_point = 1};
    if (!describer->map) {
        reading.per_point = (double)work_count(output->inputs.items[input]);
        return reading;
    }
    uint64_t loops = access_loops(index_map_find_access(describer->map, input));
    /* Where the data chooses, every element of the output may choose differently. */
    reading.is_chosen_by_data = loops & describer->kinds[LOOP_DATA];
    reading.axes = (unsigned)((reading.is_chosen_by_data ? ~(uint64_t)0 : loops) &
                              describer->kinds[LOOP_PARALLEL]);
    loops &= describer->kinds[LOOP_REDUCING] | describer->kinds[LOOP_WHOLE];
    for (; loops; loops &= loops - 1)
        reading.per_point *=
            (double)describer->map->loops.items[__builtin_ctzll(loops)].extent.constant;
    return reading;
}

double reading_elements(const Layer *layer, const Reading *reading, const int64_t *sizes) {
    double elements = reading->per_point;
    for (unsigned axes = reading->axes; axes; axes &= axes - 1)
        elements *= (double)sizes[__builtin_ctz(axes)];
    return fmin(elements, (double)work_count(layer->output->inputs.items[reading->input]));
}

/* Inputs that a reduction runs over come first, and then the larger ones. */
static bool matters_more(const Layer *layer, const Reading *a, const Reading *b) {
    if ((a->per_point > 1) != (b->per_point > 1))
        return a->per_point > 1;
    const Work *const *inputs = (const Work *const *)layer->output->inputs.items;
    return work_count(inputs[a->input]) > work_count(inputs[b->input]);
}

/* The two inputs that matter most are the nest's, in the order in which the node has them. */
static void choose_inputs(Describer *describer, Arena *arena) {
    Layer *layer = describer->layer;
    for (int input = 0; input < layer->output->inputs.count; input++)
        if (layer->output->inputs.items[input])
            LIST_PUSH(arena, &layer->readings, reading_of(describer, input));
    Reading *readings = layer->readings.items;
    describer->input_count = (int)integer_min(layer->readings.count, 2);
    for (int other = 2; other < layer->readings.count; other++) {
        int weaker = matters_more(layer, &readings[1], &readings[0]) ? 0 : 1;
        if (!matters_more(layer, &readings[other], &readings[weaker]))
            continue;
        Reading displaced = readings[weaker];
        readings[weaker] = readings[1];
        readings[1] = readings[other];
        readings[other] = displaced;
    }
    for (int place = 0; place < describer->input_count; place++) {
        readings[place].operand = place;
        readings[place].is_in_nest = true;
        if (describer->map)
            describer->accesses[place] =
                index_map_find_access(describer->map, readings[place].input);
    }
}

static NestStyle style_of(const Describer *describer) {
    if (!describer->map)
        return NEST_SWEEP;
    if (!describer->kinds[LOOP_WHOLE])
        return NEST_EXACT;
    uint64_t whole[2] = {0};
    for (int place = 0; place < describer->input_count; place++)
        whole[place] = access_loops(describer->accesses[place]) & describer->kinds[LOOP_WHOLE];
    return whole[0] && whole[1] && !(whole[0] & whole[1]) ? NEST_RECURRENCE : NEST_STATISTICS;
}

/* Loops past the most that a nest holds merge into its last one. */
static int add_loop(Layer *layer, int map_loop, int64_t size) {
    Nest *nest = &layer->nest;
    if (nest->count == MAX_NEST_LOOPS) {
        nest->sizes[nest->count - 1] = integer_multiply(nest->sizes[nest->count - 1], size);
    } else {
        layer->loops[nest->count].map_loop = map_loop;
        nest->sizes[nest->count++] = size;
    }
    return nest->count - 1;
}

static unsigned parallel_loops(const Layer *layer, unsigned axes) {
    unsigned loops = 0;
    for (int loop = 0; loop < layer->nest.count; loop++)
        if (layer->loops[loop].map_loop < layer->output->shape.rank)
            loops |= (axes >> layer->loops[loop].map_loop & 1) << loop;
    return loops;
}

static void build_loose_nest(Describer *describer) {
    Layer *layer = describer->layer;
    Nest *nest = &layer->nest;
    int rank = layer->output->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        if (work_size(layer->output, axis) > 1)
            add_loop(layer, axis, work_size(layer->output, axis));
    unsigned inner = 1U << add_loop(layer, rank, 1);
    unsigned last = rank ? parallel_loops(layer, 1U << (rank - 1)) : 0;
    bool contracts = layer->style == NEST_RECURRENCE;
    nest->operands[OPERAND_INPUT].plain =
        inner | (parallel_loops(layer, ~0U) & ~(contracts ? last : 0));
    if (describer->input_count < 2)
        return;
    Reading *second = &layer->readings.items[1];
    second->is_in_nest = layer->style != NEST_SWEEP;
    nest->operands[OPERAND_WEIGHT].plain =
        (contracts ? last : parallel_loops(layer, second->axes)) |
        (second->per_point > 1 ? inner : 0);
}

/* The loops of an access that a domain thins out, as a transposed convolution's stride does. */
static uint64_t thinned_loops(const Access *access) {
    uint64_t loops = 0;
    LIST_EACH (bound, &access->domain)
        loops |= dim_is(bound->limit, 1) ? dim_loops(bound->value) : 0;
    return loops;
}

/* Notes how one axis of an input follows the nest's loops. `steps` is NULL unless it is linear. */
static void add_axis(const Nest *nest, NestOperand *operand, unsigned loops, const int64_t *steps,
                     int64_t size) {
    if (__builtin_popcount(loops) == 2 && operand->window_count < MAX_WINDOWS) {
        int position = __builtin_ctz(loops);
        int tap = __builtin_ctz(loops & (loops - 1));
        int64_t stride = steps ? llabs(steps[position]) : 1;
        int64_t dilation = steps ? llabs(steps[tap]) : 1;
        int64_t common = integer_max(integer_common_divisor(stride, dilation), 1);
        bool overlaps =
            nest->sizes[tap] > stride / common && nest->sizes[position] > dilation / common;
        if (overlaps || nest->sizes[tap] * nest->sizes[position] > size) {
            operand->windows[operand->window_count++] =
                (NestWindow){position, tap, stride / common, dilation / common, size};
            return;
        }
    }
    operand->plain |= loops;
}

/* `places` gives each digit's loop in the nest, or -1. */
static void add_index(Layer *layer, NestOperand *operand, Dim index, const int *places,
                      int64_t size) {
    Linear linear;
    bool is_linear = index_linear_form(index, &linear);
    int64_t steps[MAX_NEST_LOOPS] = {0};
    unsigned loops = 0;
    for (uint64_t digits = dim_loops(index); digits; digits &= digits - 1) {
        int digit = __builtin_ctzll(digits);
        if (places[digit] < 0) {
            loops |= parallel_loops(layer, ~0U);
            is_linear = false;
            continue;
        }
        loops |= 1U << places[digit];
        steps[places[digit]] = linear.steps[digit].constant;
    }
    add_axis(&layer->nest, operand, loops, is_linear ? steps : NULL, size);
}

/* Spreads the gaps that domains leave over the reducing loops that they thin out. */
static void skip_gaps(Describer *describer, uint64_t thinned) {
    Layer *layer = describer->layer;
    thinned &= describer->kinds[LOOP_REDUCING];
    double ratio =
        nest_work(&layer->nest) / (double)integer_max(index_map_work(describer->map).constant, 1);
    for (int loop = 0; thinned && ratio > 1 && loop < layer->nest.count; loop++)
        if (thinned >> layer->loops[loop].map_loop & 1)
            layer->nest.sizes[loop] = (int64_t)ceil(
                (double)layer->nest.sizes[loop] / pow(ratio, 1.0 / __builtin_popcountll(thinned)) -
                1e-9);
}

/* Loops are cut into digits first, so that a grouped convolution has a loop over its groups. */
static void build_exact_nest(Describer *describer) {
    Layer *layer = describer->layer;
    Dim indices[2 * MAX_RANK];
    int index_count = 0;
    uint64_t thinned = 0;
    for (int place = 0; place < describer->input_count; place++) {
        const Access *access = describer->accesses[place];
        thinned |= thinned_loops(access);
        for (int axis = 0; axis < access->shape.rank; axis++)
            if (!(dim_loops(access->index[axis]) & thinned))
                indices[index_count++] = access->index[axis];
    }
    Digits digits;
    index_map_split_loops(describer->map, NULL, indices, index_count, &digits);
    int places[MAX_LOOPS];
    for (int digit = 0; digit < digits.count; digit++)
        places[digit] = describer->kinds[LOOP_DATA] >> digits.loops[digit] & 1
                            ? -1
                            : add_loop(layer, digits.loops[digit],
                                       integer_max(digits.extents[digit].constant, 1));
    skip_gaps(describer, thinned);
    for (int place = 0; place < describer->input_count; place++) {
        const Access *access = describer->accesses[place];
        for (int axis = 0; axis < access->shape.rank; axis++)
            add_index(layer, &layer->nest.operands[place],
                      dim_substitute_loops(access->index[axis], digits.values), places,
                      integer_max(access->shape.dims[axis].constant, 1));
    }
}

/* A convolution has a reducing loop for its channels and one for each axis after them; a pool has
 * only the latter. */
static bool is_spatial(const Describer *describer) {
    int rank = describer->layer->output->shape.rank;
    return describer->layer->style == NEST_EXACT && rank >= 3 &&
           __builtin_popcountll(describer->kinds[LOOP_REDUCING]) ==
               rank - 3 + describer->input_count;
}

static const char *loop_name(const Describer *describer, int loop) {
    static const char *const positions[] = {"OX", "OY", "OZ"};
    static const char *const taps[] = {"FX", "FY", "FZ"};
    const Layer *layer = describer->layer;
    int map_loop = layer->loops[loop].map_loop;
    int rank = layer->output->shape.rank;
    bool in_input = nest_operand_loops(&layer->nest.operands[OPERAND_INPUT]) >> loop & 1;
    bool in_weight = nest_operand_loops(&layer->nest.operands[OPERAND_WEIGHT]) >> loop & 1;
    if (layer->loop_names)
        return layer->loop_names[map_loop];
    if (is_spatial(describer)) {
        int from_end = (map_loop < rank ? rank : describer->map->loops.count) - 1 - map_loop;
        if (from_end < rank - 2)
            return (map_loop < rank ? positions : taps)[integer_min(from_end, 2)];
        return map_loop >= rank ? "C" : !map_loop ? "B" : in_input && in_weight ? "G" : "K";
    }
    if (map_loop >= rank)
        return "C";
    bool contracts = describer->kinds[LOOP_REDUCING] && describer->input_count == 2;
    if (contracts && in_input != in_weight)
        return in_input ? (map_loop < rank - 2 && rank > 2 ? (map_loop ? "H" : "B") : "D") : "K";
    return map_loop == rank - 1 ? "K" : map_loop == rank - 2 ? "D" : map_loop ? "H" : "B";
}

static int first_width(int a, int b, int c, int fallback) {
    return a ? a : b ? b : c ? c : (int)integer_max(fallback, 1);
}

static void set_widths(Layer *layer, const bool *is_computed, Widths given, Widths convention) {
    Widths own = layer->widths;
    LIST_EACH (reading, &layer->readings) {
        const Work *input = layer->output->inputs.items[reading->input];
        /* A layer list says what its second operand is; a graph shows it. */
        reading->is_weight = reading->operand == OPERAND_WEIGHT &&
                             (layer->loop_names || !is_computed[input->number]);
        reading->bits =
            reading->is_weight
                ? first_width(given.weight, own.weight, convention.weight, input->element_bits)
                : first_width(given.activation, own.activation, convention.activation,
                              input->element_bits);
        if (reading->is_in_nest)
            layer->nest.operands[reading->operand].bits = reading->bits;
    }
    int bits = first_width(given.activation, own.output ? own.output : own.activation,
                           convention.activation, layer->output->element_bits);
    layer->nest.operands[OPERAND_OUTPUT].bits = bits;
    layer->nest.partial_bits =
        first_width(given.partial, own.partial, (int)integer_max(convention.partial, bits), bits);
}

static void describe_layer(Layer *layer, Arena *arena) {
    Describer describer = {.layer = layer, .map = layer->output->map};
    for (int kind = 0; describer.map && kind < COUNT_OF(describer.kinds); kind++)
        describer.kinds[kind] = index_map_loops_of_kind(describer.map, kind);
    choose_inputs(&describer, arena);
    layer->style = style_of(&describer);
    if (layer->style == NEST_EXACT)
        build_exact_nest(&describer);
    else
        build_loose_nest(&describer);
    layer->nest.operands[OPERAND_OUTPUT].plain = parallel_loops(layer, ~0U);
    for (int loop = 0; loop < layer->nest.count; loop++)
        layer->loops[loop].name = loop_name(&describer, loop);
}

void workload_describe(Workload *workload, Widths given, Widths convention) {
    bool *is_computed = ARENA_ARRAY(workload->arena, bool, workload->works.count);
    LIST_EACH (each, &workload->works) {
        const Work *work = *each;
        is_computed[work->number] = work->layer;
        LIST_EACH (input, &work->inputs)
            is_computed[work->number] |= *input && is_computed[(*input)->number];
    }
    LIST_EACH (layer, &workload->layers) {
        describe_layer(*layer, workload->arena);
        set_widths(*layer, is_computed, given, convention);
    }
}

/* The operations of one pass over a tile of a layer that is no plain nest. */
static double loose_work(const Layer *layer, const int64_t *sizes) {
    double largest = 0;
    double weights = 0;
    LIST_EACH (reading, &layer->readings) {
        double elements = reading_elements(layer, reading, sizes);
        largest = fmax(largest, elements);
        weights += reading->operand == OPERAND_WEIGHT ? elements : 0;
    }
    if (layer->style != NEST_RECURRENCE)
        return largest;
    const Reading *first = &layer->readings.items[0];
    const Work *input = layer->output->inputs.items[first->input];
    return weights * reading_elements(layer, first, sizes) /
           (double)integer_max(work_size(input, input->shape.rank - 1), 1);
}

Nest layer_tile_nest(const Layer *layer, const int64_t *sizes) {
    Nest nest = layer->nest;
    int64_t left[MAX_RANK];
    memcpy(left, sizes, sizeof *left * (size_t)layer->output->shape.rank);
    for (int loop = nest.count - 1; loop >= 0; loop--) {
        int axis = layer->loops[loop].map_loop;
        if (axis >= layer->output->shape.rank)
            continue;
        int64_t outer = integer_ceil_divide(left[axis], nest.sizes[loop]);
        nest.sizes[loop] = integer_ceil_divide(left[axis], outer);
        left[axis] = outer;
    }
    if (layer->style != NEST_EXACT)
        nest.sizes[nest.count - 1] =
            (int64_t)fmax(ceil(loose_work(layer, sizes) / nest_work(&nest)), 1);
    return nest;
}

int layer_passes(const Layer *layer) {
    return layer->style == NEST_STATISTICS ? STATISTICS_PASSES : 1;
}
