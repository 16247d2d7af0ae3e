tapewind_add_test(reference EVERY_ROUTE cases.cpp recurrent_test.cpp training_test.cpp)

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
