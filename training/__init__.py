"""Trains drafters for any model that transformers can load. See docs/training.md."""
