#include "server/formats/vips_runtime.h"

#include <string_view>

#include "absl/base/call_once.h"
#include "absl/log/absl_check.h"

#include "server/base/status.h"

namespace inr {

void StartVips() {
  static absl::once_flag once;
  absl::call_once(once, [] {
    ABSL_CHECK_EQ(VIPS_INIT("inr"), 0) << vips_error_buffer();
    vips_cache_set_max(0);
    vips_concurrency_set(1);
    vips_operation_block_set("VipsForeignLoad", TRUE);
    for (const char* loader :
         {"VipsForeignLoadPng", "VipsForeignLoadJpeg", "VipsForeignLoadWebp", "VipsForeignLoadTiff"}) {
      vips_operation_block_set(loader, FALSE);
    }
    // Warnings are about oddities in users' files, and do not belong in the server's log.
    g_log_set_handler("VIPS", G_LOG_LEVEL_WARNING, [](const char*, GLogLevelFlags, const char*, void*) {}, nullptr);
  });
}

std::string TakeVipsError() {
  char* const log = vips_error_buffer_copy();
  const std::string_view messages = log;
  std::string first = Quoted(messages.substr(0, messages.find('\n')));
  g_free(log);
  return first;
}

VipsBandFormat ToBandFormat(v1::ElementType type) {
  if (type == v1::ELEMENT_TYPE_UINT8) return VIPS_FORMAT_UCHAR;
  return type == v1::ELEMENT_TYPE_UINT16 ? VIPS_FORMAT_USHORT : VIPS_FORMAT_FLOAT;
}

}  // namespace inr
