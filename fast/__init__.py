"""Tuned machinery under the core: batched networks, stress over many starts, and transport."""
