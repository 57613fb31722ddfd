/* Channels-last inputs and outputs, on request. */
#pragma once

#include "graph/model.h"

typedef struct MovedPort {
    const char *name;
    bool is_input;
    Type before, after;
} MovedPort;

typedef LIST(MovedPort) MovedPorts;

/* Moves axis 1 of the named inputs and outputs to the end, by Transposes that model_adapt absorbs.
 * `names` is closed by NULL. If it is empty, those are taken whose axis 1 is the channels of some
 * window, and those of rank 4 or more that no window speaks against. The model must be inferred,
 * and stays so; the list lies in its arena. */
bool model_make_channels_last(Model *model, const char *const *names, MovedPorts *moved,
                              Error *error);
