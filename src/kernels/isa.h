/* The instruction sets, and the choice among them at run time.
 *
 * A file in kernels/simd/ is compiled once for each, and gives its functions in one table:
 *
 *     KERNEL_DECLARE(PoolKernels, pool_kernels);          in a header
 *     const PoolKernels KERNEL(pool_kernels) = {...};     in kernels/simd/pool.c
 *     KERNEL_SELECT(pool_kernels, isa)->average(...);     in a caller
 */
#pragma once

#include "base/error.h"

/* Of those that a machine supports, the last is the fastest. */
typedef enum Isa { ISA_PORTABLE, ISA_NEON, ISA_AVX2, ISA_AVX512, ISA_COUNT } Isa;

const char *isa_name(Isa isa);
bool isa_supported(Isa isa);

/* The fastest, or the one that GIMBAL_ISA names; fails if that is unknown or unsupported. */
bool isa_choose(Isa *isa, Error *error);

/* Whether additions have units of their own beside the multiply-adds, as on AMD's Zen. */
bool isa_has_spare_adders(Isa isa);

/* `isa`, or the one below it if the processor lacks its dot product of bytes. */
Isa isa_for_bytes(Isa isa);

/* The floats in one vector. */
int isa_lanes(Isa isa);

#define KERNEL_JOIN(name, isa) name##_##isa
#define KERNEL_FOR(name, isa) KERNEL_JOIN(name, isa)
#define KERNEL(name) KERNEL_FOR(name, KERNEL_ISA)

#define KERNEL_DECLARE(Table, name)                                                                \
    extern const Table name##_portable, name##_neon, name##_avx2, name##_avx512

#if defined(__x86_64__)
#define KERNEL_SELECT(name, isa)                                                                   \
    ((isa) == ISA_AVX512 ? &name##_avx512 : (isa) == ISA_AVX2 ? &name##_avx2 : &name##_portable)
#elif defined(__aarch64__)
#define KERNEL_SELECT(name, isa) ((isa) == ISA_NEON ? &name##_neon : &name##_portable)
#else
#define KERNEL_SELECT(name, isa) ((void)(isa), &name##_portable)
#endif
