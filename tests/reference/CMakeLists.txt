tapewind_add_test(reference EVERY_ROUTE cases.cpp ops_test.cpp recurrent_test.cpp training_test.cpp)
target_link_libraries(test_reference PRIVATE tapewind_op_table)

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
