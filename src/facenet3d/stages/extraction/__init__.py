"""Finding the face in a raw scan, and cropping it."""
