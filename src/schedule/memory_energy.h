/* What an access to a memory costs where its description leaves that to CACTI. The figures are a
 * fit to CACTI 7 at 22 nm, as ZigZag runs it; docs/cost-model.md says how close. */
#pragma once

#include <stdbool.h>

typedef enum MemoryKind { MEMORY_SRAM, MEMORY_REGISTERS, MEMORY_DRAM } MemoryKind;

#define MEMORY_KIND_NAMES "sram|rf|dram"

typedef struct MemoryShape {
    MemoryKind kind;
    double bits, width, ports;
} MemoryShape;

/* In pJ, of one access at full width. */
double memory_energy_estimate(MemoryShape shape, bool writes);
