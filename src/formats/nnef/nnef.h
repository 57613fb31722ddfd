/* NNEF as a folder, tar or gzipped tar: the Khronos standard, and the dialect that tract speaks. */
#pragma once

#include "formats/format.h"

extern const Format format_nnef;
