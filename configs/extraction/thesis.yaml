# Chapter 9: eye-nose triangle, screenshot, Procrustes, standard box, normal and hue.
name: thesis
