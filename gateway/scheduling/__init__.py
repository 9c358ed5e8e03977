"""Who is let in, who goes next, and how calls to Triton are batched."""
