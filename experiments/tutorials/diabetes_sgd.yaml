# The SGD diabetes network of a popular Keras tutorial, which reports 75.9% test accuracy.
# The tutorial drops duplicate rows; the table has none.
name: tutorials_diabetes_sgd
data: ../diabetes.csv
target: Outcome

split: {holdout: 0.2, random_state: 4, folds: 1, validation: 0.2}
network: {plain: true, scaling: minmax, schedule: constant, early_stopping: false}
space:
  hidden: [{width: 12}, {width: 15}]
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0
  batch_size: 57
  epochs: 1000
trials: 1
