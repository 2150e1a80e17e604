"""Every chart, defined once in Vega-Lite, and its rendering."""
