/* Runs a prepared model stage by stage. A runner has its own plans and workspace, and serves one
 * thread at a time. */
#pragma once

#include "runtime/plan.h"
#include "runtime/weights.h"

/* What the runners of a session share. */
typedef struct Engine {
    const Model *model;
    Weights *weights;
    Workers workers; /* without scratch */
} Engine;

/* Sees each plan, and each node that is run outside a plan, for a profile. */
typedef struct Observer {
    /* Returns where the times of the plan's steps are to be added. */
    double *(*plan)(void *user, const Plan *plan, double seconds_to_make);
    void (*node)(void *user, const Node *node, const Tensor *const *outputs, double seconds);
    void *user;
} Observer;

typedef struct Request {
    const Tensor *const *inputs; /* already checked */
    const Tensor **outputs;
    Interpreter interpreter;
    const Observer *observer; /* may be NULL */
    Arena *arena;             /* for the outputs */
    Error *error;
} Request;

typedef struct Runner Runner;

/* The runner takes over the arena. */
Runner *runner_create(const Engine *engine, Arena *arena);
Arena *runner_arena(const Runner *runner);

bool runner_run(Runner *runner, const Request *request);
