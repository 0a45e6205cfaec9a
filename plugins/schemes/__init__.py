"""Watermarking schemes. Each folder has a sampler, and the detector that reads its mark."""
