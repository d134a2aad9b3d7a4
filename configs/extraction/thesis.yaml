# Chapter 9: eye-nose triangle, screenshot, Procrustes, standard box, normal and hue.
_target_: facenet3d.stages.extraction.thesis.ThesisExtraction
screenshots: 3
upward: 0.35  # T_Ny
hue_deg: 40.0
