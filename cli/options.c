#include "options.h"

const gimbal_option own_options[OWN_OPTION_COUNT] = {
    [OWN_JSON] = {"json", .help = "print the report as JSON"},
    [OWN_QUIET] = {"quiet", .letter = 'q', .help = "print only warnings and errors"},
    [OWN_HELP] = {"help", .letter = 'h', .help = "print this help"},
};

const gimbal_option *option_at(const gimbal_command *command, size_t position) {
    size_t count = 0;
    while (gimbal_command_option(command, count))
        count++;
    if (position < count)
        return gimbal_command_option(command, position);
    return position - count < OWN_OPTION_COUNT ? &own_options[position - count] : NULL;
}
