"""A baseline JPEG decoder that decodes only a window and gives libjpeg-turbo's pixels, bit for bit."""
