"""From files and URLs to checked samples."""
