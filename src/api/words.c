#include "api/words.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

gimbal_list words_close(Words words, Arena *arena) {
    LIST_PUSH(arena, &words, NULL);
    return words.items;
}

gimbal_list words_split_at_commas(gimbal_list list, Arena *arena) {
    Words parts = {0};
    for (; list && *list; list++)
        for (char *rest = string_copy(arena, *list); rest;)
            LIST_PUSH(arena, &parts, strsep(&rest, ","));
    return parts.count ? words_close(parts, arena) : NULL;
}

const char *word_split_at_last(const char *word, char sign, const char **tail, Arena *arena) {
    const char *last = strrchr(word, sign);
    if (!last)
        return NULL;
    *tail = last + 1;
    return string_from_bytes(arena, word, (size_t)(last - word));
}

bool word_to_integer(const char *word, int64_t least, int64_t most, int64_t *integer) {
    char *end = NULL;
    errno = 0;
    *integer = strtoll(word, &end, 10);
    return end != word && !*end && !errno && *integer >= least && *integer <= most;
}

const char *word_to_axis(const char *word, int64_t *axis, Arena *arena) {
    const char *number = NULL;
    const char *tensor = word_split_at_last(word, ':', &number, arena);
    return tensor && word_to_integer(number, INT32_MIN, INT32_MAX, axis) ? tensor : NULL;
}

bool job_choose(Job *job, const char *option, const char *word, const char *choices,
                int *position) {
    int found = word ? string_position_among(word, choices) : *position;
    if (word && found < 0)
        return job_misuse(job, "the option \"%s\" takes one of %s, not %s", option, choices,
                          string_quote(job->arena, word));
    *position = found;
    return true;
}

bool job_refuse_word(Job *job, const char *option, const char *form, const char *word) {
    return job_misuse(job, "the option \"%s\" takes the form %s, not %s", option, form,
                      string_quote(job->arena, word));
}
