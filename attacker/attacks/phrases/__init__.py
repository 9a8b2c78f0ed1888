"""Swap in phrases of the same meaning, and add a greeting or a sign-off. No model is needed."""
