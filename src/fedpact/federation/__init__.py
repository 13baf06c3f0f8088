"""A scenario's training section, made real: its data, its model and its rounds."""
