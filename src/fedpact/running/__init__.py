"""Carry a plan out, round by round."""
