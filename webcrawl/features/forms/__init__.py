"""Counts search forms and, with `-a forms=true`, submits them to reach what is behind them."""
