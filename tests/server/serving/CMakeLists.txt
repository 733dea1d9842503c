inr_test(model_cache SOURCES model_cache_test.cc LIBRARIES inr_model_cache)
inr_test(serving SOURCES derivatives_test.cc model_file_test.cc render_test.cc LIBRARIES inr_training inr_networks)
