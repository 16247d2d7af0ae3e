tapewind_add_layer(ops
  arithmetic.cpp cells.cpp common.cpp comparison.cpp convert.cpp factories.cpp indexing.cpp joining.cpp
  linalg.cpp loss.cpp operands.cpp pointwise.cpp precision.cpp print.cpp random.cpp reduction.cpp softmax.cpp
  sequence.cpp unary.cpp update.cpp views.cpp)
