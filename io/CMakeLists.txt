find_package(ZLIB REQUIRED)

tapewind_add_layer(io csv.cpp file.cpp idx.cpp mnist.cpp)
target_link_libraries(tapewind_io PRIVATE ZLIB::ZLIB)
target_link_libraries(tapewind PRIVATE ZLIB::ZLIB)
