tapewind_add_layer(core
  backend.cpp formula.cpp layout.cpp names.cpp pool.cpp submit.cpp value.cpp)
