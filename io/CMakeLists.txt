find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)

tapewind_add_layer(io
  atomic_file.cpp checkpoint.cpp csv/numbers.cpp csv/reader.cpp csv/records.cpp csv/table.cpp
  elements.cpp file.cpp idx.cpp mnist.cpp npy.cpp safetensors.cpp safetensors_header.cpp)
target_link_libraries(tapewind_io PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_link_libraries(tapewind PRIVATE ZLIB::ZLIB)
