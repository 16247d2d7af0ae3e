tapewind_add_layer(fusion fused.cpp)
