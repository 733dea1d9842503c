#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <string>
#include <string_view>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"

namespace inr {

// The whole answer to a GET on loopback, from its status line on. cpp-httplib's client would take long to compile.
inline std::string HttpGet(int port, std::string_view path) {
  const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  ABSL_PCHECK(connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0);
  const std::string request = absl::StrCat("GET ", path, " HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n");
  ABSL_PCHECK(write(connection, request.data(), request.size()) == std::ssize(request));
  std::string answer;
  std::array<char, 4096> buffer;
  for (ssize_t size = 0; (size = read(connection, buffer.data(), buffer.size())) > 0;) {
    answer.append(buffer.data(), size);
  }
  close(connection);
  return answer;
}

}  // namespace inr
