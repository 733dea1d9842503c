// Included as activations-inl.h is. Needs the type U of 32-bit unsigned integers with ^, and ShiftDown and MulLow.

// A bijection of 32-bit integers in which every input bit affects every output bit (MurmurHash3's finaliser). Grids
// and random numbers both use it, so it is part of the model file's format.
INR_INLINE U Scramble(U x) {
  x = MulLow(x ^ ShiftDown<16>(x), 0x85ebca6bU);
  x = MulLow(x ^ ShiftDown<13>(x), 0xc2b2ae35U);
  return x ^ ShiftDown<16>(x);
}
