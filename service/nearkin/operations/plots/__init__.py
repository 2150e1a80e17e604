"""`/plots/{kind}`: the figures behind each chart, cut down to what a picture can hold."""
