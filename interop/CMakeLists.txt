tapewind_add_layer(interop borrow.cpp kernel.cpp)
