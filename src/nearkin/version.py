"""The release's number, which any layer may import."""

__version__ = "0.1.0.dev0"
