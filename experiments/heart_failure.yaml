# Death during follow-up, in 299 heart failure patients. Data: Chicco and Jurman 2020, CC BY 4.0.
# It is looked for in the directory that ANN_EXP_DATA names, and otherwise downloaded once.
data: heart_failure.csv
download:
  url: https://raw.githubusercontent.com/dimikara/heart-failure-prediction/537d53f1877a0a73d65beaf83e791a6b4e71e937/heart_failure_clinical_records_dataset.csv
  sha256: 9c73cea7468ff5d517801ec050fe9993da5912fce4b56f296f8df3b38dd75912
target: DEATH_EVENT

# `time` is the length of follow-up, which ends at death. It is not known when a prediction is
# needed, so using it would be target leakage.
drop: time

# An omitted key, such as width or epochs, gets a range that suits the table's size.
space:
  optimizer: [adamw, muon, adam, rmsprop, sgd]
