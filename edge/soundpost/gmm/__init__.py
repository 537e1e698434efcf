"""Gaussian mixtures, and the methods of Chu, Narayanan and Kuo (2009) that are built from them."""
