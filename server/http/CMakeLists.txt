inr_library(http SOURCES http_server.cc PUBLIC inr_base PRIVATE httplib::httplib)
# The library is one large header, and nothing here is hot.
target_compile_options(inr_http PRIVATE -O0)
