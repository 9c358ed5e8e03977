"""Frames from files, cameras and network streams."""
