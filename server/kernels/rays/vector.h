// The files in this folder are single functions of one ray, sample or cell, which the CPU and the GPU both run.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define INR_ANYWHERE __host__ __device__ __forceinline__
#else
#define INR_ANYWHERE inline
#endif

namespace inr::kernels {

// Unlike std::fmin and std::fmax, these are one instruction on a CPU. A NaN in `a` gives `b`.
template <typename T>
INR_ANYWHERE T Least(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
INR_ANYWHERE T Most(T a, T b) {
  return a > b ? a : b;
}
// NaN becomes `low`.
template <typename T>
INR_ANYWHERE T Within(T x, T low, T high) {
  return Least(Most(x, low), high);
}

template <typename T>
struct Vector {
  T x;
  T y;
  T z;

  INR_ANYWHERE T operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  INR_ANYWHERE Vector operator+(Vector b) const { return {x + b.x, y + b.y, z + b.z}; }
  INR_ANYWHERE Vector operator-(Vector b) const { return {x - b.x, y - b.y, z - b.z}; }
  // Element by element.
  INR_ANYWHERE Vector operator*(Vector b) const { return {x * b.x, y * b.y, z * b.z}; }
  INR_ANYWHERE Vector operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
  INR_ANYWHERE Vector operator+(T term) const { return {x + term, y + term, z + term}; }

  template <typename Other>
  INR_ANYWHERE Vector<Other> As() const {
    return {static_cast<Other>(x), static_cast<Other>(y), static_cast<Other>(z)};
  }
};
using Vec3 = Vector<float>;
using Vec3d = Vector<double>;

template <typename T>
INR_ANYWHERE T Dot(Vector<T> a, Vector<T> b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}
template <typename T>
INR_ANYWHERE Vector<T> Cross(Vector<T> a, Vector<T> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
template <typename T>
INR_ANYWHERE T Length(Vector<T> a) {
  return std::sqrt(Dot(a, a));
}
// Zero stays zero.
template <typename T>
INR_ANYWHERE Vector<T> Normalized(Vector<T> a) {
  const T length = Length(a);
  return a * (length > 0 ? 1 / length : 0);
}

template <typename T>
struct Matrix {
  Vector<T> rows[3];

  INR_ANYWHERE Vector<T> operator*(Vector<T> v) const { return {Dot(rows[0], v), Dot(rows[1], v), Dot(rows[2], v)}; }
  INR_ANYWHERE Vector<T> TransposedTimes(Vector<T> v) const { return rows[0] * v.x + rows[1] * v.y + rows[2] * v.z; }
};

}  // namespace inr::kernels
