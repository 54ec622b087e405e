"""The formats that a run is written in: the saved run, the share link, the logits file and JSON."""
