/* The geometry of a Conv, ConvTranspose or pool, with defaults, auto_pad and ceil_mode resolved.
 *
 * Along each spatial axis, output position p of a Conv or pool reads the input at
 * p * stride + tap * dilation - pad_begin; input position p of a ConvTranspose adds to the output
 * at the same. */
#pragma once

#include "graph/operator.h"

typedef struct WindowAxis {
    int64_t kernel, stride, dilation;
    Dim input, output;

    /* Symbolic only where auto_pad or output_shape meets a symbolic size. A ConvTranspose's are
     * what is cut from the full result, less its output_padding, and so may be negative. */
    Dim pad_begin, pad_end;

    /* How far ceil_mode lets the last window pass pad_end. An average never counts this part. */
    Dim overhang;
} WindowAxis;

typedef struct Window {
    int rank;      /* the number of spatial axes; axes[i] is axis i + 2 of the tensors */
    int64_t group; /* 1 for a pool */
    WindowAxis axes[MAX_RANK - 2];
} Window;

/* The window of an inferred Conv, ConvTranspose, MaxPool, AveragePool or LpPool. False for any
 * other node, and if the rank or the kernel's size is not known. */
bool node_window(const Node *node, Window *window);

/* How many positions one window covers, gaps included. */
static inline int64_t window_span(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* Whether all pads and overhangs are constants. */
bool window_is_constant(const Window *window);

/* For the shape rules of those operators: checks the node and resolves its window. Where the
 * kernel's size is not known, the kernels are 0 and the outputs fresh. */
bool infer_window(Inference *inference, const Node *node, Window *window);

/* An entry of a list attribute such as "strides", or `fallback` if the node has no such list. */
int64_t window_entry(const Node *node, const char *name, int position, int64_t fallback);

/* Fails unless a list attribute is empty or has `count` entries from `lowest` to INT32_MAX. */
bool infer_window_list(Inference *inference, const char *name, int count, int64_t lowest);

/* [batch, channels] followed by the window's outputs. */
Shape window_output_shape(const Window *window, Dim batch, Dim channels);

/* Adds a reducing loop over the taps of each axis, stored in `taps`, and sets the spatial indices
 * and the domain of `access` to what a Conv or pool reads. */
void index_window(IndexMap *map, Access *access, const Window *window, Dim *taps);

/* The same the other way round: `access` reads the windows that hold the output's position, as a
 * ConvTranspose does. */
void index_window_reverse(IndexMap *map, Access *access, const Window *window, Dim *taps);

/* The attributes that all those operators take, for SPECS. */
#define WINDOW_SPECS                                                                               \
    {"auto_pad", .type = ATTRIBUTE_STRING, .string = "NOTSET",                                     \
     .choices = "NOTSET|SAME_UPPER|SAME_LOWER|VALID|"},                                            \
        {"kernel_shape", .type = ATTRIBUTE_INTS}, {"pads", .type = ATTRIBUTE_INTS}, {              \
        "strides", .type = ATTRIBUTE_INTS                                                          \
    }
#define CONVOLUTION_SPECS                                                                          \
    WINDOW_SPECS, {"dilations", .type = ATTRIBUTE_INTS}, {                                         \
        "group", .type = ATTRIBUTE_INT, .number = 1                                                \
    }
