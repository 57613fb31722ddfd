#include "schedule/memory_energy.h"

#include <math.h>

/* A product of powers, with the exponent of each factor. */
typedef struct Fit {
    double two, bits, width, ports;
    double wide; /* of the width past WIDE_PORT, from where wires take over */
} Fit;

enum { WIDE_PORT = 256, REGISTER_SCALE = 128 };

static const Fit sram_fits[] = {{-11.661, 0.568, 0.518, 0.789, 0.679},
                                {-11.436, 0.502, 0.713, 0.769, 0.540}};
static const Fit dram_fits[] = {{-10.936, 0.425, 0.929, 1.399, 0},
                                {-8.994, 0.295, 1.415, 0.811, 0}};

double memory_energy_estimate(MemoryShape shape, bool writes) {
    const Fit *fit = &(shape.kind == MEMORY_DRAM ? dram_fits : sram_fits)[writes];
    /* ZigZag has CACTI cost a register file as a larger SRAM. */
    double bits = shape.bits * (shape.kind == MEMORY_REGISTERS ? REGISTER_SCALE : 1);
    return exp2(fit->two) * pow(bits, fit->bits) * pow(shape.width, fit->width) *
           pow(shape.ports, fit->ports) * pow(fmax(shape.width / WIDE_PORT, 1), fit->wide);
}
