"""A table of counts, means, deviations, quartiles, shares and histograms, overall and by group."""
