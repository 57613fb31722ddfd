/* Matching the values and files that a user gives with a graph's inputs. Their types and shapes
 * are checked by whoever runs the graph. */
#pragma once

#include "api/job.h"
#include "graph/model.h"

typedef struct InputIndex {
    const Graph *graph;
    Table by_name; /* to the input's place in the graph's list */
} InputIndex;

InputIndex input_index_create(const Graph *graph, Arena *arena);

/* The place of the input with this name, or -1. */
int input_index_find(const InputIndex *index, const char *name);

/* Stores each value in `tensors`, which has an entry for each input, at first NULL. */
bool inputs_bind(const InputIndex *index, const gimbal_value *values, size_t count,
                 const Tensor **tensors, Arena *arena, Error *error);

/* One entry for each input, from the job's options: NULL where they give none. */
const Tensor **job_inputs(Job *job, const Model *model);

/* Fills the NULL entries with seeded values, but not those of inputs that have a default. */
bool job_draw_inputs(Job *job, const Model *model, const Tensor **inputs);

static inline bool job_has_inputs(const Job *job) {
    return job->options.value_count || (job->options.input && *job->options.input);
}
