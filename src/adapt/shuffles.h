/* Channel shuffles, taken into the weights of the convolutions that read them. */
#pragma once

#include "graph/model.h"

/* Follows each channel through Concat, Split and shuffles. A Conv that reads shuffled channels then
 * joins runs of them from where they were computed, and has its weights in that order. A shuffle
 * that has no other reader goes. The model must be inferred, and stays so. */
bool model_absorb_shuffles(Model *model, Error *error);
