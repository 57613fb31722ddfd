#include "base/decimal.h"

#include <errno.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Switches this thread alone, and returns the locale to go back to. */
static locale_t enter_c_locale(void) {
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale)
        arena_out_of_memory();
    return uselocale(locale);
}

static void leave_c_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

static double read_number(const char *text, Precision precision, char **end) {
    return precision == PRECISION_FLOAT ? strtof(text, end) : strtod(text, end);
}

bool decimal_parse(const char *text, Precision precision, double *real) {
    locale_t previous = enter_c_locale();
    char *end = NULL;
    errno = 0;
    *real = read_number(text, precision, &end);
    bool overflowed = errno == ERANGE && isinf(*real);
    leave_c_locale(previous);
    return end != text && !*end && !overflowed;
}

void decimal_append(Text *text, double real, Precision precision) {
    char digits[32] = "nan";
    bool single = precision == PRECISION_FLOAT;
    int most = single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    locale_t previous = enter_c_locale();
    for (int count = single ? FLT_DIG : DBL_DIG; !isnan(real) && count <= most; count++) {
        (void)snprintf(digits, sizeof digits, "%.*g", count, real);
        if (read_number(digits, precision, NULL) == real)
            break;
    }
    leave_c_locale(previous);
    text_append(text, digits);
    if (!strpbrk(digits, ".en"))
        text_append(text, ".0");
}

void decimal_append_rounded(Text *text, double real, int digit_count) {
    char digits[32];
    locale_t previous = enter_c_locale();
    (void)snprintf(digits, sizeof digits, "%.*g", digit_count, real);
    leave_c_locale(previous);
    text_append(text, digits);
}
