"""Blocks, tiles, halos and the per-frame reductions. No files."""
