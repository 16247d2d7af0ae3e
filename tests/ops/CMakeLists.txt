add_library(tapewind_op_table STATIC
  table/array.cpp table/composed.cpp table/elementwise.cpp table/network.cpp table/reduction.cpp
  table/linalg.cpp table/science.cpp table/shaping.cpp table/table.cpp)
tapewind_set_warnings(tapewind_op_table)
target_link_libraries(tapewind_op_table PUBLIC tapewind_testing)

tapewind_add_test(op_table EVERY_ROUTE generic_test.cpp)
target_link_libraries(test_op_table PRIVATE tapewind_op_table)
tapewind_add_test(sweeps sweeps_test.cpp)
target_link_libraries(test_sweeps PRIVATE tapewind_op_table)
tapewind_add_test(real_sizes EVERY_ROUTE
  real_sizes/attention_test.cpp real_sizes/images_test.cpp real_sizes/indexing_test.cpp
  real_sizes/products_test.cpp real_sizes/statistics_test.cpp)
tapewind_add_test(linalg EVERY_ROUTE linalg_test.cpp)
tapewind_add_test(edge_cases EVERY_ROUTE
  common/precision_test.cpp creation/random_test.cpp edge_cases_test.cpp special_cases_test.cpp)
tapewind_add_test(science EVERY_ROUTE
  science/fft_test.cpp science/functions_test.cpp science/subscripts_test.cpp)
