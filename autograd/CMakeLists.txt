tapewind_add_layer(autograd backward.cpp gradcheck.cpp pending.cpp walk.cpp
  anomalies.cpp checkpoint.cpp custom_op.cpp dependencies.cpp functional.cpp hooks.cpp)
