/* An operator on operands in other layouts than ONNX's, such as a channels-last Conv. It is a call
 * of a model-local function in the domain "gimbal.nhwc" whose body is that one operator between
 * Transposes, so it is valid ONNX and means the same to every runtime. */
#pragma once

#include "graph/builder.h"
#include "index/order.h"

#define LAYOUT_DOMAIN "gimbal.nhwc"

/* Operands past these are always in ONNX's layout. */
enum { MAX_LAID_OPERANDS = 10 };

/* How each operand is held, from ONNX's order: channels-last is {0,2,3,1}. An order of rank 0
 * leaves the operand as ONNX has it. */
typedef struct OperandOrders {
    Order inputs[MAX_LAID_OPERANDS], outputs[MAX_LAID_OPERANDS];
} OperandOrders;

typedef struct LayoutCall {
    /* The operator as ONNX has it, inferred: node_is, node_int, node_window, resize_axis and its
     * shapes all speak in ONNX's order. Its operands stand for the call's at the same positions;
     * take the data of reordered weights from the call. */
    const Node *inner;
    OperandOrders orders;
} LayoutCall;

bool node_is_layout_call(const Node *node);

/* The name of the operator inside such a call. */
const char *layout_call_operator(const Node *node);

/* False unless the node is an inferred call of that form. The result lies in `arena`. */
bool layout_call_open(const Node *node, LayoutCall *call, Arena *arena);

/* What `pattern` computes, on `inputs` that are in these orders, with outputs in theirs. */
Value **build_layout_call(Builder *builder, const Node *pattern, Values inputs,
                          const OperandOrders *orders);

/* The value itself if the order moves nothing. */
Value *build_reordered(Builder *builder, Value *value, Order order);

/* What a Transpose node does to an input of known rank. */
Order transpose_order(const Node *node);
