"""Models in files, with no pickle. docs/saving.md describes the format."""
