#include "optimize/choices.h"

#include <stddef.h>

int choose(Choices *choices, int options) {
    if (choices->count == MAX_CHOICES)
        return 0;
    int *made = &choices->made[choices->count];
    if (choices->count >= choices->given)
        *made = choices->random ? (int)random_between(choices->random, 0, options - 1) : 0;
    if (*made >= options)
        *made = options - 1;
    choices->options[choices->count++] = options;
    return *made;
}

int choices_size(const Choices *choices) {
    int size = 0;
    for (int i = 0; i < choices->count; i++)
        size += choices->made[i];
    return size;
}

bool choices_advance(Choices *choices, int size) {
    int used = choices_size(choices);
    for (int last = choices->count - 1; last >= 0; last--) {
        if (used < size && choices->made[last] + 1 < choices->options[last]) {
            choices->made[last]++;
            choices->given = last + 1;
            choices->count = 0;
            return true;
        }
        used -= choices->made[last];
    }
    return false;
}

/* Lowers or drops the choice at `first`, and with it any at `second`, since sizes come in pairs. */
static Choices simplified(const Choices *choices, int first, int second, bool drops) {
    Choices simpler = *choices;
    simpler.given = choices->count - drops;
    simpler.count = 0;
    simpler.random = NULL;
    simpler.made[first] -= simpler.made[first] > 0;
    if (second > first && !drops)
        simpler.made[second] -= simpler.made[second] > 0;
    for (int i = second; drops && i < simpler.given; i++)
        simpler.made[i] = simpler.made[i + 1];
    return simpler;
}

void choices_shrink(Choices *choices, bool (*still_holds)(void *user, Choices *choices),
                    void *user) {
    for (int before = choices_size(choices) + 1; choices_size(choices) < before;) {
        before = choices_size(choices);
        for (int first = 0; first < choices->count; first++) {
            for (int way = 2 * first; way < 2 * choices->count && choices->made[first]; way++) {
                Choices simpler = simplified(choices, first, way / 2, way % 2);
                if (still_holds(user, &simpler) && choices_size(&simpler) < choices_size(choices))
                    *choices = simpler;
            }
        }
    }
}
