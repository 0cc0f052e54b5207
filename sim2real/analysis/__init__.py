"""Studying a run after the fact. Nothing here imports a simulator."""
