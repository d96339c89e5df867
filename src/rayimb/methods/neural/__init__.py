"""Encoding, devices and optimization shared by neural generators."""
