# libarchive.so brings libxml2, ICU and the C++ library with it for formats that Gimbal never
# reads. Loading them takes longer than optimizing a small model, and they would make up most of the
# wheel, so where it can be done only the parts in use are linked in.
include(CheckCSourceCompiles)
include(CMakePushCheckState)

set(trimmed_archive -l:libarchive.a -Wl,--gc-sections,--exclude-libs,libarchive.a
                    nettle lzma zstd bz2 z)
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_QUIET ON)
set(CMAKE_REQUIRED_INCLUDES ${ARCHIVE_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LINK_OPTIONS -shared -Wl,-z,defs,--undefined=main)
set(CMAKE_REQUIRED_LIBRARIES ${trimmed_archive})
check_c_source_compiles(
    "#include <archive.h>
    int main(void) {
        return archive_read_support_format_zip(0) + archive_read_support_format_tar(0) +
               archive_write_set_format_zip(0) + archive_write_set_format_pax_restricted(0);
    }"
    GIMBAL_TRIM_ARCHIVE)
cmake_pop_check_state()

if(GIMBAL_TRIM_ARCHIVE)
    target_include_directories(gimbal_core PUBLIC ${ARCHIVE_INCLUDE_DIRS})
    target_link_libraries(gimbal_core PUBLIC ${trimmed_archive})
else()
    target_link_libraries(gimbal_core PUBLIC PkgConfig::ARCHIVE)
endif()
