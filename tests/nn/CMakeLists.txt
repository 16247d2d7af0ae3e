tapewind_add_test(recurrent EVERY_ROUTE recurrent_kernel_test.cpp recurrent_test.cpp)
tapewind_add_test(training batches_test.cpp module_test.cpp optimizer_test.cpp)
