"""From the weights of a neighbourhood to a prediction, a quantile, an interval or an account."""
