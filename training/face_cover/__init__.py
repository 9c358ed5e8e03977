"""Makes `face_cover`, the net that tells whether a face's eyes or mouth are hidden."""
