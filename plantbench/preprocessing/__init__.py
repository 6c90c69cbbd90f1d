"""From image files to the pixels that a network sees, and the cache that keeps them. No torch is imported here."""
