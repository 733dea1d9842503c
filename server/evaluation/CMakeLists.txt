inr_library(evaluation
  SOURCES evaluate.cc figures.cc gradient_psnr.cc hold_out.cc scene_scorer.cc scorer.cc spectrum.cc ssim.cc
  PUBLIC inr_serving
  PRIVATE inr_tensors)
target_compile_options(inr_evaluation PRIVATE -O3)
