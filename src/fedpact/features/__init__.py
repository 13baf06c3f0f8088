"""Text and images as numbers: hashed words, pixels, the scattering transform, and pretrained networks."""
