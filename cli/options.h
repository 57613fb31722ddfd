/* A command's options: the library's, and then those that only a command line has. */
#pragma once

#include "gimbal.h"

enum { OWN_JSON, OWN_QUIET, OWN_HELP, OWN_OPTION_COUNT };

extern const gimbal_option own_options[OWN_OPTION_COUNT];

/* NULL past the last. */
const gimbal_option *option_at(const gimbal_command *command, size_t position);

#define EACH_COMMAND(command)                                                                      \
    for (size_t command##_position = 0; ((command) = gimbal_command_at(command##_position));       \
         command##_position++)

#define EACH_OPTION(option, command)                                                               \
    for (size_t option##_position = 0; ((option) = option_at(command, option##_position));         \
         option##_position++)

static inline bool option_is_operand(const gimbal_option *option) {
    return option->kind == GIMBAL_OPTION_OPERAND || option->kind == GIMBAL_OPTION_WORDS;
}
