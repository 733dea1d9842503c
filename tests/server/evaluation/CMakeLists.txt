inr_test(evaluation SOURCES evaluate_test.cc hold_out_test.cc LIBRARIES inr_evaluation inr_training)
