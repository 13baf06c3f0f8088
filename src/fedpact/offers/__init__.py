"""A sale between real parties: the offer, the bids, the awards and the statements, all signed."""
