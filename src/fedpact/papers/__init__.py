"""What only the two papers need. P1 is the game of privacy tiers, and P2 the market for data.

`mechanism` sells data and sets tiers as the papers do, and plans use it like any other mechanism. The rest builds on
plans: `evolve` and `design` study the game, `figures` judges the papers' claims, and `pages` has their documents.
"""
