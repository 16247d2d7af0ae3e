tapewind_add_layer(ops
  activation.cpp arithmetic.cpp attention.cpp cells.cpp common.cpp comparison.cpp convert.cpp
  convolution.cpp einsum.cpp factories.cpp generator.cpp indexing.cpp joining.cpp linalg.cpp
  loss.cpp multinomial.cpp normalization.cpp operands.cpp ordering.cpp pointwise.cpp
  pointwise_loss.cpp pooling.cpp precision.cpp print.cpp random.cpp rearranging.cpp reduction.cpp
  sequence.cpp softmax.cpp statistics.cpp unary.cpp update.cpp views.cpp windows.cpp)
