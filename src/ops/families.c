#include "ops/families.h"

#define FAMILIES(X)                                                                                \
    X(activation)                                                                                  \
    X(along_axis)                                                                                  \
    X(attention)                                                                                   \
    X(block_weight)                                                                                \
    X(cast)                                                                                        \
    X(control)                                                                                     \
    X(convolution)                                                                                 \
    X(detection)                                                                                   \
    X(einsum)                                                                                      \
    X(elementwise)                                                                                 \
    X(feature)                                                                                     \
    X(fourier)                                                                                     \
    X(fused)                                                                                       \
    X(fused_attention)                                                                             \
    X(gguf_block)                                                                                  \
    X(gradient_step)                                                                               \
    X(joining)                                                                                     \
    X(linear_attention)                                                                            \
    X(linear_model)                                                                                \
    X(loss)                                                                                        \
    X(matrix)                                                                                      \
    X(ngram)                                                                                       \
    X(normalization)                                                                               \
    X(optional)                                                                                    \
    X(packing)                                                                                     \
    X(pattern)                                                                                     \
    X(pool)                                                                                        \
    X(quantize)                                                                                    \
    X(quantized)                                                                                   \
    X(random)                                                                                      \
    X(rearranging)                                                                                 \
    X(recurrent)                                                                                   \
    X(reduce)                                                                                      \
    X(regex)                                                                                       \
    X(reshaping)                                                                                   \
    X(resize)                                                                                      \
    X(sampling)                                                                                    \
    X(scan)                                                                                        \
    X(scatter)                                                                                     \
    X(selection)                                                                                   \
    X(sequence)                                                                                    \
    X(slicing)                                                                                     \
    X(source)                                                                                      \
    X(spectral_weight)                                                                             \
    X(string)                                                                                      \
    X(training)                                                                                    \
    X(tree)

#define DECLARE(family) extern const Operator family##_operators[];
FAMILIES(DECLARE)

#define LIST_FAMILY(family) family##_operators,
static const Operator *const families[] = {FAMILIES(LIST_FAMILY)};

Vocabulary *vocabulary_standard(Arena *arena) {
    Vocabulary *vocabulary = vocabulary_create(arena);
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const Operator *op = families[family]; op->name; op++)
            vocabulary_add(vocabulary, op);
    return vocabulary;
}
