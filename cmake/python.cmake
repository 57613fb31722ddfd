# The package in python/, importable from python/ in the build folder or installed into a wheel.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.c)
Python_add_library(gimbal_python MODULE ${native_sources})
target_compile_definitions(gimbal_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(gimbal_python PRIVATE gimbal_core Python::NumPy)
target_link_options(gimbal_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
set_target_properties(gimbal_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                                               LIBRARY_OUTPUT_DIRECTORY python/gimbal)

if(SKBUILD)
    install(TARGETS gimbal_python DESTINATION gimbal)
    install(TARGETS gimbal DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/gimbal)
    file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} python/gimbal/*.py)
    foreach(module ${modules})
        file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${module} ${PROJECT_BINARY_DIR}/${module} SYMBOLIC)
    endforeach()
endif()
