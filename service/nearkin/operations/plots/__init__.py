"""`/plots/{kind}`: computing each chart's data, and reducing it to what a picture can show."""
