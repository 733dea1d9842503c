// Part of scalar.h. Non-negative floats sort as their bits do, so passes that each count by the next digit of those
// bits find a threshold without sorting or copying.

inline constexpr int kDigitBits = 8;
inline constexpr int kDigits = 1 << kDigitBits;

// The digit at `shift` of a value's weight, or 0 unless the digits above it are `prefix`. Zeros need not be counted.
INR_INLINE uint32_t DigitOf(float value, float importance, uint32_t prefix, int shift) {
  const float weight = Abs(value) * importance;
  uint32_t bits = 0;
  memcpy(&bits, &weight, sizeof(bits));
  bits >>= shift;
  return bits >> kDigitBits == prefix ? bits % kDigits : 0;
}

// Appends the threshold's next digit to `prefix`, and takes the values with greater digits off `rank`.
INR_INLINE void AppendDigit(const uint32_t* counts, int64_t& rank, uint32_t& prefix) {
  uint32_t digit = kDigits - 1;
  for (; digit > 0 && std::cmp_less_equal(counts[digit], rank); --digit) rank -= counts[digit];
  prefix = prefix << kDigitBits | digit;
}
