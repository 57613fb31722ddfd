cmake_minimum_required(VERSION 3.22)
project(gimbal VERSION 0.1.0 DESCRIPTION "Optimize, convert, verify and run ONNX models" LANGUAGES C)

option(GIMBAL_TESTS "Build the C tests" OFF)
option(GIMBAL_PYTHON "Build the Python package" ${GIMBAL_TESTS})
option(GIMBAL_FUZZ "Build the libFuzzer targets; needs clang" OFF)
option(GIMBAL_WERROR "Treat warnings as errors" OFF)
set(GIMBAL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -fno-math-errno $<$<BOOL:${GIMBAL_WERROR}>:-Werror>)
if(GIMBAL_FUZZ)
    set(GIMBAL_SANITIZE address,undefined)
    # Tracing comparisons costs more than it finds, except in readers: see cmake/fuzz.cmake.
    add_compile_options(-O1 -fsanitize-coverage=inline-8bit-counters,pc-table)
    add_compile_definitions(__SANITIZE_ADDRESS__) # as gcc does
endif()
if(GIMBAL_SANITIZE)
    add_compile_options(-g1 -fsanitize=${GIMBAL_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${GIMBAL_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPENDENCIES IMPORTED_TARGET libxxhash jansson yaml-0.1)
pkg_check_modules(ARCHIVE IMPORTED_TARGET libarchive)
if(NOT DEPENDENCIES_FOUND OR NOT ARCHIVE_FOUND)
    message(FATAL_ERROR "Gimbal needs the headers of xxHash, Jansson, libyaml and libarchive:\n"
                        " apt install libxxhash-dev libjansson-dev libyaml-dev libarchive-dev\n"
                        " brew install xxhash jansson libyaml libarchive")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/kernels/")
add_library(gimbal_core STATIC ${sources})
target_include_directories(gimbal_core PUBLIC src include)
target_link_libraries(gimbal_core PUBLIC PkgConfig::DEPENDENCIES Threads::Threads m)

set_source_files_properties(src/api/job.c PROPERTIES COMPILE_DEFINITIONS
                                                     GIMBAL_VERSION="${PROJECT_VERSION}")
# Plain evaluation spends its time in these loops, which GCC vectorizes only from -O3 on.
set_source_files_properties(src/formula/block.c src/graph/numbers.c
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
include(cmake/archive.cmake)
include(cmake/assets.cmake)
include(cmake/kernels.cmake)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(gimbal ${cli_sources})
target_link_libraries(gimbal PRIVATE gimbal_core)

if(GIMBAL_PYTHON)
    include(cmake/python.cmake)
endif()
if(NOT SKBUILD)
    include(cmake/install.cmake)
endif()
if(GIMBAL_FUZZ)
    include(cmake/fuzz.cmake)
endif()
if(GIMBAL_TESTS)
    include(cmake/tests.cmake)
    set_target_properties(gimbal_library PROPERTIES EXCLUDE_FROM_ALL OFF)
    foreach(example classify stream_audio)
        add_executable(${example} examples/${example}.c)
        target_link_libraries(${example} PRIVATE gimbal_core)
    endforeach()
endif()
