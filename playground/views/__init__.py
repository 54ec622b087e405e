"""Results as figures, tables and reports. A figure is plain Plotly JSON."""
