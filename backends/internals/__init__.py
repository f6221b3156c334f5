"""Every use of a private or experimental API, in one module per library."""
