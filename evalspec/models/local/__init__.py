"""Models named `local:NAME`, run by llama.cpp's server in a child process."""

from evalspec.models.local.files import check
from evalspec.models.local.server import SLOTS, serve

__all__ = ["SLOTS", "check", "serve"]
