# The program `fuzzer`: libFuzzer over the targets in tests/fuzz.
set(readers ${sources})
list(FILTER readers INCLUDE REGEX "/src/formats/")
set_source_files_properties(${readers} PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)

file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
list(FILTER fuzzer_sources EXCLUDE REGEX "/test_[^/]*$")
add_executable(fuzzer ${fuzzer_sources})
target_include_directories(fuzzer PRIVATE tests)
target_compile_definitions(fuzzer PRIVATE TAKES_ONE_JOB)
target_link_libraries(fuzzer PRIVATE gimbal_core -fsanitize=fuzzer)
