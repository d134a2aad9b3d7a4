# Section 6.1: the whole crop is registered to its mirror image.
name: mirror
