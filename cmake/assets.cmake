# Each file in src/report/assets becomes a C string: page.css is `asset_page_css`.
file(GLOB assets CONFIGURE_DEPENDS src/report/assets/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})

set(definitions "")
foreach(asset ${assets})
    get_filename_component(name ${asset} NAME)
    string(MAKE_C_IDENTIFIER ${name} name)
    file(READ ${asset} bytes HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
    string(APPEND definitions "const char asset_${name}[] = \"${bytes}\";\n")
endforeach()
file(GENERATE OUTPUT assets.c CONTENT "${definitions}")
target_sources(gimbal_core PRIVATE ${PROJECT_BINARY_DIR}/assets.c)
