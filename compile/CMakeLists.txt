tapewind_add_layer(compile *.cpp)
tapewind_add_layer(c c/*.cpp)
tapewind_optimise_lightly(tapewind_c)
