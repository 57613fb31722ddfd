/* What a mapping file of Stream's (2024 or 2026) or ZigZag's says, or one that Gimbal wrote. */
#pragma once

#include "base/table.h"
#include "schedule/hardware.h"
#include "schedule/objective.h"
#include "schedule/plan.h"

typedef struct MappingEntry {
    const Yaml *origin;
    const char *name; /* of a node or an operator, or "default" */
    LIST(int) cores;
    bool is_fixed;     /* part i runs on core i of the list */
    NamedLoops steps;  /* how many pieces run one after another */
    NamedLoops splits; /* and how many side by side */
    Dataflow spatial, hints;
    NamedLoops order;
    bool swaps_inputs; /* the first input lives in I2, and the second in I1 */

    /* Of a plan, which has an entry for each layer, named by its tensor. */
    Cuts cuts;
    bool is_fused;
} MappingEntry;

/* The size of the pieces of one node along one loop. */
typedef struct GroupTiling {
    const Yaml *origin;
    const char *node;
    NamedLoop loop;
} GroupTiling;

typedef struct FusedGroup {
    LIST(const char *) members; /* nodes or operators */
    LIST(GroupTiling) tilings;
} FusedGroup;

/* ZigZag's format is part of the 2024 one. */
typedef enum MappingFormat { MAPPING_2024, MAPPING_2026, MAPPING_PLAN } MappingFormat;

typedef struct Mapping {
    const Yaml *origin;
    MappingFormat format;
    Objective objective; /* of a plan, as are the widths */
    Widths widths;
    LIST(MappingEntry) entries;
    Table entries_by_name;
    LIST(FusedGroup) groups;
} Mapping;

/* NULL on failure. */
const Mapping *mapping_read(const Yaml *root, const Hardware *hardware, Arena *arena, Error *error);

/* The first entry with this name, or NULL. */
const MappingEntry *mapping_find(const Mapping *mapping, const char *name);

/* A name as a plan has it: what YAML would need an escape for is a question mark. */
const char *mapping_spell(const char *name, Arena *arena);
