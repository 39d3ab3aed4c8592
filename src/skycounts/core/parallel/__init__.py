"""Threads, clusters and resumable work."""
