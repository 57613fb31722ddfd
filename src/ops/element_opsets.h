/* For operators that gained element types in later opsets. */
#pragma once

#include "graph/operator.h"

/* The first opset that takes each kind of T; 0 where the operator always did. */
typedef struct ElementOpsets {
    int reals, small_reals;         /* the last of 8 bits or fewer */
    int float16, bfloat16, float64; /* where they came later than the other reals */
    int integers, narrow_integers;  /* the last of 16 bits or fewer */
    int others;                     /* bool and string */
} ElementOpsets;

/* For a type that we compute with and no file may hold. */
enum { NO_OPSET = NEWEST_OPSET + 1 };

/* An `oldest_opset` hook that reads the operator's `data`. */
int oldest_for_element(const Node *node);

/* For a descriptor: `LATER_TYPES(.integers = 14, .bfloat16 = 13)` */
#define ELEMENT_OPSETS(...) .data = (&(const ElementOpsets){__VA_ARGS__})
#define LATER_TYPES(...) .oldest_opset = oldest_for_element, ELEMENT_OPSETS(__VA_ARGS__)

/* Whether an input or output of the node has this element type. */
bool node_has_element(const Node *node, ElementType element);

/* An `oldest_opset` hook for operators that took bfloat16 in opset 22 or 28. */
int bfloat16_since_22(const Node *node);
int bfloat16_since_28(const Node *node);

/* The `oldest_opset` of the views that no opset has for the 8-bit floats and narrower types. */
int oldest_for_wide_elements(const Node *node);

/* That of the views that took the 8-bit floats in opset 21. */
int oldest_for_small_floats(const Node *node);
