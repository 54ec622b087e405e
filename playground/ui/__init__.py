"""The page: a module per tab, and the live routes behind them."""
