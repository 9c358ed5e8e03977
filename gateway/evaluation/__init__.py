"""Scores a running gateway on labelled pictures, by pycocotools."""
