"""The result figures of both papers, made again, with a computed verdict on each claim."""
