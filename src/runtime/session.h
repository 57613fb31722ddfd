/* A model made ready to run on the CPU.
 *
 * A session plans once for each set of input shapes and keeps the plans that were used last. Any
 * number of threads may run it at once, and a forked child may go on using it. */
#pragma once

#include "base/monitor.h"
#include "base/thread_pool.h"
#include "graph/model.h"

typedef struct Session Session;

typedef struct SessionOptions {
    int threads;            /* 0 for as many as the process may use */
    bool no_rewrites;       /* run the graph as it is, without the optimizer */
    uint64_t seed;          /* for random operators that have none of their own */
    bool repeats_draws;     /* they draw the same numbers in each run, as a comparison needs */
    const Monitor *monitor; /* of the creation alone */
    ThreadPool *pool;       /* the caller's own, in place of `threads`; or NULL */
} SessionOptions;

/* The model must have been inferred, and must outlive the session, which never changes it. The
 * session ends with `arena`. NULL, with an error, if the model cannot be run. */
Session *session_create(const Model *model, const SessionOptions *options, Arena *arena,
                        Error *error);

/* Takes one tensor for each input of the model's graph (NULL for one with a fallback), which are
 * checked, and gives one for each output. The outputs are aligned, lie in `arena` and share no
 * data with the inputs, the model, the session or each other, so a caller can hand them on
 * without a copy. `monitor` may be NULL. */
bool session_run(Session *session, const Tensor *const *inputs, const Tensor **outputs,
                 const Monitor *monitor, Arena *arena, Error *error);

int session_threads(const Session *session);

/* The name of the instruction set that the kernels use. */
const char *session_isa(const Session *session);

/* One step of a plan: a kernel with all that was fused into it. */
typedef struct StepProfile {
    const char *kernel;    /* such as "convolution", or "interpreted" */
    const char *operators; /* such as "Conv+Add+Relu" */
    const char *name;      /* of its first node, or of what that node makes; not yet printable */
    const char *shape;     /* of its first result, such as "[1,64,56,56]" */
    double seconds;        /* for one run */
    double flops, bytes;   /* operations done, and the size of what it reads and writes */
} StepProfile;

typedef struct Profile {
    LIST(StepProfile) steps;
    double seconds;       /* of all steps */
    double plan_seconds;  /* to plan these shapes, with the packing of weights that it needed */
    size_t working_bytes; /* of the plan's intermediate results */
    /* The machine's limits per second, measured on the session's threads. */
    double peak_flops, peak_bytes;
} Profile;

/* Runs the model `repeats` times and keeps each step's least time. All of it lies in `arena`. */
bool session_profile(Session *session, const Tensor *const *inputs, int repeats, Profile *profile,
                     const Monitor *monitor, Arena *arena, Error *error);
