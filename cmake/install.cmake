# The program, the shared library with its header, the man page, completion and the .deb.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(gimbal_library SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gimbal_core>)
target_link_libraries(gimbal_library PRIVATE gimbal_core)
target_include_directories(gimbal_library INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(
    gimbal_library PROPERTIES OUTPUT_NAME gimbal EXPORT_NAME gimbal LINKER_LANGUAGE C
                              VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_custom_command(
    OUTPUT gimbal.1 gimbal.bash gimbal.fish
    COMMAND gimbal man > gimbal.1
    COMMAND gimbal completion bash > gimbal.bash
    COMMAND gimbal completion fish > gimbal.fish
    DEPENDS gimbal)
add_custom_target(distributed DEPENDS gimbal gimbal_library gimbal.1 gimbal.bash gimbal.fish)

# The paths are relative to the file, so that an installed tree can be moved.
file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/gimbal.pc.in gimbal.pc @ONLY)
write_basic_package_version_file(gimbal-config-version.cmake COMPATIBILITY SameMajorVersion)

set(built ${PROJECT_BINARY_DIR})
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gimbal)
install(TARGETS gimbal)
install(TARGETS gimbal_library EXPORT gimbal)
install(EXPORT gimbal NAMESPACE gimbal:: FILE gimbal-config.cmake DESTINATION ${package_folder})
install(FILES ${built}/gimbal-config-version.cmake DESTINATION ${package_folder})
install(FILES ${built}/gimbal.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES include/gimbal.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(FILES ${built}/gimbal.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${built}/gimbal.bash RENAME gimbal
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${built}/gimbal.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Gimbal authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
