"""A run as one HTML file that needs no other, for colleagues who have no Python."""

from sim2real.report.page import write_report

__all__ = ["write_report"]
