/* Reals as decimal text, exactly and whatever the locale of the program around us. */
#pragma once

#include "base/text.h"

typedef enum Precision { PRECISION_FLOAT, PRECISION_DOUBLE } Precision;

/* Reads all of `text`, as strtod spells numbers, rounding once. False if it is not a number or is
 * too large for the precision. */
bool decimal_parse(const char *text, Precision precision, double *real);

/* Appends few digits that read back as the same number, always with a point or an exponent; or
 * "inf", "-inf" or "nan". */
void decimal_append(Text *text, double real, Precision precision);

/* Appends the number as "%.*g" spells it. */
void decimal_append_rounded(Text *text, double real, int digit_count);
