"""Scripts for Nengo GUI, each with its layout in a .cfg file."""
