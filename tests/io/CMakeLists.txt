find_package(ZLIB REQUIRED)

add_library(tapewind_test_files STATIC files.cpp)
tapewind_set_warnings(tapewind_test_files)
target_link_libraries(tapewind_test_files PUBLIC tapewind_testing PRIVATE ZLIB::ZLIB)

tapewind_add_test(io
  checkpoint_test.cpp csv_test.cpp damaged_samples_test.cpp mnist_csv_test.cpp mnist_idx_test.cpp
  tensor_files_test.cpp weights_test.cpp)
target_link_libraries(test_io PRIVATE tapewind_fuzz_targets tapewind_test_files)
target_compile_definitions(test_io PRIVATE BUILT_WITH_ONNX=$<TARGET_EXISTS:tapewind_onnx>)
set_tests_properties(io PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
if(TARGET tapewind_onnx)
  tapewind_add_test(onnx onnx_import_test.cpp onnx_test.cpp)
  target_link_libraries(test_onnx PRIVATE tapewind_test_files)
endif()
