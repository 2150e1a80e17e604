"""From typed rows to points, and the metric between points, all fitted on training rows."""
