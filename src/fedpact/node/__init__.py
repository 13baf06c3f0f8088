"""An owner's standing side: the hubs that it has joined, their jobs, and its answers to them."""
