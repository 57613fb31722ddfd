/* Taking the text of an option apart. */
#pragma once

#include "api/job.h"

typedef LIST(const char *) Words;

gimbal_list words_close(Words words, Arena *arena);

/* The list with each entry split at its commas; NULL for an empty one. */
gimbal_list words_split_at_commas(gimbal_list list, Arena *arena);

/* Stores what follows the last `sign` and returns what precedes it, or NULL if there is none. */
const char *word_split_at_last(const char *word, char sign, const char **tail, Arena *arena);

/* All of the word, as a decimal integer within the range. */
bool word_to_integer(const char *word, int64_t least, int64_t most, int64_t *integer);

/* The tensor of TENSOR:AXIS, whose name may hold colons; or NULL. The axis may be negative. */
const char *word_to_axis(const char *word, int64_t *axis, Arena *arena);

/* Stores the place of `word` among `choices`, written as "fused|lbl", unless the word is NULL. */
bool job_choose(Job *job, const char *option, const char *word, const char *choices, int *position);

/* Fails the job as wrongly used, saying which form the option takes. Returns false. */
bool job_refuse_word(Job *job, const char *option, const char *form, const char *word);
