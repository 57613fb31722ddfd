/* One core: an array of arithmetic units below a hierarchy of memories. Sizes are in bits,
 * bandwidths in bits per cycle and energies in pJ. */
#pragma once

#include "base/text.h"
#include "formats/yaml/document.h"

enum { MAX_ARRAY_AXES = 6, MAX_CORE_MEMORIES = 12, MAX_PORTS = 12 };

/* The files call them I1, I2 and O. */
typedef enum Operand { OPERAND_INPUT, OPERAND_WEIGHT, OPERAND_OUTPUT, OPERAND_COUNT } Operand;

enum { ALL_OPERANDS = (1 << OPERAND_COUNT) - 1 };

/* The files call them fh, tl, fl and th. Inputs move only in the first two. */
typedef enum Direction { FROM_ABOVE, TO_BELOW, FROM_BELOW, TO_ABOVE, DIRECTION_COUNT } Direction;

/* The port that moves one operand in one direction. */
typedef struct Lane {
    int port;
    int64_t width;   /* 0 if there is no such lane */
    int64_t granule; /* the least that an access moves */
} Lane;

typedef struct Memory {
    const char *name;
    int64_t size;                     /* of one instance */
    double read_energy, write_energy; /* of an access at full width */
    unsigned operands;                /* a bit for each that it holds */
    unsigned axes;                    /* of the array that one instance spans */
    bool must_double_buffer;
    Lane lanes[OPERAND_COUNT][DIRECTION_COUNT];
} Memory;

/* A loop, by name, and a number whose meaning depends on where it stands. */
typedef struct NamedLoop {
    const char *name;
    int64_t count;
} NamedLoop;

typedef LIST(NamedLoop) NamedLoops;

/* The loops that each axis of the array unrolls, and by how much. */
typedef struct Dataflow {
    unsigned given; /* a bit for each axis that is named */
    NamedLoops axes[MAX_ARRAY_AXES];
} Dataflow;

typedef struct Core {
    const char *name;
    const Yaml *origin; /* its memories, in its file */
    int memory_count;
    Memory memories[MAX_CORE_MEMORIES]; /* innermost first */
    int64_t axis_sizes[MAX_ARRAY_AXES]; /* of D1, D2, ...; 1 for an axis that it lacks */
    int64_t unit_count;                 /* 0 for a core that only stores */
    unsigned systolic_axes;
    double unit_energy;
    Dataflow dataflow;
    LIST(const char *) operators; /* that it runs; empty means any */
} Core;

/* Reads a core in either generation of ZigZag's and Stream's format. What the user should know is
 * added to `warnings`, one on each line. NULL on failure. */
const Core *core_read(const Yaml *description, Text *warnings, Arena *arena, Error *error);

/* The outermost memory that holds the operand. */
const Memory *core_top_memory(const Core *core, Operand operand);

bool core_runs(const Core *core, const char *op_type);

/* Reads an energy, which may be NULL. */
double energy_read(const Yaml *node, double fallback, Error *error);

/* Reads "K, 32" or [K, 32]. `*` and `all` give the counts below; a name alone gives the first. */
enum { COUNT_OPEN = 0, COUNT_ALL = -1 };
NamedLoops named_loops_read(const Yaml *list, Arena *arena, Error *error);

/* Reads a map from D1, D2, ... to such lists, which may be NULL. */
Dataflow dataflow_read(const Yaml *map, Arena *arena, Error *error);
