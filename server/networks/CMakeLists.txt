inr_library(networks
  SOURCES bacon.cc banf.cc chain.cc field.cc finer.cc gauss.cc incode.cc mfn.cc mlp.cc network.cc option_fields.cc
          siren.cc smn.cc tuner.cc wire.cc
  PUBLIC inr_encodings
  PRIVATE inr_extractors)
