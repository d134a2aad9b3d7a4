# metrics.csv and curves.png alone.
