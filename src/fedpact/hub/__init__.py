"""The publisher's standing server: its members, its jobs, and its side of the post."""
