/* Cutting a model down while it keeps some property, such as making a tool fail. */
#pragma once

#include "graph/model.h"

typedef struct Property {
    /* TRUTH_UNKNOWN, with an error, ends the search. */
    Truth (*holds)(void *user, const Model *model, Error *error);
    void *user;
} Property;

/* A copy of the inferred model, which has the property, from which no one node, output or weight
 * can be taken without losing it. What removed nodes made becomes an input. NULL on failure. */
Model *model_shrink(const Model *model, const Property *property, Arena *arena, Error *error);
