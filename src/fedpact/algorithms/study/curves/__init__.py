"""Kaplan–Meier curves with their bands and medians, and the log-rank test."""
