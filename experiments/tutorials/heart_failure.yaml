# The heart failure network of a popular Keras tutorial. Data: Chicco and Jurman 2020, CC BY 4.0.
# Like the tutorial, it keeps `time`, the length of follow-up. That ends at death and is not known
# when a prediction is needed, so it is target leakage. The `heart_failure` dataset drops it.
name: tutorials_heart_failure
data: heart_failure.csv
download:
  url: https://raw.githubusercontent.com/dimikara/heart-failure-prediction/537d53f1877a0a73d65beaf83e791a6b4e71e937/heart_failure_clinical_records_dataset.csv
  sha256: 9c73cea7468ff5d517801ec050fe9993da5912fce4b56f296f8df3b38dd75912
target: DEATH_EVENT

split: {holdout: 0.25, random_state: 7, folds: 1, validation: 0.2}
network:
  plain: true
  scaling: standard
  initializer: uniform
  schedule: constant
  patience: 30
  min_delta: 0.001
space:
  hidden: [{width: 16}, {width: 8, dropout: 0.25}, {width: 4, dropout: 0.5}]
  optimizer: adam
  learning_rate: 0.001
  batch_size: 32
  epochs: 500
trials: 1
# With about a third of seeds, this narrow network stalls near a constant. This is the first seed
# with which it does not, judged by validation loss and epochs trained.
seed: 3
