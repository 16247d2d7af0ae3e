tapewind_add_test(tape backward_test.cpp cost_test.cpp derivatives_test.cpp gradcheck_test.cpp)
tapewind_add_test(transforms forward_test.cpp vmap_test.cpp)
