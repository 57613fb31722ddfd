#include "adapt/backend.h"

#include "adapt/tflite/tflite.h"
#include "base/text.h"

const Backend backend_onnx = {"onnx", .has_other_operators = true};

#define IMAGE .inputs = {CHANNELS_LAST}, .outputs = {CHANNELS_LAST}

static const AttributeLimit nearest[] = {{"mode", .choices = "nearest"}, {0}};

/* Weights are [outputs, taps..., inputs], as kernels for channels-last data read them. */
static const Support nhwc_supports[] = {
    {"Conv|ConvTranspose|ConvInteger", .inputs = {CHANNELS_LAST, CHANNELS_LAST},
     .outputs = {CHANNELS_LAST}},
    {"QLinearConv", .inputs = {CHANNELS_LAST, [3] = CHANNELS_LAST}, .outputs = {CHANNELS_LAST}},
    {"MaxPool", .inputs = {CHANNELS_LAST}, .outputs = {CHANNELS_LAST, CHANNELS_LAST}},
    {"AveragePool|LpPool|GlobalAveragePool|GlobalMaxPool|GlobalLpPool", IMAGE},
    {"BatchNormalization|InstanceNormalization|GroupNormalization|LRN", IMAGE},
    {"DepthToSpace|SpaceToDepth|GridSample|RoiAlign", IMAGE},
    {"Resize", .limits = nearest},
    {"Resize", IMAGE},
    {0},
};

const Backend backend_nhwc = {"nhwc", nhwc_supports, .has_other_operators = true};

static const Backend *const backends[] = {&backend_nhwc, &backend_tflite, &backend_tflite_gpu,
                                          &backend_nnef, &backend_onnx};

const Backend *backend_at(int position) {
    return position < COUNT_OF(backends) ? backends[position] : NULL;
}

const Backend *backend_named(const char *name) {
    for (int i = 0; i < COUNT_OF(backends); i++)
        if (string_equal(backends[i]->name, name))
            return backends[i];
    return NULL;
}

const char *backend_names(Arena *arena) {
    Text names = {.arena = arena};
    for (int i = 0; i < COUNT_OF(backends); i++)
        text_format(&names, "%s%s", i ? ", " : "", backends[i]->name);
    return text_string(&names);
}
