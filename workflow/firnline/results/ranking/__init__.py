"""A campaign's runs, ranked: what the report, the CSV, the commands and a launch all show.

`board.rank(survey(campaign), campaign.results)` gives a `Ranking`. It has a `Table` for each
`Task`, a table has a `Group` for each setting, and a group has a `ScoredRun` for each seed
and fold. `terminal` makes lines of it, `paper` Markdown and LaTeX, and `rows` a record for
each run.
"""
