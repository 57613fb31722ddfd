# The kernels and their tests alone, which need no library of the target's but its C library.
cmake_minimum_required(VERSION 3.22)
project(gimbal_kernels LANGUAGES C)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(CMAKE_C_STANDARD 17)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-O1 -Wall -Wextra -Werror -fno-math-errno)

set(base arena.c cores.c decimal.c error.c list.c printable.c text.c thread_pool.c)
list(TRANSFORM base PREPEND ${root}/src/base/)
file(GLOB formula ${root}/src/formula/*.c)
add_library(gimbal_core STATIC ${base} ${formula}
                               ${root}/tests/support/testing.c ${root}/tests/kernels/trial.c)
target_include_directories(gimbal_core PUBLIC . ${root}/src ${root}/tests)
target_link_libraries(gimbal_core PUBLIC m pthread -static)
include(${root}/cmake/kernels.cmake)

enable_testing()
file(GLOB programs ${root}/tests/kernels/test_*.c)
foreach(program ${programs})
    get_filename_component(name ${program} NAME_WE)
    add_executable(${name} ${program})
    target_link_libraries(${name} PRIVATE gimbal_core)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
