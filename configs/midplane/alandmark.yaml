# Section 6.1: eq. 5.3 on the automatic landmarks of eyes and chin.
name: alandmark
