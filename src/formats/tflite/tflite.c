#include "formats/tflite/tflite.h"

#include "base/bytes.h"

static bool recognise(const Source *source) {
    return source->contents.size >= 8 && bytes_have_prefix(bytes_skip(source->contents, 4), "TFL3");
}

const Format format_tflite = {"tflite", {".tflite"}, recognise, tflite_read, tflite_write};
