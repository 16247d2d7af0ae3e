tapewind_add_layer(nn
  adam.cpp batches.cpp clip.cpp init.cpp layers.cpp module.cpp optimizer.cpp recurrent.cpp sgd.cpp
  state.cpp
  attention.cpp convolution.cpp distributions.cpp lbfgs.cpp line_search.cpp loss_scaler.cpp normalization.cpp
  rmsprop.cpp schedule.cpp shard.cpp summary.cpp weights.cpp)
