"""What a fit leaves behind: immutable rankers, which know users and items only by index."""
