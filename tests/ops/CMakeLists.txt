tapewind_add_test(op_table EVERY_ROUTE
  generic_test.cpp table/array.cpp table/elementwise.cpp table/network.cpp table/reduction.cpp
  table/shaping.cpp)
tapewind_add_test(edge_cases EVERY_ROUTE edge_cases_test.cpp precision_test.cpp)
