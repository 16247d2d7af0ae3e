tapewind_add_test(fusion EVERY_ROUTE random_program_test.cpp)
tapewind_add_test(fused behaviour_test.cpp passes_test.cpp plans_test.cpp)
