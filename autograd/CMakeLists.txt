tapewind_add_layer(autograd
  anomalies.cpp backward.cpp checkpoint.cpp custom_op.cpp dependencies.cpp functional.cpp
  gradcheck.cpp hooks.cpp pending.cpp walk.cpp)
