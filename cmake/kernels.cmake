# src/kernels/*.c is plain C. src/kernels/simd/*.c is compiled once for each instruction set.
file(GLOB plain_kernels CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/../src/kernels/*.c)
file(GLOB simd_kernels CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/../src/kernels/simd/*.c)
target_sources(gimbal_core PRIVATE ${plain_kernels})

function(add_instruction_set name)
    if(NOT simd_kernels)
        return()
    endif()
    add_library(kernels_${name} OBJECT ${simd_kernels})
    target_include_directories(kernels_${name} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src)
    target_compile_definitions(kernels_${name} PRIVATE KERNEL_ISA=${name}
                                                       KERNEL_VECTOR="kernels/vector/${name}.h")
    # Fields written one by one and read as a vector would stall until all stores have drained.
    # Unoptimized vector code is too slow to test with, so even a debug build has -O1.
    target_compile_options(kernels_${name} PRIVATE -ffp-contract=fast -fno-tree-slp-vectorize
                                                   $<$<CONFIG:Debug>:-O1> ${ARGN})
    target_sources(gimbal_core PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    add_instruction_set(avx2 -mavx2 -mfma)
    add_instruction_set(avx512 -mfma -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    add_instruction_set(neon)
endif()
