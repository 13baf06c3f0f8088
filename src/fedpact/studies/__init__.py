"""The language and the results of a study: its variables, its formula and its tables."""
