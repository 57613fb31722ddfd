/* A plan as a mapping file of Gimbal's own, which leaves nothing open and so replays exactly. */
#pragma once

#include "schedule/problem.h"

/* `widths` are those that the user gave. */
void plan_file_write(const Problem *problem, const LayerPlan *plan, Widths widths, Text *text);
