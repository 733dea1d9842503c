#pragma once
#include <cstdio>
#include <cstdlib>
namespace inr {
inline double Tune(const char* name, double usual) {
  const char* v = std::getenv(name);
  return v ? std::atof(v) : usual;
}
}  // namespace inr
