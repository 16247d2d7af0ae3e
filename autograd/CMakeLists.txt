tapewind_add_layer(autograd backward.cpp gradcheck.cpp pending.cpp walk.cpp)
