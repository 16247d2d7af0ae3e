tapewind_add_test(core random_test.cpp tensor_test.cpp types_test.cpp)
