tapewind_add_test(core support/pool_test.cpp processors_test.cpp values/tensor_test.cpp
  values/types_test.cpp)
target_link_libraries(test_core PRIVATE tapewind_test_files)
