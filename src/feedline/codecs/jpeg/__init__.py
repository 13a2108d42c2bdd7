"""A JPEG decoder that gives libjpeg-turbo's pixels, bit for bit."""
