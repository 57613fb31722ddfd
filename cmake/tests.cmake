# Each tests/FOLDER/test_NAME.c is a cmocka program, and each tool_NAME.c a program that Python
# tests run; the other C files there are shared support.
enable_testing()
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB_RECURSE support CONFIGURE_DEPENDS tests/*.c)
set(programs ${support})
list(FILTER programs INCLUDE REGEX "/(test|tool)_[^/]*$")
list(FILTER support EXCLUDE REGEX "/(test|tool)_[^/]*$")

add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC tests)
target_link_libraries(test_support PUBLIC gimbal_core PkgConfig::CMOCKA)

foreach(program ${programs})
    get_filename_component(name ${program} NAME_WE)
    add_executable(${name} ${program})
    target_link_libraries(${name} PRIVATE test_support)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    if(name MATCHES "^test_")
        add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    endif()
endforeach()
