# Which of 10,000 bank customers left. The table's author is unknown; it is probably generated.
# It is looked for in the directory that ANN_EXP_DATA names, and otherwise downloaded once.
data: churn.csv
download:
  url: https://raw.githubusercontent.com/sharmaroshan/Churn-Modelling-Dataset/143fb57740dbde8bb764cd6b7287881079ddf6ee/Churn_Modelling.csv
  sha256: 3996cd1fa372e0db0cd9c0ebac35bbd4e8e3c65fb942bb010c826e7b1eeef0a0
target: Exited
id: CustomerId
drop: [RowNumber, Surname]

# An omitted key, such as width or epochs, gets a range that suits the table's size.
space:
  optimizer: [adamw, muon, adam, rmsprop, sgd]
