# The Adam diabetes network of a popular Keras tutorial, on unscaled inputs.
# The tutorial reports accuracy on its training rows. Here a fifth of the rows are held out.
name: tutorials_diabetes_adam
data: ../diabetes.csv
target: Outcome

split: {holdout: 0.2, folds: 1, validation: 0}
network: {plain: true, scaling: none, schedule: constant, early_stopping: false}
space:
  hidden: [{width: 12}, {width: 8}]
  optimizer: adam
  learning_rate: 0.001
  batch_size: 10
  epochs: 150
trials: 1
