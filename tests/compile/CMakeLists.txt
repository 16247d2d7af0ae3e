tapewind_add_test(compile compile_test.cpp scan_test.cpp)

if(NOT on_gnu_linux)
  return()
endif()
# It compiles what it saves, with the compiler that built it.
tapewind_add_test(save_c c_library.cpp save_c_test.cpp)
target_link_libraries(test_save_c PRIVATE tapewind_op_table ${CMAKE_DL_LIBS})
target_compile_definitions(test_save_c PRIVATE TAPEWIND_COMPILER="${CMAKE_CXX_COMPILER}")
