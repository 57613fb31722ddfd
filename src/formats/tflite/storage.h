/* The bytes of a constant as the file holds them. Weights that are turned or rounded on the way are
 * made a band at a time while the file is written, so that no copy of them is ever whole. */
#pragma once

#include "formats/tflite/file.h"

RopePiece lite_stored_piece(const LiteTensor *constant, Isa isa, Arena *arena);
