# Onset of diabetes within five years, in 768 Pima women.
# Data: National Institute of Diabetes and Digestive and Kidney Diseases; Smith et al. 1988.
data: diabetes.csv
target: Outcome

# In these columns 0 means "not measured".
missing:
  Glucose: 0
  BloodPressure: 0
  SkinThickness: 0
  Insulin: 0
  BMI: 0

# An omitted key, such as width or epochs, gets a range that suits the table's size.
space:
  optimizer: [adamw, muon, adam, rmsprop, sgd]
