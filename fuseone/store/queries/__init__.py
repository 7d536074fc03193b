"""Queries off the decision path, one module for each subject: typed rows in and out."""
