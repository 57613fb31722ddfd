/* Changing a model's inputs and outputs at its user's request. */
#pragma once

#include "graph/model.h"

/* Each size is a number, a name, or "?" to leave it as it is. A symbol that gets a number in this
 * way gets it in the other inputs too, unless they are given shapes of their own. */
typedef struct ShapeEdit {
    const char *input;
    LIST(const char *) sizes;
} ShapeEdit;

typedef struct SymbolEdit {
    const char *name;
    int64_t size;
} SymbolEdit;

typedef LIST(const char *) Names;

typedef struct InterfaceEdit {
    LIST(ShapeEdit) shapes;
    LIST(SymbolEdit) symbols;
    /* Where to cut. Each entry is a tensor's name, or else several between commas. The named
     * inputs come first, and then those of the original that are still needed. */
    Names inputs, outputs;
    bool freeze_inputs;
    bool allows_absent_symbols;
} InterfaceEdit;

/* Edits a resolved model and infers it. An empty edit only infers, and leaves what the model
 * declares as it is. If inference fails, the values before the fault have their types. */
bool model_edit_interface(Model *model, const InterfaceEdit *edit, Error *error);

/* The value of the main graph with this name, or NULL, with an error that suggests another. */
Value *model_find_value(const Model *model, const char *name, Error *error);

/* Fails, saying that the graph has no input of this name and which ones it has. */
bool graph_refuse_input(const Graph *graph, const char *name, Arena *arena, Error *error);

/* What inference found, with the model's own names for the sizes that it could not name. */
Type graph_output_type(const Graph *graph, int position);
