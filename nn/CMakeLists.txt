tapewind_add_layer(nn
  adam.cpp attention.cpp batches.cpp clip.cpp convolution.cpp distributions.cpp init.cpp layers.cpp
  lbfgs.cpp line_search.cpp loss_scaler.cpp module.cpp normalization.cpp optimizer.cpp recurrent.cpp
  rmsprop.cpp row_source.cpp schedule.cpp sequential.cpp sgd.cpp shard.cpp state.cpp summary.cpp
  weights.cpp)
