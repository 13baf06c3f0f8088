"""What a home's earlier jobs tell: for the next sale, and for each side to look back on."""
