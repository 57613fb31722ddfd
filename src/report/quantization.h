/* What quantising a model did to each layer and to its results. */
#pragma once

#include "quantize/quantize.h"
#include "report/report.h"

/* The members "layers", "float_operators", "errors", "measured_samples" and "integer_ports". */
void report_quantization(Report *report, const Quantization *quantization);
