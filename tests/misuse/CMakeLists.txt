tapewind_add_test(misuse extreme_integers_test.cpp moved_from_test.cpp undefined_test.cpp)
target_link_libraries(test_misuse PRIVATE tapewind_test_files tapewind::distributed)
target_compile_definitions(test_misuse PRIVATE
  BUILT_WITH_ONNX=$<TARGET_EXISTS:tapewind_onnx>)
