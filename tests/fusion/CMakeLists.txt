tapewind_add_test(fusion EVERY_ROUTE random_program_test.cpp)
tapewind_add_test(fused backoff_test.cpp batches_test.cpp behaviour_test.cpp loops_test.cpp
  passes_test.cpp plans_test.cpp)

if(on_gnu_linux)
  tapewind_add_test(warm_step tripwires.cpp warm_step_test.cpp)
  target_link_libraries(test_warm_step PRIVATE ${CMAKE_DL_LIBS})
  if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize) # There are no tripwires then.
    target_link_options(test_warm_step PRIVATE LINKER:--wrap=dlsym)
  endif()
endif()
