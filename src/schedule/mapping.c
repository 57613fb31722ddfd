#include "schedule/mapping.h"

#include "base/text.h"

#include <string.h>

static void read_cores(const Yaml *list, const Hardware *hardware, MappingEntry *entry,
                       Arena *arena, Error *error) {
    YAML_EACH (node, list, error)
        LIST_PUSH(arena, &entry->cores, hardware_read_worker(hardware, node, error));
}

static bool read_links(const Yaml *links, Error *error) {
    yaml_expect_keys(links, "I|W|O", error);
    yaml_choice(yaml_find(links, "O"), "O", 0, error);
    int input = yaml_choice(yaml_find(links, "I"), "I1|I2", 0, error);
    if (input == yaml_choice(yaml_find(links, "W"), "I1|I2", 1, error))
        yaml_fail(links, error, "I and W must be linked to different operands");
    return input == 1;
}

#define CORE_KEYS "spatial_mapping|spatial_mapping_hint|temporal_ordering|memory_operand_links"

static void read_core_rules(const Hardware *hardware, MappingEntry *entry, Arena *arena,
                            Error *error) {
    const Yaml *node = entry->origin;
    entry->spatial = dataflow_read(yaml_find(node, "spatial_mapping"), arena, error);
    Dataflow hints = dataflow_read(yaml_find(node, "spatial_mapping_hint"), arena, error);
    NamedLoops order = named_loops_read(yaml_find(node, "temporal_ordering"), arena, error);
    bool swaps_inputs = read_links(yaml_find(node, "memory_operand_links"), error);
    /* Stream checks these three and drops them; ZigZag obeys them. */
    if (hardware->format == HARDWARE_LONE_CORE) {
        entry->hints = hints;
        entry->order = order;
        entry->swaps_inputs = swaps_inputs;
    }
}

static MappingEntry read_2024_entry(const Yaml *node, const Hardware *hardware, Arena *arena,
                                    Error *error) {
    yaml_expect_keys(node,
                     "name|core_allocation|core_allocation_is_fixed|intra_core_tiling|inter_core_"
                     "tiling|" CORE_KEYS,
                     error);
    MappingEntry entry = {node, .name = yaml_string(yaml_require(node, "name", error), "", error)};
    read_cores(yaml_find(node, "core_allocation"), hardware, &entry, arena, error);
    if (!entry.cores.count)
        LIST_PUSH(arena, &entry.cores, 0);
    entry.is_fixed = yaml_bool(yaml_find(node, "core_allocation_is_fixed"), false, error);
    entry.steps = named_loops_read(yaml_find(node, "intra_core_tiling"), arena, error);
    entry.splits = named_loops_read(yaml_find(node, "inter_core_tiling"), arena, error);
    read_core_rules(hardware, &entry, arena, error);
    return entry;
}

static void read_counts(const Yaml *list, int most, int counts[MAX_RANK], Error *error) {
    if (!yaml_expect(list, YAML_LIST, error))
        return;
    if (list->items.count > MAX_RANK)
        yaml_fail(list, error, "more than %d axes", MAX_RANK);
    for (int axis = 0; axis < list->items.count && axis < MAX_RANK; axis++)
        counts[axis] = (int)yaml_integer(&list->items.items[axis], 1, most, 1, error);
    if (cuts_count(counts) > most)
        yaml_fail(list, error, "more than %d in all", most);
}

static MappingEntry read_plan_entry(const Yaml *node, const Hardware *hardware, Arena *arena,
                                    Error *error) {
    yaml_expect_keys(node, "tensor|fused|steps|splits|cores|" CORE_KEYS, error);
    MappingEntry entry = {node, .name = yaml_string(yaml_require(node, "tensor", error), "", error),
                          .is_fixed = true, .cuts = layer_plan_whole().cuts};
    entry.is_fused = yaml_bool(yaml_find(node, "fused"), false, error);
    read_counts(yaml_find(node, "steps"), MAX_STEPS, entry.cuts.steps, error);
    read_counts(yaml_find(node, "splits"), MAX_SPLITS, entry.cuts.splits, error);
    read_cores(yaml_require(node, "cores", error), hardware, &entry, arena, error);
    if (entry.cores.count != cuts_count(entry.cuts.splits))
        yaml_fail(node, error, "there must be one core for each split");
    read_core_rules(hardware, &entry, arena, error);
    return entry;
}

static void read_plan_settings(const Yaml *root, Mapping *mapping, Error *error) {
    yaml_expect_keys(root, "objective|bits|plan", error);
    mapping->objective =
        yaml_choice(yaml_find(root, "objective"), OBJECTIVE_NAMES, OBJECTIVE_EDP, error);
    const Yaml *bits = yaml_find(root, "bits");
    yaml_expect_keys(bits, "activation|weight|partial", error);
    mapping->widths.activation =
        (int)yaml_integer(yaml_find(bits, "activation"), 0, MAX_WIDTH, 0, error);
    mapping->widths.weight = (int)yaml_integer(yaml_find(bits, "weight"), 0, MAX_WIDTH, 0, error);
    mapping->widths.partial = (int)yaml_integer(yaml_find(bits, "partial"), 0, MAX_WIDTH, 0, error);
}

/* The 2026 format lists alternatives, of which the first is taken. */
static const Yaml *first_alternative(const Yaml *list, Error *error) {
    return yaml_expect(list, YAML_LIST, error) && list->items.count ? list->items.items : NULL;
}

static NamedLoop read_dimension(const Yaml *node, const char *count_key, Arena *arena,
                                Error *error) {
    yaml_expect_keys(node, string_format(arena, "dim|%s", count_key), error);
    const char *name = yaml_string(yaml_require(node, "dim", error), "", error);
    return (NamedLoop){name,
                       yaml_integer(yaml_require(node, count_key, error), 1, INT32_MAX, 1, error)};
}

static MappingEntry read_2026_entry(const Yaml *node, const Hardware *hardware, Arena *arena,
                                    Error *error) {
    yaml_expect_keys(node, "name|core_allocation|inter_core_tiling|kernel", error);
    MappingEntry entry = {node, .name = yaml_string(yaml_require(node, "name", error), "", error)};
    read_cores(first_alternative(yaml_require(node, "core_allocation", error), error), hardware,
               &entry, arena, error);
    const Yaml *splits = first_alternative(yaml_find(node, "inter_core_tiling"), error);
    YAML_EACH (split, splits, error)
        LIST_PUSH(arena, &entry.splits, read_dimension(split, "split", arena, error));
    entry.is_fixed = entry.splits.count;
    return entry;
}

static FusedGroup read_group(const Yaml *node, Arena *arena, Error *error) {
    FusedGroup group = {0};
    yaml_expect_keys(node, "name|layers|intra_core_tiling", error);
    const Yaml *members = yaml_require(node, "layers", error);
    YAML_EACH (member, members, error)
        LIST_PUSH(arena, &group.members, yaml_string(member, "", error));
    const Yaml *tilings = yaml_find(node, "intra_core_tiling");
    YAML_EACH (tiling, tilings, error) {
        NamedLoop loop = read_dimension(tiling, "tile", arena, error);
        const char *dot = strrchr(loop.name, '.');
        if (!dot) {
            yaml_fail(tiling, error, "expected a node and its loop, such as \"Conv1.D2\"");
            break;
        }
        const char *name = string_from_bytes(arena, loop.name, (size_t)(dot - loop.name));
        LIST_PUSH(arena, &group.tilings, (GroupTiling){tiling, name, {dot + 1, loop.count}});
    }
    return group;
}

static bool lists_alternatives(const Yaml *entries) {
    const Yaml *cores =
        entries->items.count ? yaml_find(entries->items.items, "core_allocation") : NULL;
    return cores && cores->items.count && cores->items.items->kind == YAML_LIST;
}

static void inherit_tilings(Mapping *mapping) {
    const MappingEntry *fallback = mapping_find(mapping, "default");
    LIST_EACH (entry, &mapping->entries) {
        if (fallback && !entry->steps.count)
            entry->steps = fallback->steps;
        if (fallback && !entry->splits.count)
            entry->splits = fallback->splits;
    }
}

const Mapping *mapping_read(const Yaml *root, const Hardware *hardware, Arena *arena,
                            Error *error) {
    Mapping *mapping = ARENA_NEW(arena, Mapping);
    static MappingEntry (*const readers[])(const Yaml *, const Hardware *, Arena *, Error *) = {
        read_2024_entry, read_2026_entry, read_plan_entry};
    mapping->origin = root;
    mapping->format = yaml_find(root, "plan")                              ? MAPPING_PLAN
                      : root->kind == YAML_MAP || lists_alternatives(root) ? MAPPING_2026
                                                                           : MAPPING_2024;
    const Yaml *entries = root;
    if (mapping->format == MAPPING_PLAN) {
        read_plan_settings(root, mapping, error);
        entries = yaml_find(root, "plan");
    } else if (root->kind == YAML_MAP) {
        yaml_expect_keys(root, "layers|fused_groups|runtime_args", error);
        entries = yaml_require(root, "layers", error);
    }
    YAML_EACH (node, entries, error)
        LIST_PUSH(arena, &mapping->entries, readers[mapping->format](node, hardware, arena, error));
    mapping->entries_by_name.arena = arena;
    for (int i = mapping->entries.count - 1; i >= 0; i--)
        *table_name_slot(&mapping->entries_by_name, mapping->entries.items[i].name) =
            &mapping->entries.items[i];
    const Yaml *groups = yaml_find(root, "fused_groups");
    YAML_EACH (group, groups, error)
        LIST_PUSH(arena, &mapping->groups, read_group(group, arena, error));
    inherit_tilings(mapping);
    return error->failed ? NULL : mapping;
}

const MappingEntry *mapping_find(const Mapping *mapping, const char *name) {
    return table_get_name(&mapping->entries_by_name, name);
}

const char *mapping_spell(const char *name, Arena *arena) {
    char *spelled = string_copy(arena, name);
    for (unsigned char *letter = (unsigned char *)spelled; *letter; letter++)
        if (*letter < ' ' || *letter > '~' || *letter == '"' || *letter == '\\')
            *letter = '?';
    return spelled;
}
