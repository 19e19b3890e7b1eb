"""Tells a trace as worked steps."""
