# Section 6.1: eq. 5.3 on the user's landmarks of eyes and chin.
name: mlandmark
