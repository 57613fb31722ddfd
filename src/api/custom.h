/* A user's callbacks as an operator. */
#pragma once

#include "gimbal.h"
#include "graph/operator.h"

const Operator *custom_operator(const gimbal_operator *callbacks, Arena *arena);
