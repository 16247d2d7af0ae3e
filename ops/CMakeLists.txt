tapewind_add_layer(ops
  arithmetic.cpp cells.cpp common.cpp comparison.cpp convert.cpp factories.cpp indexing.cpp joining.cpp
  linalg.cpp loss.cpp operands.cpp pointwise.cpp precision.cpp print.cpp random.cpp reduction.cpp softmax.cpp
  sequence.cpp unary.cpp update.cpp views.cpp
  activation.cpp attention.cpp convolution.cpp einsum.cpp generator.cpp normalization.cpp ordering.cpp
  pointwise_loss.cpp pooling.cpp rearranging.cpp statistics.cpp windows.cpp)
