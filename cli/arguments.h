/* Reading a command line into a request. */
#pragma once

#include "options.h"

typedef struct Arguments {
    bool own[OWN_OPTION_COUNT]; /* which of the command line's own flags were given */
    const gimbal_option *missing;
    const char *surplus; /* the first operand too many */
    bool mistaken;       /* an option was wrong, as the request will say */
} Arguments;

/* words[0] is the command's name. */
Arguments arguments_parse(gimbal_request *request, int count, char **words);
