#include "kernels/isa.h"

#include <stdlib.h>
#include <string.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static const struct {
    const char *name;
    int lanes;
} instruction_sets[ISA_COUNT] = {
    [ISA_PORTABLE] = {"portable", 4},
    [ISA_NEON] = {"neon", 4},
    [ISA_AVX2] = {"avx2", 8},
    [ISA_AVX512] = {"avx512", 16},
};

const char *isa_name(Isa isa) {
    return instruction_sets[isa].name;
}

int isa_lanes(Isa isa) {
    return instruction_sets[isa].lanes;
}

bool isa_supported(Isa isa) {
#if defined(__x86_64__)
    if (isa == ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("bmi2");
#elif defined(__aarch64__)
    if (isa == ISA_NEON)
        return true;
#endif
    return isa == ISA_PORTABLE;
}

bool isa_has_spare_adders(Isa isa) {
#if defined(__x86_64__)
    return isa != ISA_PORTABLE && __builtin_cpu_is("amd");
#else
    (void)isa;
    return false;
#endif
}

Isa isa_for_bytes(Isa isa) {
#if defined(__x86_64__)
    if (isa == ISA_AVX512 && !__builtin_cpu_supports("avx512vnni"))
        return ISA_AVX2;
#elif defined(__aarch64__) && defined(__linux__)
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP))
        return ISA_PORTABLE;
#endif
    return isa;
}

bool isa_choose(Isa *isa, Error *error) {
    *isa = ISA_COUNT - 1;
    while (!isa_supported(*isa))
        (*isa)--;
    const char *wanted = getenv("GIMBAL_ISA");
    if (!wanted || !*wanted)
        return true;
    for (Isa named = 0; named < ISA_COUNT; named++) {
        if (strcmp(wanted, isa_name(named)) != 0)
            continue;
        if (!isa_supported(named))
            return error_set(error, "GIMBAL_ISA is %s, which this processor lacks; its best is %s",
                             wanted, isa_name(*isa));
        *isa = named;
        return true;
    }
    return error_set(error, "GIMBAL_ISA is \"%s\", not one of avx512, avx2, neon and portable",
                     wanted);
}
