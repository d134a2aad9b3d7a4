# Validates before it trains, lists the layers, and stops at the operation that first gives a NaN gradient.
defaults:
  - default

num_sanity_val_steps: 1
enable_model_summary: true
detect_anomaly: true
