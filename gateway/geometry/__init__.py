"""Arrays, boxes and quarter turns, which every layer passes around."""
