/* A model as people read it: its interface, its nodes with symbolic shapes, and its totals. */
#pragma once

#include "graph/model.h"
#include "report/report.h"

typedef struct ListingOptions {
    bool summary;      /* leaves the nodes out */
    const Node *fault; /* the node at which inference failed, and so the last one; or NULL */
} ListingOptions;

/* Costs an operator that is defined by expansion by building that, and taking it away again. */
void report_listing(Report *report, Model *model, const ListingOptions *options);
