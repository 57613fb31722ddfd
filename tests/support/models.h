/* Models for tests, from ONNX text. Text that does not begin with a `<...>` header gets IR version
 * 10 and opset 21. Each helper fails the test, printing the error, if what it expects is not so. */
#pragma once

#include "graph/operator.h"
#include "support/testing.h"

/* Read and resolved, with the standard vocabulary. */
Model *testing_parse(Arena *arena, const char *text);

/* Also inferred. */
Model *testing_model(Arena *arena, const char *text);

/* Reading or inferring the model must fail with a message that contains `cause`. */
void testing_refuse(Arena *arena, const char *text, const char *cause);

/* The model as ONNX text. */
const char *testing_print(const Model *model);

/* The value with this name in the main graph. */
Value *testing_value(const Model *model, const char *name);

/* The type of that value as text, such as "float[N,3]". */
const char *testing_type(const Model *model, const char *name);

/* Fails the test with the error's message unless `done`. */
void testing_check(bool done, const Error *error);

void testing_contains(const char *text, const char *part);
