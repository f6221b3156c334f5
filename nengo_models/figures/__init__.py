"""Matplotlib figures. Each function draws on `axes`, or on a new figure, and returns the axes."""
