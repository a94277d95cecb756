"""Files to frames: sources -> indexing -> timeline -> reader. And frames to files: encoding."""
