"""Random 16-frame clips to 224², normalised."""

FRAMES = 16
