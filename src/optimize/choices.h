/* A test case as a sequence of choices, in which 0 is always the simplest. Cases can then be listed
 * in order of size, drawn at random and shrunk, whatever they stand for. */
#pragma once

#include "base/random.h"

#include <stdbool.h>

enum { MAX_CHOICES = 256 };

typedef struct Choices {
    int made[MAX_CHOICES], options[MAX_CHOICES];
    int given;      /* how many of `made` are to be replayed */
    int count;      /* how many the case has asked for */
    Random *random; /* for those beyond; without it they are 0 */
} Choices;

/* A number from 0 to `options` - 1. */
int choose(Choices *choices, int options);

/* The sum of the choices. */
int choices_size(const Choices *choices);

/* Moves from a case that has been played to the next of at most `size`; false after the last. */
bool choices_advance(Choices *choices, int size);

/* Makes a case as small as it can while `still_holds`, which plays it, says so. */
void choices_shrink(Choices *choices, bool (*still_holds)(void *user, Choices *choices),
                    void *user);
