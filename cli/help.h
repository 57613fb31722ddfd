/* The help, the man page and shell completion, all from the tables of options. */
#pragma once

#include "gimbal.h"

#include <stdio.h>

/* Whether the program serves it itself, and the overview says all about it. */
bool help_is_own_command(const char *name);

void help_overview(FILE *stream);
void help_command(const gimbal_command *command);
void help_man_page(void);

/* False for a shell other than bash, zsh and fish. */
bool help_completion(const char *shell);
