#include "schedule/rules.h"

#include "base/integer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct Ruler {
    Workload *workload;
    const Hardware *hardware;
    const Mapping *mapping;
    LayerRules *rules;
    Arena *arena;
    Error *error;
    const Yaml *cut_reduction; /* the first place that asks for one */
} Ruler;

/* The 2026 format numbers loops. For all but two operators, that is the order of the map's. */
static const char *positional_name(const Layer *layer, const char *name) {
    static const char *const convolution[] = {"B", "OX", "OY", "FX", "FY", "C", "K"};
    static const char *const gemm[] = {"D", "C", "K"};
    if (layer->loop_names || name[0] != 'D' || !isdigit((unsigned char)name[1]))
        return name;
    long position = strtol(name + 1, NULL, 10);
    if (string_equal(layer->op_type, "Conv"))
        return position < COUNT_OF(convolution) ? convolution[position] : name;
    return string_equal(layer->op_type, "Gemm") && position < COUNT_OF(gemm) ? gemm[position]
                                                                             : NULL;
}

/* A bit for each of the nest's loops that goes by this name. */
static unsigned named_loops(const Layer *layer, const char *name) {
    const char *own = positional_name(layer, name);
    unsigned loops = 0;
    for (int loop = 0; loop < layer->nest.count; loop++)
        if (own ? string_equal(layer->loops[loop].name, own)
                : layer->loops[loop].map_loop == strtol(name + 1, NULL, 10))
            loops |= 1U << loop;
    return loops;
}

/* The output's axis along which the named loop runs, or -1. */
static int named_axis(Ruler *ruler, const Layer *layer, const char *name, const Yaml *origin) {
    unsigned loops = named_loops(layer, name);
    if (!loops)
        return -1;
    int axis = layer->loops[__builtin_ctz(loops)].map_loop;
    if (axis < layer->output->shape.rank)
        return axis;
    ruler->cut_reduction = ruler->cut_reduction ? ruler->cut_reduction : origin;
    return -1;
}

/* Stream's choice where a layer has none of the loops that a tiling names. */
static int fallback_axis(Ruler *ruler, const Layer *layer, const char *first, const char *second) {
    int axis = named_axis(ruler, layer, first, NULL);
    return axis >= 0 ? axis : named_axis(ruler, layer, second, NULL);
}

static void multiply_count(int *count, int64_t factor, int64_t size) {
    *count = (int)integer_min(factor == COUNT_ALL ? size : integer_min(*count * factor, size),
                              MAX_STEPS);
}

static void read_steps(Ruler *ruler, const Layer *layer, LayerRules *rules) {
    const MappingEntry *entry = rules->entry;
    LIST_EACH (loop, &entry->steps) {
        int axis = named_axis(ruler, layer, loop->name, entry->origin);
        if (axis < 0 && entry->steps.count == 1)
            axis = fallback_axis(ruler, layer, "OY", "D");
        if (axis >= 0 && loop->count != COUNT_OPEN)
            multiply_count(&rules->cuts.steps[axis], loop->count, work_size(layer->output, axis));
        rules->step_rule = STEPS_GIVEN_IF_FUSED;
    }
}

static bool read_splits(Ruler *ruler, const Layer *layer, LayerRules *rules) {
    const MappingEntry *entry = rules->entry;
    rules->open_axes = entry->splits.count || entry->is_fixed ? 0 : ~0U;
    LIST_EACH (loop, &entry->splits) {
        int axis = named_axis(ruler, layer, loop->name, entry->origin);
        if (axis < 0 && entry->splits.count == 1)
            axis = fallback_axis(ruler, layer, "G", "K");
        int64_t count =
            loop->count == COUNT_OPEN && entry->is_fixed ? entry->cores.count : loop->count;
        if (axis >= 0 && count == COUNT_OPEN)
            rules->open_axes |= 1U << axis;
        else if (axis >= 0)
            multiply_count(&rules->cuts.splits[axis], count, work_size(layer->output, axis));
    }
    return cuts_count(rules->cuts.splits) <= MAX_SPLITS ||
           yaml_fail(entry->origin, ruler->error, "a layer splits across cores at most %d ways",
                     MAX_SPLITS);
}

static void swap_inputs(Layer *layer) {
    NestOperand first = layer->nest.operands[OPERAND_INPUT];
    layer->nest.operands[OPERAND_INPUT] = layer->nest.operands[OPERAND_WEIGHT];
    layer->nest.operands[OPERAND_WEIGHT] = first;
    LIST_EACH (reading, &layer->readings)
        reading->operand = reading->operand == OPERAND_INPUT ? OPERAND_WEIGHT : OPERAND_INPUT;
}

static const MappingEntry *find_entry(const Mapping *mapping, const Layer *layer) {
    const char *const names[] = {layer->node_name, layer->file_op_type, layer->op_type, "default"};
    if (mapping && mapping->format == MAPPING_PLAN)
        return &mapping->entries.items[layer->number];
    const MappingEntry *entry = NULL;
    for (int name = 0; mapping && !entry && name < COUNT_OF(names); name++)
        entry = mapping_find(mapping, names[name]);
    return entry;
}

LayerRules rules_open(const Hardware *hardware, const Layer *layer, Arena *arena) {
    LayerRules rules = {.cuts = layer_plan_whole().cuts, .open_axes = ~0U};
    for (int site = 0; site < hardware->sites.count; site++) {
        const Core *core = hardware->sites.items[site].core;
        if (hardware_computes(hardware, site) &&
            (core_runs(core, layer->op_type) || core_runs(core, layer->file_op_type)))
            LIST_PUSH(arena, &rules.cores, site);
    }
    return rules;
}

static bool refuse_layer(const Ruler *ruler, const Layer *layer) {
    yaml_fail(ruler->hardware->origin, ruler->error, "no core runs %s, which makes %s",
              layer->op_type, string_quote(ruler->arena, layer->output->name));
    return error_note(ruler->error,
                      "add it to a core's operator_types, or name a core for it in a mapping");
}

static bool follow_plan(Ruler *ruler, const Layer *layer, LayerRules *rules) {
    const MappingEntry *entry = rules->entry;
    const char *name = mapping_spell(layer->output->name, ruler->arena);
    if (!string_equal(entry->name, name))
        return yaml_fail(entry->origin, ruler->error,
                         "this plan is for another model: the layer here makes \"%s\"", name);
    for (int axis = 0; axis < MAX_RANK; axis++)
        if ((int64_t)entry->cuts.steps[axis] * entry->cuts.splits[axis] >
            (axis < layer->output->shape.rank ? work_size(layer->output, axis) : 1))
            return yaml_fail(entry->origin, ruler->error,
                             "axis %d has more parts than elements: the shape is %s", axis,
                             shape_text(&layer->output->shape, ruler->arena));
    rules->cuts = entry->cuts;
    rules->open_axes = 0;
    rules->step_rule = STEPS_GIVEN;
    rules->is_fused = entry->is_fused ? TRUTH_YES : TRUTH_NO;
    return true;
}

static bool rule_layer(Ruler *ruler, Layer *layer) {
    LayerRules *rules = &ruler->rules[layer->number];
    *rules = rules_open(ruler->hardware, layer, ruler->arena);
    const MappingEntry *entry = rules->entry = find_entry(ruler->mapping, layer);
    if (!entry || !entry->cores.count)
        return rules->cores.count || refuse_layer(ruler, layer);
    rules->cores.count = 0;
    LIST_EACH (core, &entry->cores) {
        if (!hardware_computes(ruler->hardware, *core))
            return yaml_fail(entry->origin, ruler->error,
                             "give a core_allocation: core %d does not compute", *core);
        LIST_PUSH(ruler->arena, &rules->cores, *core);
    }
    rules->has_fixed_cores = entry->is_fixed;
    if (entry->swaps_inputs)
        swap_inputs(layer);
    if (ruler->mapping->format == MAPPING_PLAN)
        return follow_plan(ruler, layer, rules);
    read_steps(ruler, layer, rules);
    return read_splits(ruler, layer, rules);
}

static bool layer_is(const Layer *layer, const char *name) {
    return string_equal(name, layer->node_name) || string_equal(name, layer->file_op_type);
}

static bool group_holds(const FusedGroup *group, const Layer *layer) {
    LIST_EACH (member, &group->members) {
        if (layer_is(layer, *member))
            return true;
    }
    return false;
}

/* Whether the layers in [first, end) include all that the group names. */
static bool group_is_complete(const Ruler *ruler, const FusedGroup *group, int first, int end) {
    for (int name = 0; name < group->members.count + group->tilings.count; name++) {
        const char *wanted = name < group->members.count
                                 ? group->members.items[name]
                                 : group->tilings.items[name - group->members.count].node;
        int layer = first;
        while (layer < end && !layer_is(ruler->workload->layers.items[layer], wanted))
            layer++;
        if (layer == end)
            return false;
    }
    return true;
}

static void tile_in_group(Ruler *ruler, const FusedGroup *group, const Layer *layer) {
    LayerRules *rules = &ruler->rules[layer->number];
    LIST_EACH (tiling, &group->tilings) {
        int axis = layer_is(layer, tiling->node)
                       ? named_axis(ruler, layer, tiling->loop.name, tiling->origin)
                       : -1;
        if (axis < 0)
            continue;
        int64_t size =
            integer_ceil_divide(work_size(layer->output, axis), rules->cuts.splits[axis]);
        multiply_count(&rules->cuts.steps[axis], integer_ceil_divide(size, tiling->loop.count),
                       size);
        rules->step_rule = STEPS_GIVEN;
    }
}

/* Groups follow the model's order, and may name operators rather than nodes. So a group gives way
 * to the next once it has all that it names and meets a layer with which the next can begin. */
static void apply_groups(Ruler *ruler) {
    const FusedGroup *group = ruler->mapping->groups.items;
    const FusedGroup *last = group + ruler->mapping->groups.count - 1;
    int first = 0;
    bool is_open = false;
    LIST_EACH (each, &ruler->workload->layers) {
        const Layer *layer = *each;
        if (group < last && group[1].members.count && layer_is(layer, group[1].members.items[0]) &&
            group_is_complete(ruler, group, first, layer->number)) {
            group++;
            first = layer->number;
            is_open = false;
        }
        bool belongs = group_holds(group, layer);
        if (belongs || is_open)
            ruler->rules[layer->number].is_fused = belongs && is_open ? TRUTH_YES : TRUTH_NO;
        if (belongs)
            tile_in_group(ruler, group, layer);
        is_open = belongs;
    }
}

static bool share_stack(const Fusion *fusion, const Layer *a, const Layer *b) {
    LIST_EACH (stack, &fusion->stacks) {
        if (integer_min(a->id, b->id) >= stack->first && integer_max(a->id, b->id) <= stack->last)
            return true;
    }
    return false;
}

static void apply_fusion(Ruler *ruler, const Fusion *fusion) {
    Layer *const *layers = ruler->workload->layers.items;
    bool is_lone = ruler->hardware->format == HARDWARE_LONE_CORE;
    bool is_unfused = fusion->mode == MODE_LAYER_BY_LAYER || is_lone;
    for (int number = 0; number < ruler->workload->layers.count; number++) {
        LayerRules *rules = &ruler->rules[number];
        if (is_unfused || fusion->has_stacks) {
            bool is_fused =
                !is_unfused && number && share_stack(fusion, layers[number - 1], layers[number]);
            rules->is_fused = is_fused ? TRUTH_YES : TRUTH_NO;
            rules->step_rule =
                rules->step_rule == STEPS_OPEN ? STEPS_OPEN_IF_FUSED : STEPS_GIVEN_IF_FUSED;
        }
        if (!number)
            rules->is_fused = TRUTH_NO;
        if (is_lone) {
            rules->cuts = layer_plan_whole().cuts;
            rules->open_axes = 0;
            rules->step_rule = STEPS_GIVEN;
        }
    }
}

LayerRules *rules_create(Workload *workload, const Hardware *hardware, const Mapping *mapping,
                         const Fusion *fusion, Text *warnings, Error *error) {
    Ruler ruler = {workload,
                   hardware,
                   mapping,
                   ARENA_ARRAY(workload->arena, LayerRules, workload->layers.count),
                   workload->arena,
                   error,
                   NULL};
    if (mapping && mapping->format == MAPPING_PLAN &&
        mapping->entries.count != workload->layers.count) {
        yaml_fail(mapping->origin, error,
                  "this plan has %d layers, and the model %d: use the same model and options as "
                  "for the run that wrote it",
                  mapping->entries.count, workload->layers.count);
        return NULL;
    }
    LIST_EACH (layer, &workload->layers) {
        if (!rule_layer(&ruler, *layer))
            return NULL;
    }
    if (mapping && mapping->groups.count)
        apply_groups(&ruler);
    apply_fusion(&ruler, fusion);
    if (mapping && mapping->format == MAPPING_2024 && !mapping_find(mapping, "default"))
        text_format(warnings,
                    "%s has no entry named \"default\", so a layer that it does not name may run "
                    "on any core\n",
                    string_printable(ruler.arena, mapping->origin->file));
    if (ruler.cut_reduction)
        text_format(
            warnings,
            "%s:%d: a loop that reduces is not cut into tiles; each core orders it itself\n",
            string_printable(ruler.arena, ruler.cut_reduction->file), ruler.cut_reduction->line);
    return ruler.rules;
}

bool rules_leave_choice(const LayerRules *rules) {
    return rules->open_axes || (!rules->has_fixed_cores && rules->cores.count > 1) ||
           rules->is_fused == TRUTH_UNKNOWN || rules->step_rule < STEPS_GIVEN_IF_FUSED;
}

static bool allows_core(const LayerRules *rules, int core) {
    LIST_EACH (allowed, &rules->cores) {
        if (*allowed == core)
            return true;
    }
    return false;
}

void rules_conform(const LayerRules *rules, const Layer *layer, bool is_alone, LayerPlan *plan) {
    Cuts *cuts = &plan->cuts;
    bool takes_one_step = is_alone && (rules->step_rule == STEPS_OPEN_IF_FUSED ||
                                       rules->step_rule == STEPS_GIVEN_IF_FUSED);
    int64_t split_room = MAX_SPLITS / cuts_count(rules->cuts.splits);
    int64_t step_room = MAX_STEPS;
    int split_count = 1;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        int64_t size = axis < layer->output->shape.rank ? work_size(layer->output, axis) : 1;
        if (rules->open_axes >> axis & 1) {
            cuts->splits[axis] =
                (int)integer_min(cuts->splits[axis], integer_min(size, split_room));
            split_room /= cuts->splits[axis];
        } else {
            cuts->splits[axis] = rules->cuts.splits[axis];
        }
        split_count *= cuts->splits[axis];
        int steps = takes_one_step                             ? 1
                    : rules->step_rule >= STEPS_GIVEN_IF_FUSED ? rules->cuts.steps[axis]
                                                               : cuts->steps[axis];
        cuts->steps[axis] =
            (int)integer_min(steps, integer_min(size / cuts->splits[axis], step_room));
        step_room /= cuts->steps[axis];
    }
    for (int split = 0; split < split_count; split++)
        if (rules->has_fixed_cores || !allows_core(rules, plan->cores[split]))
            plan->cores[split] = (int16_t)rules->cores.items[split % rules->cores.count];
    memset(plan->cores + split_count, 0, sizeof *plan->cores * (size_t)(MAX_SPLITS - split_count));
}

/* ZigZag calls the channels of an element-wise layer G, where Stream has no such loop. */
static unsigned unrolled_loops(const Layer *layer, const char *name) {
    unsigned loops = named_loops(layer, name);
    bool is_elementwise = nest_work(&layer->nest) == (double)work_count(layer->output);
    return !loops && is_elementwise && string_equal(name, "G") ? named_loops(layer, "D1") : loops;
}

CoreRules rules_for_core(const LayerRules *rules, const Layer *layer, const Core *core,
                         bool prefers_mapping) {
    static const MappingEntry no_entry = {0};
    const MappingEntry *entry = rules->entry ? rules->entry : &no_entry;
    bool follows_entry = prefers_mapping ? entry->spatial.given : !core->dataflow.given;
    const Dataflow *dataflow = follows_entry ? &entry->spatial : &core->dataflow;
    CoreRules result = {.given_axes = dataflow->given};
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++) {
        LIST_EACH (loop, &dataflow->axes[axis])
            for (unsigned rest = unrolled_loops(layer, loop->name); rest; rest &= rest - 1)
                result.factors[axis][__builtin_ctz(rest)] =
                    loop->count > 0 ? (int)loop->count : INT32_MAX;
        result.barred_loops[axis] = entry->hints.given >> axis & 1 ? ~0U : 0;
        LIST_EACH (loop, &entry->hints.axes[axis])
            result.barred_loops[axis] &= ~named_loops(layer, loop->name);
    }
    LIST_EACH (loop, &entry->order) {
        unsigned loops = named_loops(layer, loop->name);
        if (loops && result.innermost.count < MAX_FACTORS)
            result.innermost.factors[result.innermost.count++] =
                (Factor){__builtin_ctz(loops), integer_max(loop->count, 0)};
    }
    return result;
}
