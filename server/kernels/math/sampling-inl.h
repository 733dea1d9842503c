// Included after hash-inl.h. Also needs the type D of as many doubles as U has integers, and AddLow, XorWith, ToReal,
// SplatReal, Floor and AtMost.

// Sets the index of the pixel that `sample` draws, and the coordinates of its centre.
INR_INLINE void LocateSample(const kernels::PixelBatch& batch, const kernels::PixelDraw& draw, const U& sample,
                             D& pixel, D& x, D& y) {
  const U phase = AddLow(Scramble(XorWith(sample, draw.key)), draw.advance);
  const D place = (ToReal(sample) + ToReal(phase) * SplatReal(0x1p-32)) * SplatReal(draw.run);
  pixel = AtMost(Floor(place), static_cast<double>(batch.width) * batch.height - 1);
  const D row = Floor((pixel + SplatReal(0.5)) * SplatReal(1.0 / batch.width));
  x = (pixel - row * SplatReal(batch.width) + SplatReal(0.5)) * SplatReal(1.0 / batch.width);
  y = (row + SplatReal(0.5)) * SplatReal(1.0 / batch.height);
}
