/* The pulsed form of the nodes that look along time.
 *
 * Each takes the frames of input 0 and, in `inputs`, what stands for the node's other inputs. The
 * result's lengths are the caller's to set. Each fails through the pulser's builder. */
#pragma once

#include "ops/window.h"
#include "stream/frames.h"

Frames pulse_window(Pulser *pulser, const Node *node, const Window *window, Frames x,
                    Value **inputs);
Frames pulse_transposed_window(Pulser *pulser, const Node *node, const Window *window, Frames x,
                               Value **inputs);
Frames pulse_recurrent(Pulser *pulser, const Node *node, Frames x, Value **inputs);
Frames pulse_pad(Pulser *pulser, const Node *node, Frames x, Value **inputs);
Frames pulse_slice(Pulser *pulser, const Node *node, Frames x);

/* A node that keeps row-major positions, with the time in `axis` of its result. */
Frames pulse_reshape(Pulser *pulser, const Node *node, Frames x, int axis);
