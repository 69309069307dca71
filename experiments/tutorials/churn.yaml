# The bank churn network of a popular Keras tutorial, which reports 84.2% test accuracy.
name: tutorials_churn
data: churn.csv
download:
  url: https://raw.githubusercontent.com/sharmaroshan/Churn-Modelling-Dataset/143fb57740dbde8bb764cd6b7287881079ddf6ee/Churn_Modelling.csv
  sha256: 3996cd1fa372e0db0cd9c0ebac35bbd4e8e3c65fb942bb010c826e7b1eeef0a0
target: Exited
id: CustomerId
drop: [RowNumber, Surname]

split: {holdout: 0.2, random_state: 0, folds: 1, validation: 0}
network:
  plain: true
  scaling: standard
  drop_first: true  # Gender as 0 or 1, and Geography as two columns: 11 inputs
  initializer: uniform
  schedule: constant
  early_stopping: false
space:
  hidden: [{width: 6}, {width: 6}]
  optimizer: adam
  learning_rate: 0.001
  batch_size: 10
  epochs: 100
trials: 1
