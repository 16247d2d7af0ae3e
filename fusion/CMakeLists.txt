tapewind_add_layer(fusion
  explain.cpp fused.cpp graph.cpp one_by_one.cpp plan.cpp plan_cache.cpp recorder.cpp recording.cpp
  trace.cpp
  passes/assign_stages.cpp passes/compose.cpp passes/drop_dead.cpp passes/drop_repeats.cpp
  passes/fold_fills.cpp passes/join_sums.cpp passes/merge_maps.cpp passes/order_faults.cpp
  passes/order_updates.cpp passes/plan_memory.cpp passes/stack_products.cpp)
