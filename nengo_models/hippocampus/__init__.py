"""Place cells, theta precession and the prefrontal Q switch ensemble."""
