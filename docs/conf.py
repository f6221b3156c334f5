"""Sphinx configuration of the manual."""

from importlib.metadata import version as get_version

from nengo_rl.settings import get_parameters

project = "nengo-rl"
author = copyright = "The nengo-rl contributors"
release = get_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True


def append_settings(app, kind, name, member, options, lines):
    """Add the description of each parameter that is declared as a setting."""
    if kind == "class" and "__init__" in vars(member):
        declared = [parameter for parameter in get_parameters(member).values() if parameter.declaration]
        lines += ["", *(f":param {parameter.keyword}: {parameter.declaration.description}" for parameter in declared)]


def setup(app):
    app.connect("autodoc-process-docstring", append_settings)
