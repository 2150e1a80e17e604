"""Stored models served through the Open Inference Protocol (KServe V2)."""
