/* What came of comparing two models. */
#pragma once

#include "report/report.h"
#include "verify/verify.h"

typedef enum VerificationDetail {
    DETAIL_VERDICT,
    DETAIL_OUTPUTS,
    DETAIL_NODES,
} VerificationDetail;

/* Sets the member "verification". The reason for a verdict other than "same" is only there, as
 * the caller makes it an error or a warning. */
void report_verification(Report *report, const Verification *verification,
                         VerificationDetail detail);

/* Warns of how far float16 weights move the outputs, from a comparison with the float model. */
void report_rounding(Report *report, const Verification *verification);
