/* The limits that docs/limits.md states. Each is far above what real models need. Bounds on how
 * hard a pass tries, which a user never meets as a refusal, stay with the pass. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Tensors. No tensor has more elements, so sums and products of a few sizes stay inside 64 bits. */
enum { MAX_RANK = 12 };
#define MAX_ELEMENTS (INT64_C(1) << 40)
enum { MAX_VALUE_NESTING = 8 }; /* of sequences, maps and optionals that a caller gives */

/* A symbolic size that would grow past these becomes a new symbol. */
enum { MAX_TERMS = 48, MAX_DEGREE = 14 };

/* How deep subgraphs and calls may nest, and how many nodes all calls may expand to. */
enum { MAX_NESTING = 64, MAX_EXPANDED_NODES = 1000000 };

/* How much is read from a pipe or device, which cannot be mapped. */
#define MAX_PIPED_SIZE ((size_t)1 << 31)

/* ONNX. Protobuf's limit is 2 GiB, and its C++ parser needs a little room below that. */
#define MAX_PROTOBUF_SIZE ((size_t)INT32_MAX - 1024)
/* A subgraph is three messages deeper than its graph, and the rest is room for types. */
enum { MAX_MESSAGE_DEPTH = 3 * MAX_NESTING + 32 };
enum { MAX_ATTRIBUTES = 1024, MAX_OPSETS = 1024 };
/* How many bytes all sparse tensors of a model may expand to. Further ones count as missing. */
#define MAX_EXPANDED_SPARSE ((size_t)1 << 30)

/* TFLite. */
enum { MAX_SUBGRAPH_DEPTH = 32 };
/* States past this many elements in all have no default, and the caller gives their zeros. */
enum { MAX_STATE_ZEROS = 1 << 24 };

/* NNEF. Each scan infers the scans inside it again. */
enum { MAX_SYNTAX_NESTING = 64, MAX_EVALUATION_DEPTH = 600, MAX_SCAN_NESTING = 4 };
enum { MAX_SUBMODELS = 256, MAX_SUBMODEL_NESTING = 8 };
/* What a text may spend on expanding: a step takes up to about 100 bytes. */
enum { STEPS_OF_ANY_TEXT = 1 << 22, STEPS_PER_BYTE = 16, MAX_EXPANSION_STEPS = 1 << 30 };

/* What an archive may expand to: deflate itself stays below this ratio. */
#define MAX_ARCHIVE_SIZE ((size_t)1 << 35)
enum { MAX_ARCHIVE_RATIO = 1100 };

/* A YAML file; nodes are counted with every alias expanded. */
enum { YAML_MAX_BYTES = 1 << 26, YAML_MAX_DEPTH = 32, YAML_MAX_NODES = 1 << 22 };

/* Folding is for preparing weights, not for running a model: what one node may cost, and how long
 * a string that it reads may be. */
enum { MAX_FOLDED_MULTIPLY_ADDS = 1 << 30, MAX_FOLDED_STRING = 1024 };
/* For a Loop, or a node whose result's size only running it tells. */
enum { MAX_FOLDED_STEPS = 10000, MAX_FOLDED_BYTES = 64 << 20 };

/* What one run on seeded inputs may take to verify a model; the steps are beyond one for each node.
 */
enum { MAX_VERIFIED_STEPS = 1 << 18 };
#define MAX_VERIFIED_BYTES ((size_t)8 << 30)

/* Running: the elements of a seeded input, and the terms that the interpreter sums for a node. */
enum { MAX_DRAWN_ELEMENTS = 1 << 28 };
#define MAX_SUMMED_TERMS (INT64_C(1) << 48)

/* Of one tensor in exported C. */
#define MAX_EXPORTED_BYTES (INT64_C(1) << 31)

/* Streams and accelerators. */
enum { MAX_PULSE = 1 << 16 };
enum { MAX_CORES = 1024, MAX_GRAPH_TILES = 1 << 24, MAX_GRAPH_EDGES = 1 << 26 };
#define MAX_ENERGY 1e15
#define MAX_MOVED_BITS 0x1p52
