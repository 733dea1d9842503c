inr_library(networks SOURCES chain.cc field.cc mlp.cc option_fields.cc siren.cc PUBLIC inr_encodings)
