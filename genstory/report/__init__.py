"""Tables, plots, the HTML page and saved fits."""
