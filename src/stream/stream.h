/* One run of a streaming model from frame to frame. Any number of streams may share a session, each
 * used by one thread at a time. */
#pragma once

#include "graph/streaming.h"
#include "runtime/session.h"

typedef struct Stream Stream;

/* `session` runs `model`, whose `streaming` is set. The stream ends with `arena`. */
Stream *stream_create(Session *session, const Model *model, Arena *arena);

/* The model's graph with only the inputs and outputs that are no state, for their names and types.
 */
const Graph *stream_interface(const Stream *stream);

/* The pace of an output of that interface, or NULL if the model was not pulsed. */
const Pace *stream_output_pace(const Stream *stream, int output);

/* Takes one pulse for each input of the interface and gives one for each output, valid until the
 * next call. After the first calls it allocates nothing, unless a node is interpreted. A failure
 * leaves the state as it was. */
bool stream_run(Stream *stream, const Tensor *const *inputs, const Tensor **outputs,
                const Monitor *monitor, Error *error);

/* Takes the last frames, however many (NULL for none), gives all that is still to come, and resets.
 */
bool stream_flush(Stream *stream, const Tensor *const *inputs, const Tensor **outputs,
                  const Monitor *monitor, Error *error);

void stream_reset(Stream *stream);

/* What the whole model gives for these inputs, by way of a stream that has just been reset. */
bool stream_run_whole(Stream *stream, const Tensor *const *inputs, const Tensor **outputs,
                      const Monitor *monitor, Error *error);
