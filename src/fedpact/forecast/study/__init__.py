"""A study's forecast: rehearse it on rows that stand in for the owners', and keep a table of its intervals' widths."""
