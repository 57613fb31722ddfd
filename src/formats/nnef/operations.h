/* The operations of NNEF and of tract's registries, one row each. */
#pragma once

#include "formats/nnef/syntax.h"

typedef struct Call Call;

/* A row has one of `read`, `meaning` and `onnx`, or `read` with the `onnx` that it builds. */
typedef struct Operation {
    const char *name;
    const char *parameters; /* as a fragment declares them, without types */

    /* Alone, it makes the row serve the writer too: the parameters that are attributes of this
     * operator have their names, and the others are its inputs. */
    const char *onnx;
    Item (*read)(Call *call);
    const char *meaning; /* an NNEF expression in the parameters and `in_tract` */
} Operation;

/* The parameters that every operation on a sliding window has. */
#define WINDOW "border = 'constant', padding = [], stride = [], dilation = []"

/* Each is closed by a zeroed row. */
extern const Operation operations_plain[], operations_compound[], operations_of_views[],
    operations_of_windows[], operations_of_arithmetic[], operations_of_graphs[];

/* Those, and then NULL. */
extern const Operation *const operation_tables[];

/* NULL if there is none. */
const Operation *operation_named(const char *name);

/* The row that is just this operator, or NULL. */
const Operation *operation_of_operator(const char *onnx);

Parameters operation_parameters(const Operation *operation, Arena *arena, Error *error);
