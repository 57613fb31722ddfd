/* What TFLite and ONNX have in common: operators that mean the same, and the forms of windows and
 * resizing that both can say. The writer, the reader and the backend's description share these. */
#pragma once

#include "formats/tflite/schema.h"
#include "ops/window.h"

/* An operator without attributes that takes the same inputs in both, or a reduction. */
typedef struct Twin {
    LiteCode code;
    const char *name;
    int inputs;
    bool reduces;
} Twin;

const Twin *twin_named(const char *name);
const Twin *twin_of_code(LiteCode code);

/* An activation that clamps, as an operator of its own and fused into another. */
typedef struct Clamp {
    LiteCode code;
    int fused;
    double lowest, highest;
} Clamp;

extern const Clamp clamps[3];

/* What SAME pads before and after an axis of this input size, kernel, stride and dilation. */
void window_pad_same(WindowAxis *axis);

/* PADDING_SAME or PADDING_VALID if that gives a Conv's or pool's window at every size, else -1. */
int window_padding(const Window *window);

/* Whether RESIZE_BILINEAR or RESIZE_NEAREST_NEIGHBOR computes a Resize of the last two of four
 * axes, and with which options. */
bool resize_form(const Node *node, LiteOptions *options);

/* The input position that RESIZE_NEAREST_NEIGHBOR copies. */
int64_t nearest_source(const LiteOptions *options, int64_t position, int64_t before, int64_t after);

/* Whether those are the positions that a nearest Resize copies along an axis. */
bool resize_picks_alike(const Node *node, int axis, const LiteOptions *options);

/* Whether the value is constant, or constant but for QuantizeLinear and DequantizeLinear. */
bool value_is_stored(const Value *value);
