"""Boxes, keypoints and instance masks: the values, and how they move."""
