inr_library(extractors SOURCES area_resize.cc extractor.cc mfcc.cc resnet.cc sequence.cc PUBLIC inr_encodings)
