/* NumPy's strings are UTF-32 and ONNX's are UTF-8. What is not valid becomes U+FFFD. */
#pragma once

#include "base/list.h"

Bytes utf8_from_utf32(Bytes wide, Arena *arena);
Bytes utf32_from_utf8(Bytes narrow, Arena *arena);
