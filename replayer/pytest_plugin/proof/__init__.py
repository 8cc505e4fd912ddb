"""pytest's two ends of the proof."""
