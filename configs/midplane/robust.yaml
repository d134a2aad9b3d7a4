# Mirror registration of forehead, eyes, outer cheeks and chin. One step for each tolerance, in face widths.
tolerances: [0.08, 0.05, 0.04, 0.03, 0.03, 0.03]
name: robust
