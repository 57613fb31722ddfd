#include "schedule/nest.h"

#include <math.h>

unsigned nest_operand_loops(const NestOperand *operand) {
    unsigned loops = operand->plain;
    for (int window = 0; window < operand->window_count; window++)
        loops |= 1U << operand->windows[window].position | 1U << operand->windows[window].tap;
    return loops;
}

double nest_footprint(const NestOperand *operand, const double *counts) {
    double elements = 1;
    for (unsigned loops = operand->plain; loops; loops &= loops - 1)
        elements *= counts[__builtin_ctz(loops)];
    for (int number = 0; number < operand->window_count; number++) {
        const NestWindow *window = &operand->windows[number];
        double positions = floor(counts[window->position] + 1e-9);
        double taps = floor(counts[window->tap] + 1e-9);
        /* (p, t) and (p + dilation, t - stride) name one element. */
        double spare_taps = taps - (double)window->stride;
        double spare_positions = positions - (double)window->dilation;
        double distinct = positions * taps;
        if (spare_taps > 0 && spare_positions > 0)
            distinct -= spare_taps * spare_positions;
        elements *= distinct < (double)window->limit ? distinct : (double)window->limit;
    }
    return elements;
}

double nest_work(const Nest *nest) {
    double work = 1;
    for (int loop = 0; loop < nest->count; loop++)
        work *= (double)nest->sizes[loop];
    return work;
}
