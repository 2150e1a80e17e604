"""The learned metric: a Euclidean distance in coordinates that are fitted to the targets.

A point has two parts. The first is the row's features, each weighted by how much it helps to
predict the target. The second is the *score*: the prediction of boosted trees and a small network.

Those models are cross-fitted: there are five of them, each trained without one fold of the rows.
A stored row carries the score of the model that did not see it, so its score is as wrong as a new
row's would be. A query carries the mean of all five.

`training.learn` makes a `LearnedFit`. Using a fit needs only the kernels in this package.
"""

N_FOLDS = 5
# In place of a fold, it marks a query.
ALL_FOLDS = -1
