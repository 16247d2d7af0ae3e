find_package(ZLIB REQUIRED)

add_library(tapewind_test_files STATIC files.cpp)
tapewind_set_warnings(tapewind_test_files)
target_link_libraries(tapewind_test_files PUBLIC tapewind_testing PRIVATE ZLIB::ZLIB)

tapewind_add_test(io mnist_csv_test.cpp mnist_idx_test.cpp)
target_link_libraries(test_io PRIVATE tapewind_test_files)
