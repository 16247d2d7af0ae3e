find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)

tapewind_add_layer(io *.cpp csv/*.cpp)
target_link_libraries(tapewind_io PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_link_libraries(tapewind PRIVATE ZLIB::ZLIB ${CMAKE_DL_LIBS})

# libzip is never linked: weights/zip.cpp loads it, by its versioned name, when it is first needed.
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)
mark_as_advanced(LIBZIP_INCLUDE_DIR LIBZIP_LIBRARY)
file(REAL_PATH ${LIBZIP_LIBRARY} libzip_file)
string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" libzip_file ${libzip_file})

tapewind_add_layer(weights weights/*.cpp)
target_link_libraries(tapewind_weights PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(tapewind_weights SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_compile_definitions(tapewind_weights PRIVATE TAPEWIND_LIBZIP_FILE="${libzip_file}")
