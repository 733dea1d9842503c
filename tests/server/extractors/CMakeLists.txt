inr_test(extractors SOURCES extractor_test.cc LIBRARIES inr_extractors)
