"""Datasets: uploading, changing, describing and exporting them."""
