tapewind_add_layer(core
  backend.cpp entry.cpp formula.cpp layout.cpp names.cpp observer.cpp pool.cpp record.cpp
  shortage.cpp submit.cpp tensor.cpp value.cpp widening.cpp)
