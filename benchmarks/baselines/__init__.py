"""Models to compare with, none of which is a Nengo network."""
