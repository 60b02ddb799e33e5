"""Models: settings, and how each turns ratings into a ranker."""
