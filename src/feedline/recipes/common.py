"""What the recipes share."""

MEAN = [255 * 0.485, 255 * 0.456, 255 * 0.406]
STD = [255 * 0.229, 255 * 0.224, 255 * 0.225]
"""ImageNet's."""
