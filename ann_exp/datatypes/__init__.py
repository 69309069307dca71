"""The frozen records that pass between splitting, training, tuning and tracking."""
