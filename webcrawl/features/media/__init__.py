"""Finds, stores and describes images, video and PDF."""
