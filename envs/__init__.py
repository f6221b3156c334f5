"""Gymnasium environments as Nengo networks."""
