tapewind_add_layer(nn
  adam.cpp batches.cpp clip.cpp init.cpp layers.cpp module.cpp optimizer.cpp recurrent.cpp sgd.cpp
  state.cpp)
