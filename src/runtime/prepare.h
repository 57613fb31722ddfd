/* What is done to a model once, whatever shapes it will be run with. */
#pragma once

#include "runtime/session.h"

/* A copy of the model with the same interface: optimized if the options allow, with operators that
 * have no kernel expanded, half-precision arithmetic done in float, and constants computed. The ids
 * of its nodes rise in running order. NULL on an error. */
Model *model_prepare(const Model *model, const SessionOptions *options, Arena *arena, Error *error);
