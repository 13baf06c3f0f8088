"""The publisher's side: its offer, its awards and its runs."""
