"""Integer kernels that mix and resample, to the same bits on any machine. Only `layout` is imported at run time."""
