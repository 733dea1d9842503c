inr_test(model_cache SOURCES model_cache_test.cc LIBRARIES inr_model_cache)
