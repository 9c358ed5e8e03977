"""Analyzing more photos than a list in memory holds, on one machine or on Ray."""
