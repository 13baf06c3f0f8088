"""What a federation can compute."""
