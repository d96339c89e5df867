# The set-up of "Searching for Optimal Oversampling to Process Imbalanced Data", with two baselines added.
#   rayimb compare thoracic_surgery.csv --target Risk1Yr --config notebooks/parkinsons-oversampling.yaml
methods: [none, class-weight, ros, smote, adasyn, borderline-smote, cgan-paper, ctgan-paper]
classifiers: [svm, logistic, forest, mlp]
folds: 10
ratios: [6.8, 9, 19]
top_up: true
# The paper keeps 21 columns by importance. A table with no more than that keeps them all.
top_features: 21
# What the paper calls AUC is the mean of recall and specificity.
metric: balanced_accuracy
# The leak-free protocol, `honest`, runs too.
protocol: paper
params:
  ctgan-paper: {epochs: 100}
